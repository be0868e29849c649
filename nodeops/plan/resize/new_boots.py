"""The records of the nodes that a pass boots. There may be 10,000, so each is written once if that can be done."""

from collections.abc import Iterable

from msgspec import Struct

from nodeops.model import MachineRecord, NodeRecord, SchedulerNode, Work
from nodeops.model.lifecycle import State
from nodeops.plan.state.cluster import Cluster
from nodeops.rules.modes import mode_of


class Boot(Struct, frozen=True, gc=False):
    name: str
    reason: str
    job: str = ""  # this and the rest as in `MachineRecord`
    together: bool = False
    task: int = 0


def booting_records(cluster: Cluster, pool: str, boots: Iterable[Boot]) -> list[NodeRecord]:
    """Each has the order to start it, if nothing must come first. `work_orders` sees to the others."""
    now, timeout = cluster.now, cluster.settings.pools[pool].boot_timeout.seconds[0]
    type = cluster.fallback_type(pool)
    with_type = f", with fallback type {type}" if type else ""
    deadline, lease_until = now + timeout, now + cluster.settings.lease
    booting, start, is_plain_pool = State.BOOTING, Work.START, _is_plain_pool(cluster, pool)
    records = []
    for boot in boots:
        record, node = cluster.records[boot.name], cluster.nodes[boot.name]
        starts_now = is_plain_pool and _is_plain_node(record, node, cluster.read_at)
        records.append(
            record.moved(
                booting,
                now,
                boot.reason + with_type,
                deadline=deadline,
                machine=MachineRecord(now, timeout, boot.job, boot.together, boot.task, type),
                old_registration=node.registration,
                work=start if starts_now else None,
                lease_until=lease_until if starts_now else 0,
            )
        )
    return records


def _is_plain_pool(cluster: Cluster, name: str) -> bool:
    pool = cluster.settings.pools[name]
    return not (pool.scheduler_chooses or pool.exclusive or pool.ready or name in cluster.stale_pools)


def _is_plain_node(record: NodeRecord, node: SchedulerNode, read_at: float) -> bool:
    """The scheduler need be told nothing of it, and no earlier command could undo its start."""
    return mode_of(node).starts_at_once(node) and not record.in_flight and record.is_shown_by_read(read_at)
