"""Shuts down the idle nodes, and drops the boots, that nobody needs."""

from collections.abc import Container
from operator import attrgetter

from nodeops.formats.durations import duration
from nodeops.model import Cause, NodeRecord
from nodeops.model.lifecycle import State
from nodeops.plan.budgets.drains import idle_machines_to_stop
from nodeops.plan.resize.result import Needed
from nodeops.plan.resize.scaler import Scaler
from nodeops.plan.state import pool_health
from nodeops.plan.state.cluster import Cluster
from nodeops.rules.idle_time import idle_since, least_idle_time
from nodeops.rules.shutdown_windows import is_open, seconds_to_next_edge
from nodeops.settings.values import AUTO

# "auto" would stop a node that an operator has started as soon as it joined.
_OPERATOR_SECONDS = 600


def drop_unneeded_boots(scaler: Scaler, needed: Needed) -> None:
    """Only a boot that has not been sent to the provider can be dropped. Any other joins, and then idles out."""
    cluster = scaler.cluster
    for pool, nodes in scaler.pools.items():
        paused = cluster.why_paused(pool)
        for name in reversed([name for name in nodes.booting if paused or name not in needed]):
            record = cluster.records[name]
            assert record.machine is not None
            if record.machine.may_exist or record.start_asked_by:
                continue
            if paused:
                scaler.drop_boot(record, f"its boot was dropped: {paused}")
            elif not _is_awaited(scaler, record):
                scaler.drop_boot(record, "its boot was dropped: no longer needed")


def _is_awaited(scaler: Scaler, record: NodeRecord) -> bool:
    """Whether a boot is wanted although no job is placed on it."""
    assert record.machine is not None
    cluster = scaler.cluster
    if 0 < scaler.toward_min_nodes(record.pool) <= cluster.settings.pools[record.pool].min_nodes:
        return True
    if cluster.nodes[record.name].is_powering_up:
        return True
    # A breaker's trial boot for a job of several nodes. The job cannot have its others yet, so it is not placed.
    return record.machine.together and pool_health.is_tripped(cluster, record.pool)


def shut_down_for_budgets(scaler: Scaler, for_jobs: Container[str]) -> None:
    """Whatever `min_nodes`, the idle timer and the shutdown windows say."""
    for record, reason in idle_machines_to_stop(scaler.cluster, scaler.caps, for_jobs).values():
        if record.name in scaler.pools[record.pool].idle:
            scaler.shut_down(record, Cause.BUDGET, reason)


def shut_down_idle_nodes(scaler: Scaler, needed: Needed) -> None:
    cluster = scaler.cluster
    for name, nodes in scaler.pools.items():
        if not nodes.idle:
            continue
        idle = [cluster.records[node] for node in nodes.idle]
        if cluster.snapshot.scheduler.restarted_at:
            idle = [_store_end_of_unseen_job(cluster, record) for record in idle]
        idle.sort(key=attrgetter("since"))  # the longest idle first
        if name in cluster.prices.with_several_types:
            idle.sort(key=cluster.prices.of_node, reverse=True)  # so that `min_nodes` keeps the cheapest
        timer = _IdleTimer(scaler, name)
        for record in idle:
            if why := why_keep(scaler, needed, record) or timer.why_not_due(record):
                cluster.messages.note_unless_noted(record.name, why)
            else:
                scaler.shut_down(record, Cause.IDLE, timer.reason_to_stop(record), by_idle_timer=True)


class _IdleTimer:
    """Of one pool."""

    def __init__(self, scaler: Scaler, name: str) -> None:
        cluster = self._cluster = scaler.cluster
        pool = cluster.settings.pools[name]
        self._is_auto, self._windows = pool.idle_timeout == AUTO, pool.shutdown_windows
        self._seconds = least_idle_time(cluster.settings, name)
        self._in_words = duration(self._seconds)

    def why_not_due(self, record: NodeRecord) -> str | None:
        cluster, machine = self._cluster, record.machine
        assert machine is not None
        if self._is_auto and machine.for_operator and cluster.now < machine.joined_at + _OPERATOR_SECONDS:
            cluster.look_again_at(machine.joined_at + _OPERATOR_SECONDS)
            return f"an operator started it less than {duration(_OPERATOR_SECONDS)} ago"
        due_at = self._started_at(record) + self._seconds
        if cluster.now < due_at:
            cluster.look_again_at(due_at)
            return f"idle for less than {self._in_words}"
        age = cluster.now - machine.started_at
        if self._windows and not is_open(self._windows, age):
            cluster.look_again_at(cluster.now + seconds_to_next_edge(self._windows, age))
            return "its shutdown window is closed"
        return None

    def reason_to_stop(self, record: NodeRecord) -> str:
        if record.has_power_request(False, self._cluster.now):
            return "idle, and the scheduler asked for it to be switched off"
        if self._is_auto:
            return "idle, and too few jobs are expected to be worth its price"
        return f"idle for {self._in_words}"

    def _started_at(self, record: NodeRecord) -> float:
        cluster, machine, request = self._cluster, record.machine, record.power_request
        assert machine is not None
        node, restarted_at = cluster.nodes[record.name], cluster.snapshot.scheduler.restarted_at
        since = idle_since(record, node, restarted_at, cluster.now)
        if self._is_auto:
            # OAR's timer may be shorter than the time that a server idles to spare a power cycle.
            return since
        if request and record.has_power_request(False, cluster.now) and request.at >= since:
            # OAR has timed this idle spell itself. Only a machine that has just booted still gets its idle_timeout.
            return min(since, max(machine.joined_at, machine.started_at))
        return since


def _store_end_of_unseen_job(cluster: Cluster, record: NodeRecord) -> NodeRecord:
    """A short job ran between two polls. Only `last_busy` shows that, and a restart of Slurm would reset it."""
    restarted_at, node = cluster.snapshot.scheduler.restarted_at, cluster.nodes[record.name]
    if record.state is State.IDLE and record.since < node.last_busy <= cluster.now:
        since = idle_since(record, node, restarted_at, cluster.now)
        if since != record.since:
            return cluster.put(record.but(since=since))
    return record


def why_keep(scaler: Scaler, needed: Needed, record: NodeRecord) -> str | None:
    """Why an idle node must stay on however long it has been idle, or None."""
    cluster = scaler.cluster
    if why := cluster.why_protected(record) or needed.get(record.name):
        return why
    pool = cluster.settings.pools[record.pool]
    if pool.scheduler_chooses and cluster.nodes[record.name].has_idle_timer:
        return "the scheduler decides when it goes"
    counts_toward_min_nodes = record.name not in scaler.pools[record.pool].reserved
    if counts_toward_min_nodes and not scaler.above_min_nodes(record.pool):
        return f"min_nodes is {pool.min_nodes}{pool.schedule_note('min_nodes')}"
    if not record.is_shown_by_read(cluster.read_at):
        return "waiting for a newer read of the scheduler"
    return None
