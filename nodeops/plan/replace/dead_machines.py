"""Shuts down the machines that have died, unless so many look dead that the fault may lie elsewhere."""

from nodeops.formats import hostlist
from nodeops.formats.durations import duration
from nodeops.model import AlertKind, Cause, NodeRecord, SchedulerNode
from nodeops.model.lifecycle import JOINED, State
from nodeops.plan.state import pool_health
from nodeops.plan.state.cluster import Cluster
from nodeops.plan.state.lost_machines import why_lost
from nodeops.rules.modes import mode_of
from nodeops.settings import Pool

_ALWAYS_ALLOWED = 2  # however small the cluster is


def shut_down_dead_machines(cluster: Cluster) -> None:
    on = [each for each in cluster.managed_nodes_except_steady() if each[0].machine]
    suspects: list[tuple[NodeRecord, str]] = []
    for record, node, pool in on:
        if cluster.health[record.pool].early_deaths:
            pool_health.count_if_survived(cluster, record)
        if record.state not in JOINED or not record.is_shown_by_read(cluster.read_at):
            continue
        lost = why_lost(cluster, record)
        reason = _why_dead(cluster, record, node, pool, lost)
        if reason is None:
            if lost:
                text = f"the provider says that {lost}, but its daemon has not been found silent"
                cluster.messages.note(record.name, text)
        elif why := cluster.why_protected(record):
            cluster.messages.note(record.name, f"{reason}, but it is {why}")
        elif lost and _is_loss_certain(record, node):
            _shut_down(cluster, record, reason)
        else:
            suspects.append((record, reason))

    if suspects and _are_too_many(cluster, len(suspects), [record for record, _, _ in on]):
        _alert_and_keep(cluster, suspects)
        return
    for record, reason in suspects:
        _shut_down(cluster, record, reason)


def _why_dead(
    cluster: Cluster, record: NodeRecord, node: SchedulerNode, pool: Pool, lost: str | None
) -> str | None:
    assert record.machine is not None
    if lost:
        return lost if record.machine.silent or not node.up else None
    if record.state is not State.DOWN:
        return None
    # Slurm waits only 60 s for a reboot by default. A server that is slower gets the pool's boot_timeout, below.
    if node.fault and not node.reboot_timed_out:
        return f"the scheduler found it dead: {node.fault}"
    if node.admin_action or mode_of(node).is_down_on_purpose(record, node, cluster.now):
        return None
    down_for = cluster.now - record.since
    return f"it has been down for {duration(down_for)}" if down_for > pool.boot_timeout.for_count(1) else None


def _is_loss_certain(record: NodeRecord, node: SchedulerNode) -> bool:
    """The provider says outright that it has stopped, or the scheduler agrees that it is gone."""
    assert record.machine is not None
    return not record.machine.missing_since or not node.up


def _are_too_many(cluster: Cluster, suspects: int, unsteady: list[NodeRecord]) -> bool:
    """If slurmctld loses its network, every node looks dead at once, and their jobs may well be running."""
    steady_machines = sum(pool.on for pool in cluster.steady.pools.values())
    already_going = sum(
        record.has_machine for record in unsteady if record.shutdown and record.shutdown.cause is Cause.DEAD
    )
    allowed = cluster.settings.limits.max_unhealthy_share * (steady_machines + len(unsteady))
    return suspects + already_going > max(allowed, _ALWAYS_ALLOWED)


def _alert_and_keep(cluster: Cluster, suspects: list[tuple[NodeRecord, str]]) -> None:
    names = hostlist.fold([record.name for record, _ in suspects])
    share = cluster.settings.limits.max_unhealthy_share
    text = f"{names} look dead, which is over max_unhealthy_share {share:g}, so none is destroyed"
    cluster.messages.alert(AlertKind.TOO_MANY_DEAD, f"{text}; find the cause, or use `nodeops shutdown`")
    for record, reason in suspects:
        cluster.messages.note(record.name, f"{reason}; kept, because too many look dead at once")


def _shut_down(cluster: Cluster, record: NodeRecord, reason: str) -> None:
    pool_health.count_death(cluster, record, reason)
    cluster.shut_down(record, Cause.DEAD, reason)
