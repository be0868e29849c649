"""When the cloud has no machines of a pool's instance type, moves the pool on to the next of its `fallback_types`.

Whatever wanted the refused boots asks for them again in the same pass, and gets that type at its price. The pool backs
off only at the end of its list. After `pool_rest` it begins again with its first type.
"""

from collections import Counter
from functools import cached_property

from msgspec.structs import replace

from nodeops.formats.durations import duration
from nodeops.model import Failure, FailureKind, Fallback, NodeRecord
from nodeops.model.lifecycle import State
from nodeops.plan.budgets.balance import Balance, seconds_left
from nodeops.plan.budgets.caps import Caps
from nodeops.plan.budgets.verdicts import time_limit_of
from nodeops.plan.state.cluster import Cluster
from nodeops.plan.state.limits import count_usage, find_headroom

# A quota is mostly for one family of types, so another type may be within its own.
_SHORTAGES = (FailureKind.OUT_OF_CAPACITY, FailureKind.OVER_QUOTA)


def move_to_next_type(
    cluster: Cluster, pool: str, records: list[NodeRecord], failure: Failure
) -> Failure | None:
    """For boots that the provider has refused or preempted. `records` are as they were in `booting`.

    Returns None if they are to be tried with another type, and otherwise what the pool must take as the outcome.
    """
    prices = cluster.settings.pools[pool].types
    types = list(prices)
    if len(types) < 2:
        return failure
    asked = {record.machine.fallback_type for record in records if record.machine}
    refused = max((types.index(type) for type in asked if type in prices), default=0)
    # A fallback that the cloud does not offer or allow must neither hide the types after it, nor trip the breaker.
    if failure.kind not in _SHORTAGES and not any(asked):
        return failure
    present = cluster.fallback_type(pool)
    if asked.isdisjoint(("", *types)) or (present and types.index(present) > refused):
        return None  # the settings or an earlier refusal have left that type already

    earlier = cluster.health[pool].fallback if refused else None
    causes = [*(earlier.causes if earlier else ()), f"{types[refused]} is {failure.kind}"]
    over_quota = failure.kind is FailureKind.OVER_QUOTA or (earlier is not None and earlier.over_quota)
    boots = _LostBoots(cluster, pool, records)
    for type in types[refused + 1 :]:
        if prices[type] > prices[types[0]] and (why := boots.why_too_expensive(prices[type])):
            causes.append(f"{type} is skipped, since {why}")
        else:
            until = cluster.now + cluster.settings.policy.pool_rest + boots.longest_wait
            _begin(cluster, pool, Fallback(type, until, tuple(dict.fromkeys(causes)), over_quota))
            return None

    # A cloud may refuse 8 machines where its quota has room for 5. Only a quota makes the pool ask for fewer.
    kind = FailureKind.OVER_QUOTA if over_quota else FailureKind.OUT_OF_CAPACITY
    outcome = Failure(kind, f"{failure.message} ({'; '.join(dict.fromkeys(causes))})")
    _end(cluster, pool, records, outcome)
    return outcome


def keep_type_until(cluster: Cluster, pool: str, type: str, until: float) -> None:
    """While a job tries one zone after another. Back at the first type, it would begin with the first zone again."""
    fallback = cluster.health[pool].fallback
    if fallback and fallback.type == type and fallback.until < until:
        cluster.health[pool] = replace(cluster.health[pool], fallback=replace(fallback, until=until))


def drop_boots_of_other_types(cluster: Cluster, unsent: list[NodeRecord]) -> None:
    """They are decided anew in this pass, with the pool's present type. So all of a job's can go in one launch."""
    for record in unsent:
        record = cluster.records[record.name]
        if record.state is not State.BOOTING or record.machine is None:
            continue
        type = record.machine.fallback_type
        if type == cluster.fallback_type(record.pool):
            continue
        # A launch check would take this for a failure.
        if not record.launch_check or type not in ("", *cluster.settings.pools[record.pool].types):
            cluster.move_to_off(record, "its boot was dropped: its pool boots another type now")


def _begin(cluster: Cluster, pool: str, fallback: Fallback) -> None:
    cluster.health[pool] = replace(cluster.health[pool], fallback=fallback)
    lasts = duration(round(fallback.until - cluster.now))
    cluster.messages.event(
        f"{'; '.join(fallback.causes)}; it boots {fallback.type} for the next {lasts}", pool
    )


def _end(cluster: Cluster, pool: str, records: list[NodeRecord], outcome: Failure) -> None:
    cluster.health[pool] = replace(cluster.health[pool], fallback=None)
    for record in (cluster.records[each.name] for each in records):
        if record.state is State.OFF:  # a job that is requeued for it is told this reason
            cluster.put(record.but(reason=f"the provider refused it: {outcome}"))


class _LostBoots:
    """Boots that were refused or preempted, and what it would cost to make them again with another type.

    This only chooses the type. The boots themselves go through the `Scaler`, which keeps the limits.
    """

    def __init__(self, cluster: Cluster, pool: str, records: list[NodeRecord]) -> None:
        self._cluster, self._pool, self._records = cluster, pool, records
        # The machines that were preempted, or were made in a launch that came only in part.
        self._to_stop = [
            record
            for name in cluster.settings.pools[pool].nodes
            if _is_given_up(record := cluster.records[name])
        ]

    @property
    def longest_wait(self) -> float:
        """The new boots may need those machines' nodes, or their room. The fallback must not be over by then."""
        return self._cluster.settings.pools[self._pool].stop_timeout if self._to_stop else 0

    def why_too_expensive(self, price: float) -> str | None:
        """None if at least one job, or one boot for no job, could have its machines at that price."""
        reasons = [self._why_not(count, seconds, price) for count, seconds in self._needs]
        return reasons[0] if all(reasons) else None

    def _why_not(self, count: int, seconds: float, price: float) -> str | None:
        most = self._cluster.settings.limits.max_price_per_hour
        if most is not None and round(self._spend_after_stops + count * price - most, 6) > 0:
            return f"max_price_per_hour {most:g} leaves no room for {count} at {price:g} an hour"
        cap = self._caps.forbidding_at_price(self._pool, count * price, seconds)
        return cap.too_little_left if cap else None

    @cached_property
    def _needs(self) -> list[tuple[int, float]]:
        """How many machines are of use only together, and for how long they may be in use. The fewest come first."""
        cluster = self._cluster
        pending = cluster.pending.by_id
        lost = {each.name: each.machine for each in (*self._to_stop, *self._records) if each.machine}
        widths = Counter((boot.job, boot.task) for boot in lost.values() if boot.together)
        needs = set()
        for name in (record.name for record in self._records):
            boot = lost[name]
            job = pending.get(boot.job)
            seconds = time_limit_of(job) if job else max(seconds_left(cluster.nodes[name], cluster.now))
            needs.add((widths[boot.job, boot.task] if boot.together else 1, seconds))
        return sorted(needs)

    @cached_property
    def _spend_after_stops(self) -> float:
        spend = find_headroom(self._cluster, count_usage(self._cluster), set()).spend
        return spend - sum(map(self._cluster.prices.of_node, self._to_stop))

    @cached_property
    def _caps(self) -> Caps:
        return Caps(self._cluster, [Balance(self._cluster, name) for name in self._cluster.settings.budgets])


def _is_given_up(record: NodeRecord) -> bool:
    if record.machine is None or record.machine.joined or not record.has_machine:
        return False
    return record.state in (State.DRAINING, State.STOPPING) and not record.kept_until
