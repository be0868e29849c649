"""Sorts a pool's nodes by what a pass could do with them."""

from collections import defaultdict
from collections.abc import Set

from msgspec import Struct

from nodeops.model import Cause, NodeRecord, SchedulerNode
from nodeops.model.lifecycle import State
from nodeops.plan.state.cluster import Cluster, ManagedNode
from nodeops.plan.state.lost_machines import why_lost
from nodeops.rules.modes import mode_of
from nodeops.rules.spot import has_notice

IN_LAUNCH_CHECK = "in a launch check"
NOT_OURS = "not ours"
SHUTTING_DOWN = "shutting down"


class PoolNodes(Struct):
    """The dictionaries of None are sets that keep their order."""

    busy: dict[str, None] = {}  # in no particular order
    idle: dict[str, None] = {}
    booting: dict[str, None] = {}
    draining: dict[str, None] = {}  # only those whose shutdown new work may cancel
    off: dict[str, None] = {}  # only those that may boot, the best first
    unavailable: dict[str, str] = {}  # all others, and why
    # Only with `stop_when_reserved`: those, in any state, that are reserved now, and how many of them count in `on`.
    reserved: set[str] = set()
    reserved_on: int = 0

    @property
    def on(self) -> int:
        return len(self.busy) + len(self.idle) + len(self.booting)

    @property
    def shutting_down(self) -> list[str]:
        """For good, unlike those in `draining`."""
        return [name for name, why in self.unavailable.items() if why == SHUTTING_DOWN]


def nodes_by_pool(cluster: Cluster, failed_boots: Set[str]) -> dict[str, PoolNodes]:
    unsteady: dict[str, list[ManagedNode]] = {name: [] for name in cluster.settings.pools}
    for managed in cluster.managed_nodes_except_steady():
        unsteady[managed[0].pool].append(managed)
    return {name: _sort_pool(cluster, name, managed, failed_boots) for name, managed in unsteady.items()}


def _sort_pool(cluster: Cluster, name: str, unsteady: list[ManagedNode], failed_boots: Set[str]) -> PoolNodes:
    usable: dict[State, list[str]] = defaultdict(list)
    unavailable: dict[str, str] = {}
    boot_last: list[NodeRecord] = []
    for record, node, _ in unsteady:
        if why := _why_unavailable(cluster, record, node, failed_boots):
            unavailable[record.name] = why
        elif (record.failed_at or record.in_flight) and record.state is State.OFF:
            boot_last.append(record)
        else:
            usable[record.state].append(record.name)

    steady = cluster.steady.pools[name]
    nodes = PoolNodes(
        busy=steady.busy | dict.fromkeys(usable[State.BUSY]),
        idle=_in_order(cluster, steady.idle, usable[State.IDLE]),
        booting=dict.fromkeys(usable[State.BOOTING]),
        draining=dict.fromkeys(usable[State.DRAINING]),
        off=_in_order(cluster, steady.off, usable[State.OFF]),
        unavailable=unavailable,
    )
    # A node whose last boot failed may fail again, and one with a command in flight would have to wait for it.
    boot_last.sort(key=lambda record: (bool(record.commands_in_flight(cluster.now)), record.failed_at))
    for record in boot_last:
        nodes.off[record.name] = None
    pool = cluster.settings.pools[name]
    if pool.stop_when_reserved:
        known = cluster.nodes.keys() & pool.nodes
        nodes.reserved = {node for node in known if cluster.nodes[node].reservations}
        nodes.reserved_on = len(nodes.reserved & {*nodes.busy, *nodes.idle, *nodes.booting})
    return nodes


def _in_order(cluster: Cluster, steady: dict[str, None], others: list[str]) -> dict[str, None]:
    if not others:
        return steady.copy()
    names = [*steady, *others]
    cluster.settings.sort_nodes(names)
    return dict.fromkeys(names)


def _why_unavailable(
    cluster: Cluster, record: NodeRecord, node: SchedulerNode, failed_boots: Set[str]
) -> str | None:
    """The words complete "every node that fits it is ..." in a job's reason."""
    if record.state is State.BLACKLISTED:
        return "blacklisted"
    if node.maintenance:
        return f"under maintenance in reservation {node.maintenance}"
    if node.admin_action:
        return "taken out of service by an administrator"
    if record.state is State.OFF:
        return _why_cannot_boot(cluster, record, node)
    if record.is_in_launch_check:
        return IN_LAUNCH_CHECK
    if record.kept_until:
        return "kept on after a failed boot"
    if node.power_down_asap:
        return "given to another job"
    if record.is_draining_for(Cause.BUDGET):
        return f"drained, since {record.reason}"
    if record.shutdown and (node.has_spot_notice or not _may_cancel_for_work(record)):
        return SHUTTING_DOWN
    if has_notice(record, node):
        return "about to be taken back by the cloud"
    return "down" if record.name in failed_boots or _is_down(cluster, record, node) else None


def _why_cannot_boot(cluster: Cluster, record: NodeRecord, node: SchedulerNode) -> str | None:
    if mode_of(node).runs_unknown_machine(record, node):
        return NOT_OURS
    if node.is_powering_up:
        return "given to another job"
    return SHUTTING_DOWN if record.name in cluster.lists.by_node else None


def _may_cancel_for_work(record: NodeRecord) -> bool:
    assert record.shutdown is not None
    return record.state is State.DRAINING and record.shutdown.cause is Cause.IDLE and not record.recycle


def _is_down(cluster: Cluster, record: NodeRecord, node: SchedulerNode) -> bool:
    assert record.machine is not None
    # A booting node may still show the fault of its last machine.
    if record.state is State.DOWN or (node.fault and record.state is not State.BOOTING):
        return True
    return record.machine.silent and why_lost(cluster, record) is not None
