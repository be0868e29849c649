"""Says what a worker must do next for each node, and orders it again when its lease runs out.

A boot that needs nothing done before its start has that order already; see `resize.new_boots`.
"""

from nodeops.model import (
    SCHEDULER,
    Cause,
    MachineRecord,
    NodeRecord,
    SchedulerNode,
    Status,
    Work,
    provider_poll,
)
from nodeops.model.lifecycle import JOINED, BootPhase, State, StopPhase
from nodeops.plan.resize.result import Resized
from nodeops.plan.state.cluster import Cluster
from nodeops.plan.state.lost_machines import why_lost
from nodeops.rules.boot_phases import boot_phase
from nodeops.rules.joining import is_boot_unfinished
from nodeops.rules.modes import ModeRules, mode_of
from nodeops.rules.modes.erased_reasons import noting_coming_drain, noting_our_drain
from nodeops.rules.shutdowns import KEPT_MARK, is_undrainable
from nodeops.settings import Pool

_LONGEST_STOP_RETRY_SECONDS = 60
# These only put a machine that is already on into service, so they need no list from its provider.
_ALLOWED_ON_STALE_DATA = (Work.CHECK_READY, Work.ADMIT)
# Work waits while a command that would undo it is in flight. Say that `scontrol` hangs as it parks a node. If the
# node were booted and admitted meanwhile, the command might land after all, set it DOWN, and kill its job.
# A shutdown need not wait for a start here, since its last task does so itself.
_UNDONE_BY = {
    Work.START: tuple(Work),
    Work.ADMIT: (Work.PARK, Work.WITHHOLD),
    Work.SHUT_DOWN: (Work.ADMIT,),
    Work.PARK: (Work.ADMIT,),
    Work.WITHHOLD: (Work.ADMIT, Work.PARK),
    Work.WAKE: (Work.PARK, Work.WITHHOLD, Work.REQUEUE),
}


def give_orders(cluster: Cluster, resized: Resized) -> frozenset[str]:
    """Returns the polls that are worth hurrying, because they are about to show a change."""
    now, polls, pools_to_list = cluster.now, set(), set()
    lease_until = now + cluster.settings.lease
    pools_still_open = _pools_not_ready_for_requeues(cluster, resized)
    for record, node, pool in cluster.managed_nodes_except_steady():
        mode = mode_of(node)
        if mode.is_about_to_change(record, node):
            polls.add(SCHEDULER)
        if record.machine and _awaits_list(record, record.machine, now):
            pools_to_list.add(record.pool)
        if record.work and now < record.lease_until:
            continue  # a worker has it
        if not record.is_shown_by_read(cluster.read_at):
            polls.add(SCHEDULER)
            continue

        if mode.allocates_before_boot and (why := _why_requeue(cluster, resized, record, node, mode)):
            record = record.but(requeue_reason=why)
            work = None if record.pool in pools_still_open else Work.REQUEUE
        else:
            work = _next_work(cluster, resized, record, node, pool, mode)
        if work or record.work:
            _order(cluster, record, node, work, lease_until)

    for name in pools_to_list:
        if cluster.lists.can_list(name):
            polls.add(provider_poll(cluster.settings.pools[name].provider))
    return frozenset(polls)


def _pools_not_ready_for_requeues(cluster: Cluster, resized: Resized) -> set[str]:
    """A requeued job lands at once on the next free nodes. So those that it must not get are drained first."""
    pools = {cluster.records[name].pool for name in resized.withheld if not cluster.nodes[name].drained}
    if resized.to_requeue:
        for record, node, _ in cluster.managed_nodes_except_steady():
            if record.is_draining_for(Cause.ZONE) and not (node.drained or is_undrainable(record, node)):
                pools.add(record.pool)
    return pools


def _order(
    cluster: Cluster, record: NodeRecord, node: SchedulerNode, work: Work | None, lease_until: float
) -> None:
    if work and record.pool in cluster.stale_pools and work not in _ALLOWED_ON_STALE_DATA:
        return
    if work is Work.START:
        record = noting_our_drain(record, node)
    elif work is Work.RESTORE_REASON:
        record = noting_coming_drain(record, node)
    if work and not (record.in_flight and _might_be_undone(record, work, cluster.now)):
        cluster.put(record.ordered(work, lease_until))
    elif record.work:
        cluster.put(record.ordered(None))


def _might_be_undone(record: NodeRecord, work: Work, now: float) -> bool:
    return any(command.work in _UNDONE_BY.get(work, ()) for command in record.commands_in_flight(now))


def _awaits_list(record: NodeRecord, machine: MachineRecord, now: float) -> bool:
    """Whether the provider's next list should show its machine as running, or as gone."""
    if not (machine.accepted or machine.missing_since or record.shutdown):
        return False
    if not record.has_machine or 0 < record.deadline < now:
        return False
    if record.state is State.BOOTING:
        is_running = machine.listed and machine.reported and machine.reported.status is Status.RUNNING
        return machine.accepted and not is_running
    return record.state is State.STOPPING or (record.state in JOINED and bool(machine.missing_since))


def _why_requeue(
    cluster: Cluster, resized: Resized, record: NodeRecord, node: SchedulerNode, mode: ModeRules
) -> str | None:
    """Why the jobs that wait for a node to boot would wait in vain, if they can go elsewhere."""
    if record.state is State.OFF:
        return resized.to_requeue.get(record.name)
    if not mode.can_requeue(node, cluster.settings):
        return None
    if record.state is State.BLACKLISTED:
        return record.reason
    has_failed = record.state is State.DRAINING and record.shutdown and not record.shutdown.was_asked_for
    if has_failed and node.busy and not mode.awaits_next_machine(record, node):
        return record.reason
    return None


def _next_work(
    cluster: Cluster, resized: Resized, record: NodeRecord, node: SchedulerNode, pool: Pool, mode: ModeRules
) -> Work | None:
    if record.machine is None:
        return _work_without_machine(cluster, resized, record, node, pool, mode)
    if record.shutdown:
        return _work_for_shutdown(cluster, record, node, pool, mode)
    if pool.exclusive and (work := mode.work_to_keep_jobs_off(node)):
        return work
    if record.state is State.BOOTING:
        return _work_for_boot(record, node, pool, mode)
    return _work_for_joined_node(cluster, record, node, pool, mode)


def _work_without_machine(
    cluster: Cluster, resized: Resized, record: NodeRecord, node: SchedulerNode, pool: Pool, mode: ModeRules
) -> Work | None:
    if node.busy and mode.runs_unknown_machine(record, node):
        cluster.messages.note(record.name, "it runs jobs, although the provider lists no machine for it")
        return None
    # An srun that Slurm put on it just before ResumeTimeout would fail, since no boot could end in time.
    if record.name in resized.held_back and (work := mode.work_to_keep_jobs_off(node)):
        return work
    is_withheld = record.name in resized.withheld
    if record.name in resized.to_set_idle and not is_withheld:
        return Work.PARK
    return mode.work_to_park(record, node, pool, withhold=is_withheld)


def _work_for_boot(record: NodeRecord, node: SchedulerNode, pool: Pool, mode: ModeRules) -> Work | None:
    match boot_phase(record, node, pool):
        case BootPhase.UNSENT:
            work = mode.work_to_start(record, node, pool)
            return None if work is Work.START and record.machine and record.machine.awaits_others else work
        case BootPhase.SENT:
            return Work.START  # replays the stored launch, until its outcome is known
        case BootPhase.START_FAILED:
            return None
        case _ if _has_new_address(record, node, mode):
            return Work.SET_ADDRESS
        case _ if mode.lacks_our_drain(record, node, pool):
            return Work.RESTORE_REASON
        case BootPhase.CHECKING if _is_ours_to_admit(node):
            return Work.CHECK_READY
        case BootPhase.READY if _is_ours_to_admit(node):
            return Work.ADMIT
        case _:
            return None


def _work_for_joined_node(
    cluster: Cluster, record: NodeRecord, node: SchedulerNode, pool: Pool, mode: ModeRules
) -> Work | None:
    assert record.machine is not None
    if _has_new_address(record, node, mode):
        return Work.SET_ADDRESS
    if why_lost(cluster, record):
        return Work.PROBE if node.up and not record.machine.silent else None
    if _is_ours_to_admit(node) and not is_boot_unfinished(record.machine, node, pool):
        return Work.ADMIT  # its shutdown was cancelled
    return None


def _has_new_address(record: NodeRecord, node: SchedulerNode, mode: ModeRules) -> bool:
    reported = record.machine.reported if record.machine else None
    return mode.takes_addresses and reported is not None and reported.address not in ("", node.address)


def _is_ours_to_admit(node: SchedulerNode) -> bool:
    return bool(node.our_reason) and not (node.power_down_asap or node.has_spot_notice)


def _work_for_shutdown(
    cluster: Cluster, record: NodeRecord, node: SchedulerNode, pool: Pool, mode: ModeRules
) -> Work | None:
    shutdown = record.shutdown
    assert shutdown is not None
    if mode.must_wake_again(record, node, cluster.settings):
        return Work.WAKE
    match record.stop_phase:
        case StopPhase.DRAINED if shutdown.kept_until:
            # Slurm may erase or replace our reason, which is all that would tell of it after a loss of data.
            has_our_drain = node.admin_action or (node.drained and node.our_reason == KEPT_MARK)
            return None if has_our_drain and record.work is not Work.SHUT_DOWN else Work.SHUT_DOWN
        case StopPhase.DRAIN_UNSENT | StopPhase.DRAINED:
            return Work.SHUT_DOWN
        case StopPhase.PARKING:
            delay = cluster.snapshot.scheduler.late_message_delay
            may_park = mode.may_park(shutdown.gone_at, delay, cluster.now)
            return mode.work_to_park(record, node, pool) if may_park else None
        case _ if _must_stop_again(record, node, pool, cluster.now):
            return Work.SHUT_DOWN
        case StopPhase.WONT_STOP if work := mode.work_to_mark_wont_stop(node):
            return work
        case _ if shutdown.stop_sent_at and not cluster.lists.can_list(record.pool):
            return Work.PROBE  # with no list, only its daemon's silence can confirm the stop
        case _:
            return None


def _must_stop_again(record: NodeRecord, node: SchedulerNode, pool: Pool, now: float) -> bool:
    assert record.machine is not None
    if record.work is Work.SHUT_DOWN:
        return True  # its lease has run out, so the last chain was lost
    if not (node.drained or node.admin_action or is_undrainable(record, node)):
        return True  # our drain is gone, and a job could land on a machine that is about to stop
    if record.stop_phase is StopPhase.WONT_STOP:
        return now > record.called_at + pool.stop_timeout
    reported = record.machine.reported
    if reported and reported.status is Status.DYING:
        return False
    return now > record.called_at + min(pool.stop_timeout / 3, _LONGEST_STOP_RETRY_SECONDS)
