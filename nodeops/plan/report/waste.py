"""Alerts on machines that stay on, without work, for longer than any setting asks."""

from collections import defaultdict
from itertools import chain

from nodeops.formats import hostlist
from nodeops.formats.durations import duration
from nodeops.model import AlertKind, NodeRecord, SchedulerNode
from nodeops.model.lifecycle import State
from nodeops.plan.resize.result import Resized
from nodeops.plan.state.cluster import Cluster, ManagedNode
from nodeops.rules.idle_time import least_idle_time
from nodeops.settings import Pool

_PATIENCE_SECONDS = 3600
_RAN_NO_JOB = f"ran no job for over {duration(_PATIENCE_SECONDS)}"


def alert_on_waste(cluster: Cluster, resized: Resized) -> None:
    unused, still_draining = [], []
    for_wide_jobs: dict[str, list[float]] = defaultdict(list)  # job -> the prices of the nodes kept for it
    for_pending_jobs: dict[str, list[str]] = defaultdict(list)  # by pool
    for record, node, pool in chain(cluster.managed_nodes_except_steady(), _long_idle_steady_nodes(cluster)):
        if record.machine is None or cluster.now <= record.deadline or node.busy or record.kept_until:
            continue
        if record.state is State.DRAINING:
            if _is_drain_overdue(cluster, record, node, pool):
                still_draining.append(record.name)
        elif (
            record.shutdown
            or not _is_long_ago(cluster, record.since, record.pool)
            or not cluster.prices.of_node(record)
        ):
            continue
        elif node.maintenance and not record.hold_in_force(cluster.now):
            continue  # that has its own alert
        elif record.state is not State.IDLE or cluster.why_protected(record):
            unused.append(record.name)
        elif job := resized.for_wide_jobs.get(record.name):
            for_wide_jobs[job].append(cluster.prices.of_node(record))
        elif record.name in resized.placement.used and _is_long_ago(cluster, node.last_busy, record.pool):
            # Job after job keeps it on, and each is cancelled before it counts as stuck.
            for_pending_jobs[record.pool].append(record.name)

    for name, names in for_pending_jobs.items():
        unused += names[_idle_on_purpose(cluster, cluster.settings.pools[name]) :]
    _alert(cluster, for_wide_jobs, unused, still_draining)


def _long_idle_steady_nodes(cluster: Cluster) -> list[ManagedNode]:
    """The only steady nodes that can be waste."""
    records, long_ago = cluster.records, cluster.now - _PATIENCE_SECONDS
    return [
        (records[name], cluster.nodes[name], pool)
        for pool_name, pool in cluster.settings.pools.items()
        for name in cluster.steady.pools[pool_name].idle
        if records[name].since < long_ago
    ]


def _is_long_ago(cluster: Cluster, time: float, pool: str) -> bool:
    return cluster.now > time + least_idle_time(cluster.settings, pool) + _PATIENCE_SECONDS


def _is_drain_overdue(cluster: Cluster, record: NodeRecord, node: SchedulerNode, pool: Pool) -> bool:
    if record.deadline:
        return cluster.now > record.deadline
    # An operator's drain has no deadline, since it waits for jobs. Its time counts from their end.
    return cluster.now > max(record.since, node.last_busy) + pool.stop_timeout


def _idle_on_purpose(cluster: Cluster, pool: Pool) -> int:
    """How many of the pool's nodes its `min_nodes` or `spare_nodes` keep idle."""
    busy = sum(cluster.records[name].state is State.BUSY for name in pool.nodes)
    return max(pool.min_nodes - busy, pool.spare_nodes)


def _alert(
    cluster: Cluster, for_wide_jobs: dict[str, list[float]], unused: list[str], still_draining: list[str]
) -> None:
    alert = cluster.messages.alert
    for job, prices in for_wide_jobs.items():
        text = f"the nodes kept for wide job {job} cost {sum(prices):g} an hour and {_RAN_NO_JOB}"
        alert(AlertKind.WASTE, f"{text}; hold the job to let them go")
    if unused:
        price = sum(cluster.prices.of_node(cluster.records[name]) for name in unused)
        text = f"{hostlist.fold(unused)} cost {price:g} an hour and {_RAN_NO_JOB}"
        alert(AlertKind.WASTE, f"{text}; `nodeops why NODE` says what keeps each")
    if still_draining:
        text = f"{hostlist.fold(still_draining)} are empty but still draining after stop_timeout"
        alert(AlertKind.SLOW_DRAIN, f"{text}; see the workers' logs")
