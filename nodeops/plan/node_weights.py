"""Sets node weights from prices, so that the scheduler fills cheap nodes first and lets expensive ones empty."""

from msgspec import Struct

from nodeops.plan.state.cluster import Cluster
from nodeops.rules.replaceable_weights import replaceable_weights

_REMEMBERED = 4


class Weights(Struct, frozen=True):
    to_set: dict[int, tuple[str, ...]]  # weight -> the nodes to give it to
    set_by_us: dict[str, tuple[int, ...]]  # pool -> the latest weights that we have given its nodes


def weights_to_set(cluster: Cluster) -> Weights:
    set_by_us = dict(cluster.snapshot.planner_state.weights)
    to_set: dict[int, tuple[str, ...]] = {}
    if not cluster.settings.policy.set_weights:
        return Weights(to_set, set_by_us)
    for name, pool in cluster.settings.pools.items():
        weight = pool.weight
        older = [each for each in set_by_us.get(name, ()) if each != weight]
        set_by_us[name] = (*older, weight)[-_REMEMBERED:]
        outdated = replaceable_weights(set_by_us[name], weight)
        nodes = (cluster.nodes.get(node) for node in cluster.steady.others[name])
        if wrong := tuple(node.name for node in nodes if node and node.weight in outdated):
            to_set[weight] = to_set.get(weight, ()) + wrong
    return Weights(to_set, set_by_us)
