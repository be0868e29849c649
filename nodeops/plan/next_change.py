"""When a pass could next decide something new, if the scheduler and the providers went on showing the same.

The simulator runs no pass before that time unless its cluster changes, and a large cluster is read less often.
Too early a time only costs a pass. Too late a time hides a decision, so the tests make a further plan just before it.

A rule that waits says so itself, with `Cluster.look_again_at`. This module adds what many rules read: the times
at which things expire, and the nodes that are in the middle of something. Alerts and notes are not decisions.
"""

from nodeops.model import Move, NodeRecord, SchedulerNode
from nodeops.model.lifecycle import BootPhase, State
from nodeops.plan.state.cluster import Cluster
from nodeops.rules.boot_phases import boot_phase
from nodeops.settings import Pool

_WORKING = (State.IDLE, State.BUSY)


def next_change_at(cluster: Cluster, moves: tuple[Move, ...]) -> float:
    """After all other stages. It is `cluster.now` if the very next pass may differ, and infinity if none would."""
    now = cluster.now
    if cluster.stale_pools:
        return now
    if any(map(_may_be_news_to_a_rule, moves)):
        return now
    times = [cluster.earliest_look]
    for record, node, pool in cluster.managed_nodes_except_steady():
        if not _is_ordinary(cluster, record, node, pool):
            return now
        if record.state is State.BOOTING:
            times.append(record.deadline)
    times += [time for time in _expiries(cluster) if time > now]
    return max(min(times), now)


def _may_be_news_to_a_rule(move: Move) -> bool:
    """A move to idle or busy is made early in a pass, so all rules have seen it. A shutdown may be cancelled later."""
    return move.new.state not in _WORKING or move.old.state is State.DRAINING


def _is_ordinary(cluster: Cluster, record: NodeRecord, node: SchedulerNode, pool: Pool) -> bool:
    """Whether it is off, at work, or simply waiting for its machine to come up."""
    if record.work or record.shutdown or not record.is_shown_by_read(cluster.read_at):
        return False
    machine = record.machine
    if machine is None:
        return record.name not in cluster.lists.by_node
    if machine.missing_since or (cluster.lists.can_list(record.pool) and not machine.listed):
        return False
    if record.state is State.BOOTING:
        return boot_phase(record, node, pool) is BootPhase.COMING_UP and not machine.unready
    return record.state in _WORKING


def _expiries(cluster: Cluster) -> list[float]:
    """Past and future."""
    times: list[float] = []
    for health in cluster.health.values():
        times += (health.backoff_until, health.probe_at, health.retry_at, health.full_until)
        if health.fallback:
            times.append(health.fallback.until)
    for record in cluster.records_except_steady():
        if record.hold or record.cancel_hold or record.power_request or record.in_flight:
            expiring = (record.hold, record.cancel_hold, record.power_request, *record.in_flight)
            times += [each.until for each in expiring if each and each.until]
    return times
