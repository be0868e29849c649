"""A budget's cap holds: nothing boots or starts that does not fit, and the machines stop when nothing is left."""

from tests.chaos.judge.records import Violation, highest, seconds_within
from tests.chaos.pools import BUDGET_POOLS, BUDGET_PRICE, STALE_AFTER

_PRICE_PER_SECOND = BUDGET_PRICE / 3600
# The manual allows for slow stops, and for the time in which nodeops is down. It gives "a minute or two".
OVERSHOOT_SECONDS = 90


class Spend:
    """By the cloud's records. A budget goes by the ledger, so what that may lose with Redis is left out."""

    def __init__(self, machines, readings):
        self._spans = [(each.started, each.stopped) for each in machines if each.pool in BUDGET_POOLS]
        self._readings = readings

    def at(self, time):
        later = next((each for each in self._readings if each.until >= time), self._readings[-1])
        unbooked = self._used(later.until) - sum(later.cost.get(pool, 0) for pool in BUDGET_POOLS)
        return self._used(time) - max(unbooked, 0)

    def _used(self, time):
        return _PRICE_PER_SECOND * seconds_within(self._spans, 0, time)


def check_budget(machines, runs, allocations, spend, amounts, now):
    """`amounts` is the history of the budget's amount. Returns the most that was spent beyond it, in seconds."""

    def left_at(time):
        # A lower amount takes a pass to come into force.
        return highest(amounts, time - STALE_AFTER, time) - spend.at(time)

    time_limits = {each.job: each.time_limit for each in allocations if each.pool in BUDGET_POOLS}
    for run in (run for run in runs if run.job in time_limits):
        cost = _PRICE_PER_SECOND * len(run.nodes) * time_limits[run.job]
        if cost > (left := left_at(run.began)):
            raise Violation("budget passed", f"{run} may cost {cost:.3f}, and {left:.3f} was left")

    overshoot = 0
    for machine in (each for each in machines if each.pool in BUDGET_POOLS):
        if (left := left_at(machine.started)) <= 0:
            raise Violation("budget passed", f"{machine} was booted with {left:.3f} left")
        end = min(machine.stopped, now)
        earlier = end - OVERSHOOT_SECONDS
        if earlier > machine.started and spend.at(earlier) >= highest(amounts, earlier - STALE_AFTER, end):
            raise Violation("budget passed", f"{machine} was on {OVERSHOOT_SECONDS} s after all was spent")
        overshoot = max(overshoot, -left_at(end) / _PRICE_PER_SECOND)
    return overshoot
