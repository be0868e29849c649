"""The hours, cost and energy of a span of time, and which job pays for what.

A job pays for its share of each of its machines while it runs. Whenever the shares on a machine add up to more than
the whole, they are scaled down. So the jobs never pay more than the machine's busy time has cost.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple

from nodeops.ledger.rates import Stretch
from nodeops.ledger.sums import Usage, UsageKey, add_to
from nodeops.model import JobRun
from nodeops.model.ledger import Costs, Life, Rates
from nodeops.rules.cost_and_energy import SAVED_KWH
from nodeops.rules.prices import price_of_type

# PostgreSQL refuses a key of more than 2,700 bytes, and one such job would hold up the ledger for ever.
_LONGEST_TEXT = 128
_FREE = Rates()


class JobKey(NamedTuple):
    day: date
    job: str
    pool: str
    user: str
    account: str
    partition: str


class JobCost(NamedTuple):
    name: str
    node_hours: float
    cost: float
    kwh: float


class Booking(NamedTuple):
    usage: Usage
    jobs: dict[JobKey, JobCost]


def compute_booking(stretches: Iterable[Stretch], lives: Sequence[Life], runs: Sequence[JobRun]) -> Booking:
    """The lives come from `without_overlaps`, and the runs from `runs_to_book`."""
    booking = Booking({}, {})
    for stretch in stretches:
        meter = _Meter(stretch, runs)
        for life in lives:
            meter.add(life)
        _add_usage(booking, stretch, meter)
        _add_jobs(booking, stretch, meter)
    return booking


def costs_by_day(stretches: Iterable[Stretch], lives: Sequence[Life]) -> Costs:
    """Only what each pool costs, which is far quicker to find."""
    costs: Costs = {}
    for stretch in stretches:
        seconds: dict[tuple[str, str], float] = defaultdict(float)  # by pool and type
        for life in lives:
            if life.started_at < stretch.end and life.ended_at > stretch.start:
                seconds[life.pool, life.type] += min(life.ended_at, stretch.end) - max(
                    life.started_at, stretch.start
                )
        of_day = costs.setdefault(stretch.day, {})
        for (pool, type), each in seconds.items():
            of_day[pool] = of_day.get(pool, 0) + each / 3600 * _price(stretch.rates.get(pool, _FREE), type)
    return costs


def _price(rates: Rates, type: str) -> float:
    return price_of_type(type, rates.types, rates.price)


class _Meter:
    """Counts the seconds of one stretch."""

    def __init__(self, stretch: Stretch, runs: Iterable[JobRun]) -> None:
        self._start, self._end = stretch.start, stretch.end
        self.runs = [run for run in runs if run.started_at < stretch.end and run.ended_at > stretch.start]
        self._runs_on: dict[str, list[int]] = defaultdict(list)  # node -> indexes of `runs`
        for index, run in enumerate(self.runs):
            for node in run.nodes:
                self._runs_on[node].append(index)
        self._jobs_counted_until: dict[str, float] = {}  # by node
        self.pool_seconds: dict[tuple[str, str, str], float] = defaultdict(float)  # by pool, type and purpose
        self.run_seconds: dict[tuple[int, str, str], float] = defaultdict(float)  # by index, pool and type

    def add(self, life: Life) -> None:
        start, end = max(life.started_at, self._start), min(life.ended_at, self._end)
        if start >= end:
            return
        joined_at = min(max(life.joined_at or end, start), end)
        # If a node has two machines at once, its jobs pay for the older one, and the other is idle.
        jobs_from = max(start, self._jobs_counted_until.get(life.node, 0))
        self._jobs_counted_until[life.node] = max(jobs_from, end)
        for purpose, since, until in (("booting", start, joined_at), ("idle", joined_at, end)):
            if since < until:
                busy = self._charge_jobs(life, max(since, jobs_from), until)
                self.pool_seconds[life.pool, life.type, "busy"] += busy
                self.pool_seconds[life.pool, life.type, purpose] += max(until - since - busy, 0)

    def _charge_jobs(self, life: Life, start: float, end: float) -> float:
        """Returns for how many seconds the machine ran any job."""
        spans = []
        # A time, and what it adds to the jobs and to their shares.
        changes: list[tuple[float, int, float]] = []
        for index in self._runs_on.get(life.node, ()):
            run = self.runs[index]
            since, until = max(run.started_at, start), min(run.ended_at, end)
            if since < until:
                spans.append((index, run.share, since, until))
                changes += (since, 1, run.share), (until, -1, -run.share)

        busy = shares = scaled = 0.0
        jobs, last_time = 0, start
        scaled_until = {}  # by time: the seconds so far, each scaled down as the shares were then
        for time, more_jobs, more_shares in sorted(changes):
            if jobs:
                busy += time - last_time
                scaled += (time - last_time) / max(shares, 1)
            scaled_until[time] = scaled
            jobs, shares, last_time = jobs + more_jobs, shares + more_shares, time
        for index, share, since, until in spans:
            self.run_seconds[index, life.pool, life.type] += share * (
                scaled_until[until] - scaled_until[since]
            )
        return busy


def _add_usage(booking: Booking, stretch: Stretch, meter: _Meter) -> None:
    for (pool, type, purpose), seconds in meter.pool_seconds.items():
        hours, rates = seconds / 3600, stretch.rates.get(pool, _FREE)
        amounts = {
            f"{purpose} hours": hours,
            f"{purpose} cost": hours * _price(rates, type),
            f"{purpose} kwh": hours * rates.watts / 1000,
        }
        add_to(booking.usage, UsageKey(stretch.day, stretch.utc_day, pool), amounts)
    for pool, kwh in stretch.saved_kwh.items():
        add_to(booking.usage, UsageKey(stretch.day, stretch.utc_day, pool), {SAVED_KWH: kwh})


def _add_jobs(booking: Booking, stretch: Stretch, meter: _Meter) -> None:
    for (index, pool, type), seconds in meter.run_seconds.items():
        run, rates = meter.runs[index], stretch.rates.get(pool, _FREE)
        owner = _storable(run.user), _storable(run.account), _storable(run.partition)
        key = JobKey(stretch.day, _storable(run.id), pool, *owner)
        hours = seconds / 3600
        cost, kwh = hours * _price(rates, type), hours * rates.watts / 1000
        if earlier := booking.jobs.get(key):
            hours, cost, kwh = hours + earlier.node_hours, cost + earlier.cost, kwh + earlier.kwh
        booking.jobs[key] = JobCost(_storable(run.name), hours, cost, kwh)


def _storable(text: str) -> str:
    """PostgreSQL cannot store a NUL."""
    return text[:_LONGEST_TEXT].replace("\0", "\N{REPLACEMENT CHARACTER}")
