"""Tells of starts and stops that do not get through: the provider throttles them, or an earlier step keeps failing."""

from collections import defaultdict

from msgspec.structs import replace

from nodeops.formats import hostlist
from nodeops.formats.durations import duration
from nodeops.model import AlertKind, NodeRecord, Wait, Work
from nodeops.model.lifecycle import State, StopPhase
from nodeops.packing.finish.placement import waits_for_boot
from nodeops.plan.state.cluster import Cluster
from nodeops.settings import Pool


def report_delays(cluster: Cluster, waiting: tuple[Wait, ...]) -> tuple[Wait, ...]:
    """Alert on what is overdue. Returns `waiting`, with the cause added where a job's boots are held up."""
    overdue: dict[tuple[str, str], list[str]] = defaultdict(list)
    fuller_reasons = {}
    timeouts = {name: pool.boot_timeout.for_count(1) for name, pool in cluster.settings.pools.items()}
    booting = State.BOOTING
    for record, _, pool in cluster.managed_nodes_except_steady():
        machine = record.machine
        if machine is None or record.pool in cluster.stale_pools:
            continue
        delay = None
        if record.state is booting:
            if machine.start_error and not machine.accepted:
                cause = f"has not got through: {machine.start_error}"
                cluster.messages.note_unless_noted(record.name, f"its start {cause}")
                plain = waits_for_boot(record.pool)
                fuller_reasons[plain] = f"{plain}, but their start {cause}"
            delay = _overdue_boot(cluster, record, timeouts[record.pool])
        elif record.state is State.STOPPING:
            _note_throttled_stop(cluster, record)
            delay = _overdue_stop(cluster, record, pool)
        if delay:
            overdue[record.pool, delay].append(record.name)

    for (pool_name, delay), names in overdue.items():
        cluster.messages.alert(AlertKind.OVERDUE, f"{hostlist.fold(names)}: {delay}", pool_name)
    if not fuller_reasons:
        return waiting
    return tuple(replace(wait, reason=fuller_reasons.get(wait.reason, wait.reason)) for wait in waiting)


def _overdue_boot(cluster: Cluster, record: NodeRecord, timeout: float) -> str | None:
    """What has taken too long, of the delays that the boot's own deadline does not end."""
    machine, health = record.machine, cluster.health[record.pool]
    assert machine is not None
    if health.stalled and health.backoffs and not machine.accepted:
        return f"trying again after a backoff, which began because {health.stalled}"
    if cluster.now - record.since > timeout and not machine.may_exist:
        return f"still waiting for a turn to start after {duration(timeout)}"
    if cluster.now - record.deadline > cluster.settings.lease and record.work is Work.ADMIT:
        return "booted, but the scheduler has not put them into service; see the workers' logs"
    return None


def _note_throttled_stop(cluster: Cluster, record: NodeRecord) -> None:
    shutdown = record.shutdown
    if shutdown and shutdown.throttled and not shutdown.stop_sent_at and not shutdown.gone_at:
        cluster.messages.note_unless_noted(record.name, f"its stop is throttled: {shutdown.throttled}")


def _overdue_stop(cluster: Cluster, record: NodeRecord, pool: Pool) -> str | None:
    if record.stop_phase is StopPhase.STOP_UNSENT and cluster.now - record.since > pool.stop_timeout:
        return f"still waiting for a turn to stop after {duration(pool.stop_timeout)}"
    return None
