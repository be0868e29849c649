"""Sets node weights from prices, so that the scheduler fills cheap nodes first and lets expensive ones empty."""

from msgspec import Struct

from nodeops.plan.state.cluster import Cluster
from nodeops.rules.replaceable_weights import weights_to_replace

_REMEMBERED = 4


class Weights(Struct, frozen=True):
    to_set: dict[int, tuple[str, ...]]  # weight -> the nodes to give it to
    set_by_us: dict[str, tuple[int, ...]]  # pool -> the latest weights that we have given its nodes


def weights_to_set(cluster: Cluster) -> Weights:
    set_by_us = dict(cluster.snapshot.planner_state.weights)
    if not cluster.settings.policy.set_weights:
        return Weights({}, set_by_us)
    to_set: dict[int, list[str]] = {}
    to_replace = {}
    for name, pool in cluster.settings.pools.items():
        older = [each for each in set_by_us.get(name, ()) if each != pool.weight]
        set_by_us[name] = (*older, pool.weight)[-_REMEMBERED:]
        to_replace[name] = weights_to_replace(cluster.settings, name, set_by_us)
    for record, node, pool in cluster.managed_nodes_except_steady():
        if node.weight in to_replace[record.pool]:
            to_set.setdefault(pool.weight, []).append(record.name)
    return Weights({weight: tuple(nodes) for weight, nodes in to_set.items()}, set_by_us)
