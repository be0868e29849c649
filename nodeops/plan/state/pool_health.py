"""What a pool's boots teach us, so that a pool that is failing is not tried without end.

- **Backoff.** The cloud is out of capacity, or starts do not get through. The pool boots nothing for `pool_rest`,
  and for twice as long each further time. A pool with `fallback_types` tries those first; see `observe.fallback_types`.
  If only a multi-node job was refused, smaller launches go on.
- **Quota.** The cloud refuses machines above some number. The pool stays below it, and later probes for more.
- **Breaker.** Several boots in a row fail, as with a bad image. The pool then tries one node each `breaker_retry`.
  A change of the pool's `launch` closes it.
"""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from nodeops.formats.durations import duration
from nodeops.model import ALL_POOLS, Cause, Failure, FailureKind, NodeRecord, PoolHealth
from nodeops.model.lifecycle import State
from nodeops.plan.state import zones
from nodeops.plan.state.cluster import Cluster
from nodeops.rules.recycling import is_outdated
from nodeops.rules.spot import is_preempted

_EVIDENCE_KEPT = 5
_MOST_DOUBLINGS = 3
# Well over the five minutes that Slurm takes, by default, to find a node dead.
_EARLY_DEATH_SECONDS = 15 * 60


def is_tripped(cluster: Cluster, pool: str) -> bool:
    return cluster.health[pool].boot_failures >= cluster.settings.policy.breaker_failures


def reset_resumed_pools(cluster: Cluster) -> None:
    """`nodeops resume` gives a pool a fresh start."""
    asked, done = cluster.snapshot.resets, cluster.snapshot.planner_state.resets
    for pool in cluster.health:
        if any(asked.get(name) != done.get(name) for name in (pool, ALL_POOLS)):
            cluster.health[pool] = PoolHealth()


def _change(cluster: Cluster, pool: str, **changes: Any) -> None:
    cluster.health[pool] = replace(cluster.health[pool], **changes)


# The breaker


def forget_failures_of_old_launches(cluster: Cluster) -> None:
    """Whoever changes a failing pool's `launch` has most likely corrected it, and should not wait to find out."""
    for pool, health in cluster.health.items():
        if not health.evidence:
            continue
        digest = cluster.settings.pools[pool].launch_digest
        if health.failed_launch is None:
            _change(cluster, pool, failed_launch=digest)  # an older release counted them
        elif health.failed_launch != digest:
            if is_tripped(cluster, pool):
                cluster.messages.event("its breaker has closed: its launch has changed", pool)
            _change(cluster, pool, boot_failures=0, early_deaths=0, retry_at=0)
            _change(cluster, pool, evidence=(), last_failed="", failed_launch=None)


def last_failure(health: PoolHealth) -> str:
    """For a pool that has one: which machine it was, what went wrong, and where to find more."""
    see_also = f" (see `nodeops why {health.last_failed}`)" if health.last_failed else ""
    return health.evidence[-1] + see_also


def count_join(cluster: Cluster, pool: str) -> None:
    if is_tripped(cluster, pool):
        cluster.messages.event("its breaker has closed: a node joined", pool)
    _change(cluster, pool, boot_failures=0, retry_at=0, joined_at=cluster.now, stalled="")
    # A boot that was under way when the pool was refused says nothing about what the cloud allows now.
    # Nor does one machine say that a whole job would now get its own.
    if not (_is_backing_off(cluster, pool) or zones.has_lately_found_no_zone(cluster, pool)):
        _change(cluster, pool, backoffs=0)


def count_failed_boot(cluster: Cluster, record: NodeRecord, reason: str) -> None:
    assert record.machine is not None
    if is_outdated(record, cluster.settings.pools[record.pool]):
        return  # it says nothing of the machines that the pool makes now
    health = cluster.health[record.pool]
    # A worker changes the record just as a pass finds the failure. That pass's count is stored, but its move is not,
    # so the next pass finds the same failure.
    boot = (record.name, record.machine.started_at)
    if boot in health.counted_boots:
        return
    latest = (*health.counted_boots, boot)[-cluster.settings.policy.breaker_failures :]
    _change(cluster, record.pool, counted_boots=latest)
    # Of 100 nodes booted together, 97 join and 3 time out later. Those are no sign of a bad image.
    began_after_last_join = record.machine.started_at > health.joined_at
    _add_evidence(cluster, record, reason)
    _set_boot_failures(cluster, record.pool, health.boot_failures + int(began_after_last_join))


def count_death(cluster: Cluster, record: NodeRecord, reason: str) -> None:
    """An image that joins and then dies would be replaced without end, so that trips the breaker too.

    Only a machine booted after the last such death counts. So one outage that takes many nodes counts once.
    """
    assert record.machine is not None
    if is_preempted(record, cluster.nodes[record.name]) or is_outdated(
        record, cluster.settings.pools[record.pool]
    ):
        return
    if not (_was_booted_after_last_death(cluster, record) and _is_young(cluster, record)):
        return
    deaths = cluster.health[record.pool].early_deaths + 1
    _add_evidence(cluster, record, f"it died soon after joining: {reason}")
    _change(cluster, record.pool, early_deaths=deaths, died_at=cluster.now)
    if deaths >= cluster.settings.policy.breaker_failures:
        _set_boot_failures(cluster, record.pool, deaths)


def count_if_survived(cluster: Cluster, record: NodeRecord) -> None:
    """A run of early deaths ends when a later machine grows old, or is shut down in good health."""
    if record.state is State.DOWN or not _was_booted_after_last_death(cluster, record):
        return
    if record.shutdown:
        has_survived = record.shutdown.cause not in (Cause.DEAD, Cause.SPOT_NOTICE)
    else:
        has_survived = not _is_young(cluster, record)
    if has_survived:
        _change(cluster, record.pool, early_deaths=0)
    elif record.machine:
        cluster.look_again_at(record.machine.joined_at + _EARLY_DEATH_SECONDS)


def _add_evidence(cluster: Cluster, record: NodeRecord, reason: str) -> None:
    assert record.machine is not None
    reported, pool = record.machine.reported, record.pool
    which = f"{record.name} ({reported.id})" if reported and reported.id != record.name else record.name
    evidence = (*cluster.health[pool].evidence, f"{which}: {reason}")[-_EVIDENCE_KEPT:]
    digest = cluster.settings.pools[pool].launch_digest
    _change(cluster, pool, failed_at=cluster.now)
    _change(cluster, pool, evidence=evidence, last_failed=record.name, failed_launch=digest)


def _set_boot_failures(cluster: Cluster, pool: str, count: int) -> None:
    was_tripped = is_tripped(cluster, pool)
    _change(cluster, pool, boot_failures=count, retry_at=cluster.now + cluster.settings.policy.breaker_retry)
    if is_tripped(cluster, pool) and not was_tripped:
        cluster.messages.event(f"its breaker has tripped: {last_failure(cluster.health[pool])}", pool)


def _was_booted_after_last_death(cluster: Cluster, record: NodeRecord) -> bool:
    machine = record.machine
    if machine is None or not machine.launch or not machine.joined_at:
        return False
    return machine.started_at >= cluster.health[record.pool].died_at


def _is_young(cluster: Cluster, record: NodeRecord) -> bool:
    assert record.machine is not None
    return cluster.now < record.machine.joined_at + _EARLY_DEATH_SECONDS


# Backoff and quota


def count_refusal(
    cluster: Cluster, pool: str, records: list[NodeRecord], failure: Failure, room: int = 0
) -> None:
    """The provider refused these boots, all in the same way. It may still have the capacity for `room` machines."""
    machine = records[0].machine
    assert machine is not None
    if failure.kind is FailureKind.OVER_QUOTA:
        seconds, backoffs = _next_backoff(cluster, pool)
        quota = _guess_quota(cluster, pool, machine.launch, len(records))
        _change(
            cluster,
            pool,
            quota=quota,
            probe_at=cluster.now + seconds,
            backoffs=backoffs,
            failed_at=cluster.now,
        )
        cluster.messages.event(f"{failure}; at most {quota} machines for {duration(seconds)}", pool)
    elif failure.kind is FailureKind.OUT_OF_CAPACITY:
        _change(cluster, pool, failed_at=cluster.now)
        _back_off(cluster, pool, str(failure), room)
    else:
        for record in records:
            count_failed_boot(cluster, record, str(failure))


def count_stall(cluster: Cluster, pool: str, reason: str, must_back_off: bool) -> None:
    """Boots were given up because their start never got through."""
    _change(cluster, pool, stalled=reason, failed_at=cluster.now)
    if must_back_off:
        _back_off(cluster, pool, reason)


def forget_outgrown_quotas(cluster: Cluster, accepted: Mapping[str, int]) -> None:
    """`accepted` is how many machines the provider has agreed to, by pool."""
    for pool, health in cluster.health.items():
        if health.quota is not None and accepted[pool] > health.quota:
            _change(cluster, pool, quota=None, probe_at=0)
            cluster.messages.event(f"its quota has risen above {health.quota}", pool)


def _back_off(cluster: Cluster, pool: str, reason: str, room: int = 0) -> None:
    if cluster.now < cluster.health[pool].backoff_until:
        room = min(room, cluster.health[pool].backoff_room)
    seconds, backoffs = _next_backoff(cluster, pool)
    if room:
        reason = f"it got no {room + 1} machines in one zone; {reason}"
    _change(cluster, pool, backoff_room=room)
    if cluster.now < (full_until := cluster.health[pool].full_until):
        _change(cluster, pool, full_until=full_until + seconds)  # no other zone can be tried meanwhile
    _change(cluster, pool, backoff_until=cluster.now + seconds, backoff_reason=reason, backoffs=backoffs)
    cluster.messages.event(f"{reason}; backing off for {duration(seconds)}", pool)


def _next_backoff(cluster: Cluster, pool: str) -> tuple[float, int]:
    """How long it is, and how many in a row that makes. A late refusal during a backoff is not a new one."""
    backoffs = cluster.health[pool].backoffs
    seconds = cluster.settings.policy.pool_rest * 2 ** min(backoffs, _MOST_DOUBLINGS)
    return seconds, backoffs if _is_backing_off(cluster, pool) else backoffs + 1


def _is_backing_off(cluster: Cluster, pool: str) -> bool:
    health = cluster.health[pool]
    return cluster.now < max(health.backoff_until, health.probe_at)


def _guess_quota(cluster: Cluster, pool: str, launch: str, refused: int) -> int:
    """If the cloud made part of the launch, the pool is at its quota.

    But a cloud may refuse 8 machines outright where 5 would fit. So nodeops next tries 4, and so on.
    """
    records = [cluster.records[name] for name in cluster.settings.pools[pool].nodes]
    accepted = [each for each in records if each.machine is None or each.machine.accepted]
    # As in `PoolUsage.accepted`. If this came out lower, the quota would at once be forgotten as outgrown.
    count = sum(cluster.count_machines(each) for each in accepted)
    if any(each.machine and each.has_machine and each.machine.launch == launch for each in accepted):
        return count
    return count + refused // 2
