"""Shuts down the machine of a launch check, once `nodeops check --launch` has released it or has died.

`resize.launch_checks` boots it.
"""

from nodeops.model import Cause, NodeRecord
from nodeops.model.lifecycle import ON, State
from nodeops.plan.state import zones
from nodeops.plan.state.cluster import Cluster
from nodeops.rules import shutdowns
from nodeops.rules.modes.slurm_power_saving import is_woken_for_launch_check

_DONE = "its launch check is over"


def follow_launch_checks(cluster: Cluster) -> None:
    for record in [each for each in cluster.records_except_steady() if each.launch_check]:
        assert record.launch_check is not None
        is_unmanaged = record.name not in cluster.settings.pool_of or record.name not in cluster.nodes
        if record.launch_check.unmanaged != is_unmanaged:
            record = cluster.put(record.with_launch_check(unmanaged=is_unmanaged))
        if not is_unmanaged:
            _follow(cluster, record)


def _follow(cluster: Cluster, record: NodeRecord) -> None:
    check = record.launch_check
    assert check is not None
    has_lapsed = cluster.now >= check.until
    if not has_lapsed:
        cluster.look_again_at(check.until)
    elif not check.released:
        record = cluster.put(record.with_launch_check(released=True), "`nodeops check --launch` has died")

    is_released = check.released or has_lapsed
    if not check.ended:
        if check.boot_decided and not is_released and _is_to_try_again(cluster, record):
            record = cluster.put(record.with_launch_check(boot_decided=False))
        elif check.boot_decided and _has_lost_its_machine(cluster, record):
            record = _end(cluster, record)
        elif is_released and not check.boot_decided:
            record = cluster.put(record.with_launch_check(ended=True))
        elif is_released:
            record = _shut_down(cluster, record)
        elif record.state is State.IDLE:
            cluster.messages.note_unless_noted(record.name, f"it is in a launch check by {check.by}")
    # Without its check, a node that still powers up would be booted as one that the scheduler wants.
    is_powering_up = is_woken_for_launch_check(record, cluster.nodes[record.name])
    if has_lapsed and record.launch_check and record.launch_check.ended and not is_powering_up:
        cluster.put(record.but(launch_check=None))


def _is_to_try_again(cluster: Cluster, record: NodeRecord) -> bool:
    """The cloud has refused all the check's machines, and the pool has moved on to another zone or type."""
    assert record.launch_check is not None
    refused = cluster.snapshot.records[record.name].machine
    if refused is None or refused.failure is None or refused.accepted:
        return False
    if any(cluster.records[name].machine for name in record.launch_check.nodes if name in cluster.records):
        return False
    if refused.together and refused.zones.only in zones.full_zones(cluster, record.pool):
        return True
    return cluster.fallback_type(record.pool) not in ("", refused.fallback_type)


def _has_lost_its_machine(cluster: Cluster, record: NodeRecord) -> bool:
    """Within one pass, a node can go from `stopping` to a later machine that is found running."""
    was_stopping = cluster.snapshot.records[record.name].state in (State.STOPPING, State.BLACKLISTED)
    return record.machine is None or (was_stopping and record.shutdown is None)


def _end(cluster: Cluster, record: NodeRecord) -> NodeRecord:
    machine = cluster.snapshot.records[record.name].machine
    return cluster.put(record.with_launch_check(ended=True, end_reason=record.reason, last_machine=machine))


def _shut_down(cluster: Cluster, record: NodeRecord) -> NodeRecord:
    """It waits for jobs, and for no timer, `min_nodes` or pause. A hold or an administrator's drain keeps it on."""
    assert record.launch_check is not None
    node, pool = cluster.nodes[record.name], cluster.settings.pools[record.pool]
    if record.state not in ON or not record.is_shown_by_read(cluster.read_at):
        return record
    if shutdowns.why_protected(record, node, pool, {}, cluster.now) or record.pool in cluster.stale_pools:
        return record
    if node.is_powering_up and node.busy:
        return record  # Slurm has given it a job, which must be requeued if the boot fails
    if record.machine and not record.machine.may_exist:
        return _end(cluster, cluster.move_to_off(record, f"its boot was dropped: {_DONE}"))
    return cluster.shut_down(record, Cause.LAUNCH_CHECK, _DONE, by=record.launch_check.by)
