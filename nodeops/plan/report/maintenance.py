"""Alerts at once on machines that cost money under a maintenance reservation, where no ordinary job can use them."""

from collections import defaultdict

from nodeops.formats import hostlist
from nodeops.model import AlertKind
from nodeops.plan.state.cluster import Cluster
from nodeops.rules.node_notices import at_price


def alert_on_maintenance(cluster: Cluster) -> None:
    empty: dict[tuple[str, str], list[str]] = defaultdict(list)
    for record, node, _ in cluster.managed_nodes_except_steady():
        if not node.maintenance:
            continue
        is_on_and_empty = record.machine and not record.shutdown and not node.busy
        if is_on_and_empty and cluster.prices.of_node(record) and not record.hold_in_force(cluster.now):
            empty[record.pool, node.maintenance].append(record.name)

    for (name, reservation), nodes in empty.items():
        folded = hostlist.fold(nodes)
        price = at_price([cluster.records[node] for node in nodes], cluster.prices)
        text = (
            f"maintenance reservation {reservation} keeps {folded} on without work{price};"
            f" run `nodeops shutdown {folded}`, or set stop_when_reserved = true in pool {name}"
        )
        cluster.messages.alert(AlertKind.MAINTENANCE, text, name)
