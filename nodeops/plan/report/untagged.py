"""Alerts on cloud nodes that are up on an instance without our tag, as another manager's are."""

from collections.abc import Collection

from nodeops.formats import hostlist
from nodeops.model import AlertKind, NodeRecord, SchedulerNode
from nodeops.plan.state.cluster import Cluster
from nodeops.rules.modes import mode_of


def alert_on_untagged(cluster: Cluster) -> None:
    names = [
        record.name
        for record, node, _ in cluster.managed_nodes_except_steady()
        if record.machine is None and _is_untagged(cluster, record, node)
    ]
    if names:
        cluster.messages.alert(AlertKind.UNTAGGED, describe_untagged(names))


def _is_untagged(cluster: Cluster, record: NodeRecord, node: SchedulerNode) -> bool:
    if not is_up_but_not_listed(cluster, record.pool, node):
        return False
    return mode_of(node).runs_unknown_machine(record, node)


def is_up_but_not_listed(cluster: Cluster, pool: str, node: SchedulerNode) -> bool:
    if not node.up or node.name in cluster.lists.by_node:
        return False
    return cluster.settings.provider_of(pool).is_cloud and pool not in cluster.stale_pools


def describe_untagged(names: Collection[str]) -> str:
    nodes = hostlist.fold(names)
    return f"up on an instance without our tag, which nodeops cannot stop: {nodes}; run `nodeops adopt '{nodes}'`"
