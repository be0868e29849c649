"""Alerts on a job that the scheduler has given more nodes of several pools than `[limits]` could ever allow.

The scheduler sees each pool's room, and not the limit that they share. So it may choose the same nodes again and again.
"""

from nodeops.formats import hostlist
from nodeops.model import AlertKind, NodeRecord
from nodeops.plan.state.cluster import Cluster


def alert_if_over_shared_limit(cluster: Cluster, job: str, nodes_of_job: list[NodeRecord]) -> None:
    if len({record.pool for record in nodes_of_job}) < 2:
        return
    limits = cluster.settings.limits
    price = round(sum(map(cluster.prices.of_node, nodes_of_job)), 6)
    if limits.max_nodes is not None and len(nodes_of_job) > limits.max_nodes:
        limit = f"max_nodes {limits.max_nodes}"
    elif limits.max_price_per_hour is not None and price > limits.max_price_per_hour:
        limit = f"max_price_per_hour {limits.max_price_per_hour:g}"
    else:
        return
    names = hostlist.abridged([record.name for record in nodes_of_job])
    text = (
        f"job {job} cannot start on {names}, which together exceed {limit}, and keeps other jobs off them;"
        " cancel it or raise the limit"
    )
    cluster.messages.alert(AlertKind.SHARED_LIMIT, text)
