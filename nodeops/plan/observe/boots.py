"""Follows each boot through its phases to its end: the node joins, the provider refuses, or the boot fails."""

from collections import defaultdict

from nodeops.formats import hostlist
from nodeops.formats.durations import duration
from nodeops.model import (
    AlertKind,
    BlacklistEntry,
    BlacklistKind,
    Cause,
    FailureKind,
    NodeRecord,
    SchedulerNode,
)
from nodeops.model.lifecycle import BootPhase, State
from nodeops.plan.observe.fallback_types import drop_boots_of_other_types
from nodeops.plan.observe.refusals import drop_refused_boots
from nodeops.plan.observe.stalled_boots import DROPPED_UNSENT, drop_stalled_boots
from nodeops.plan.observe.taken_back import count_as_lack_of_capacity, was_taken_back
from nodeops.plan.state import boot_times, pool_health
from nodeops.plan.state.cluster import Cluster
from nodeops.plan.state.lost_machines import is_past_missing_timeout, why_lost
from nodeops.rules.boot_phases import START_RETRY_SECONDS, boot_phase, final_refusal
from nodeops.rules.joining import has_joined, has_registered, joined_state
from nodeops.rules.modes import mode_of
from nodeops.rules.spot import BEING_TAKEN_BACK, has_notice
from nodeops.settings import Pool


def observe_boots(cluster: Cluster, booting: list[NodeRecord]) -> set[str]:
    """Returns the nodes whose boot has failed, but that stay in `booting` for now."""
    refused: dict[tuple[str, FailureKind], list[NodeRecord]] = defaultdict(list)
    unsent, under_way = [], []
    for record in booting:
        node, pool = cluster.nodes[record.name], cluster.settings.pools[record.pool]
        if has_joined(record, node, pool):
            _join(cluster, record, node)
            continue
        if record.pool in cluster.stale_pools:
            continue
        phase = boot_phase(record, node, pool)
        if phase is BootPhase.UNSENT and not node.admin_action:
            unsent.append(record)
        elif refusal := final_refusal(record, cluster.settings.provider_of(record.pool)):
            refused[record.pool, refusal].append(record)
        else:
            under_way.append((record, phase))

    for (pool_name, kind), records in refused.items():
        drop_refused_boots(cluster, pool_name, kind, records)
    # A refusal may have shut down the rest of a job's machines.
    under_way = [each for each in under_way if cluster.records[each[0].name].state is State.BOOTING]
    drop_stalled_boots(cluster, unsent)
    failed = set()
    taken_back: dict[str, list[NodeRecord]] = defaultdict(list)
    for record, phase in under_way:
        node = cluster.nodes[record.name]
        if _follow_scheduler(cluster, record, node, phase):
            continue
        if error := _why_failed(cluster, record, node):
            _fail(cluster, record, error)
            failed.add(record.name)
            if was_taken_back(record, node) and cluster.records[record.name].shutdown:
                taken_back[record.pool].append(record)
    for pool_name, records in taken_back.items():
        count_as_lack_of_capacity(cluster, pool_name, records)
    drop_boots_of_other_types(cluster, unsent)
    missing = _follow_missing_machines(cluster, [cluster.records[record.name] for record, _ in under_way])
    return {name for name in failed if cluster.records[name].state is State.BOOTING} | missing


def resume_boot(cluster: Cluster, record: NodeRecord, pool: Pool, reason: str) -> None:
    """Back to `booting`, with a fresh timeout, for a machine that left it without having joined."""
    timeout = pool.boot_timeout.for_count(1)
    record = record.with_machine(boot_timeout=timeout, unready="", unready_since=0)
    cluster.move(record, State.BOOTING, reason, deadline=cluster.now + timeout)


def _join(cluster: Cluster, record: NodeRecord, node: SchedulerNode) -> None:
    assert record.machine is not None
    reason = f"joined after {duration(cluster.now - record.machine.started_at)}"
    record = record.with_machine(
        joined=True, joined_at=cluster.now, accepted=True, failure=None, boot_error=""
    )
    if record.start_asked_by:
        record = record.with_machine(for_operator=True)
    cluster.move(record, joined_state(node)[0], reason, start_asked_by="", failed_at=0, power_request=None)
    pool_health.count_join(cluster, record.pool)
    boot_times.count_boot(cluster, record)


def _follow_scheduler(cluster: Cluster, record: NodeRecord, node: SchedulerNode, phase: BootPhase) -> bool:
    """Act on what the scheduler or an administrator has done with the node. False if they have done nothing."""
    machine, mode = record.machine, mode_of(node)
    assert machine is not None
    if phase is BootPhase.UNSENT:
        cluster.move_to_off(record, DROPPED_UNSENT)  # an administrator has taken the node
    elif (
        mode.has_powered_down(record, node) and not node.fault and not mode.has_ignored_machine(record, node)
    ):
        if has_registered(record, node):
            pool_health.count_join(cluster, record.pool)  # a short job came and went between two polls
        cluster.shut_down(record, Cause.SCHEDULER, Cause.SCHEDULER.value)
    elif phase is BootPhase.START_FAILED and mode.must_retry_start(node, cluster.settings):
        _retry_start(cluster, record)
    elif node.admin_action:
        if machine.accepted:
            cluster.move(record, *joined_state(node), start_asked_by="")
    else:
        return False
    return True


def _retry_start(cluster: Cluster, record: NodeRecord) -> None:
    assert record.machine is not None and record.machine.failure is not None
    error = record.machine.failure.message
    cluster.messages.note(record.name, f"its start failed, and is tried again for its job: {error}")
    if cluster.now > record.called_at + START_RETRY_SECONDS:
        cluster.put(record.with_machine(failure=None, launch="", sent_at=0))


def _why_failed(cluster: Cluster, record: NodeRecord, node: SchedulerNode) -> str | None:
    machine, mode, pool = record.machine, mode_of(node), cluster.settings.pools[record.pool]
    assert machine is not None
    if machine.failure:
        return machine.failure.message
    if has_notice(record, node):
        return BEING_TAKEN_BACK
    if node.fault and mode.has_powered_down(record, node):
        return f"the scheduler gave up on it: {node.fault}"
    if node.fault and has_registered(record, node):
        return f"it joined, but the scheduler says: {node.fault}"
    if mode.has_ignored_machine(record, node):
        # The next machine may fare no better, so this counts toward the breaker like any other failed boot.
        return "the scheduler ignores its daemon, whose machine seems to have booted before it was asked for"

    is_late = cluster.now > record.deadline
    # Only a check that fails after `ready_timeout` counts, since a busy worker may not have run a second one.
    kept_failing = machine.unready_at > machine.unready_since + pool.ready_timeout
    # If the check is also how we learn of the boot, it is bound to fail at first, and has until the deadline.
    if machine.unready and (is_late or (kept_failing and mode.hears_from_machines)):
        return f"it is not ready: {machine.unready}"
    if lost := why_lost(cluster, record):
        return lost
    return _why_timed_out(record, node) if is_late else None


def _why_timed_out(record: NodeRecord, node: SchedulerNode) -> str | None:
    machine = record.machine
    assert machine is not None
    timeout = duration(machine.boot_timeout)
    if machine.start_error and not machine.accepted:
        return f"its start did not get through within {timeout}: {machine.start_error}"
    if machine.ready and node.up:
        return None  # it only waits for us to lift our drain
    return f"it did not join within {timeout}" + (f": {node.fault}" if node.fault else "")


def _fail(cluster: Cluster, record: NodeRecord, error: str) -> None:
    machine = record.machine
    assert machine is not None
    if machine.boot_error != error:
        record = cluster.put(record.with_machine(boot_error=error))
    if why := cluster.why_protected(record):
        cluster.messages.note(record.name, f"its boot failed ({error}), but it is {why}")
        return
    reason, entry = f"failed boot: {error}", record.blacklist
    # A machine that we only found, perhaps long stopped, says nothing about its server or its pool.
    we_started_it = bool(machine.launch)
    # Servers that vanish together have lost their power or their list, which is the fault of none of them.
    is_to_blame = we_started_it and not machine.missing_with_others
    if is_to_blame and cluster.settings.provider_of(record.pool).is_hardware:
        entry = BlacklistEntry(BlacklistKind.WONT_START, cluster.now, reason, record.name)
    node = cluster.nodes[record.name]
    # After a restart, Slurm may keep a job on a node that it no longer shows as powering up. That job would cancel
    # the shutdown of a failed boot in every pass, although the machine has gone.
    has_surely_gone = why_lost(cluster, record) and not machine.missing_since
    strands_a_job = has_surely_gone and node.busy and not (node.up or node.is_powering_up)
    cause = Cause.DEAD if strands_a_job else Cause.FAILED_BOOT
    cluster.shut_down(record.but(failed_at=cluster.now, blacklist=entry), cause, reason)
    if we_started_it and not was_taken_back(record, node):
        pool_health.count_failed_boot(cluster, record, error)


def _follow_missing_machines(cluster: Cluster, records: list[NodeRecord]) -> set[str]:
    """Tell of the booting machines that have left the list. Returns those that no job should wait for any longer."""
    missing = [
        each
        for each in records
        if each.machine and each.machine.missing_since and each.state is State.BOOTING
    ]
    for record in missing:
        assert record.machine is not None
        text = "its machine is missing from the list; it may yet come back"
        cluster.messages.note_unless_noted(record.name, text)
        # This is stored because their boots time out one by one, and the last would seem to be alone.
        if len(missing) > 1 and not record.machine.missing_with_others:
            cluster.put(record.with_machine(missing_with_others=True))
    if len(missing) > 1:
        names = hostlist.fold([record.name for record in missing])
        text = f"the provider's list no longer shows {names}, which are booting"
        text += "; either the list is wrong, or they have gone off"
        cluster.messages.alert(AlertKind.MISSING_FROM_LIST, text)
    return {record.name for record in missing if is_past_missing_timeout(cluster, record)}
