"""Each second of a machine is booked once, at its price.

The judge reads the ledger's sums every few seconds. What a pool gained between two reads must be what its machines
were on for in that stretch. Only near a start or a stop does the manual leave room, so errors cannot hide in a sum.
"""

import math
import time
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import psycopg

from tests.chaos.judge.records import Violation, seconds_within
from tests.chaos.pools import CALL_SPAN, LEASE, LOOP_POOLS, POOLS, STALE_AFTER

_ROUNDING_SECONDS = 0.01
_MEAN_ERROR_SECONDS = 3  # for each machine, over a whole run
# A server counts from its first start call. A fault may cut that off, and the next is made once it has expired.
_START_IN_TWO_TRIES = 2 * CALL_SPAN + LEASE
_SUMS = """
SELECT booked_until, pool, 3600 * sum(busy_hours + idle_hours + booting_hours),
       sum(busy_cost + idle_cost + booting_cost)
FROM progress LEFT JOIN pool_usage ON true GROUP BY booked_until, pool
"""


class Booked(NamedTuple):
    """The ledger at one instant."""

    until: float
    seconds: dict  # by pool
    cost: dict
    read_at: float = 0


def _query(site, query):
    """Empty while the database is away or lost."""
    with (
        suppress(psycopg.OperationalError, psycopg.errors.UndefinedTable),
        psycopg.connect(site.database.url(), connect_timeout=2, options="-c lock_timeout=2s") as connection,
    ):
        return connection.execute(query).fetchall()
    return []


def booked_until(site):
    return max((until for (until,) in _query(site, "SELECT booked_until FROM progress")), default=0)


def read_booked(site):
    if not (rows := _query(site, _SUMS)):
        return None
    seconds = {pool: seconds for _, pool, seconds, _ in rows if pool}
    return Booked(rows[0][0], seconds, {pool: cost for _, pool, _, cost in rows if pool}, time.time())


def read_job_seconds(site):
    return dict(_query(site, "SELECT job, 3600 * sum(node_hours) FROM job_costs GROUP BY job"))


class Lost(NamedTuple):
    """A machine that stops in this stretch loses its part of it: from the last booking until Redis is read again."""

    since: float
    until: float


def lost_stretches(readings, losses):
    """`losses` are when Redis lost data. The judge sees only some bookings, and takes those around each loss."""
    return [
        Lost(
            max((each.until for each in readings if each.read_at < since), default=0),
            min((each.until for each in readings if each.until > until), default=math.inf),
        )
        for since, until in losses
    ]


def _sure_span(machine, lost):
    """It counts until the stop call, or the start of the list that lacks it. Either call may take a call span."""
    start = machine.started + (CALL_SPAN if _forgotten_start(machine, lost) else 0)
    lost_ends = [each.since for each in lost if each.since < machine.stopped < each.until]
    return start, min([machine.stopped - CALL_SPAN, *lost_ends])


def _possible_span(machine, lost):
    """From the start call, or the cloud's time in whole seconds, until a list says that it has gone."""
    start = min(
        [machine.started - (1 if machine.id else _START_IN_TWO_TRIES), *_forgotten_start(machine, lost)]
    )
    return start, machine.stopped + STALE_AFTER


def _forgotten_start(machine, lost):
    """The last booking before each loss that may have taken a server's start. Only a cloud can tell that again."""
    return [each.since for each in lost if each.since < machine.started < each.until and not machine.id]


def check_ledger(machines, readings, lost):
    for pool in {*POOLS, *(name for each in readings for name in each.seconds)}:
        its = [machine for machine in machines if machine.pool == pool]
        sure, possible = (
            [_sure_span(each, lost) for each in its],
            [_possible_span(each, lost) for each in its],
        )
        for before, after in pairwise(readings):
            booked = after.seconds.get(pool, 0) - before.seconds.get(pool, 0)
            least, most = (seconds_within(spans, before.until, after.until) for spans in (sure, possible))
            where = f"from {before.until:.2f} to {after.until:.2f}, {pool} was booked {booked:.2f} s"
            if not least - _ROUNDING_SECONDS <= booked <= most + _ROUNDING_SECONDS:
                near = [each for each in its if each.started < after.until and before.until < each.stopped]
                raise Violation("ledger wrong", f"{where}, not {least:.2f} to {most:.2f} s, for {near}")
            cost = after.cost.get(pool, 0) - before.cost.get(pool, 0)
            per_second = POOLS[pool].price / 3600 if booked else 0
            # Sums that come back from Redis lose any part that is under a millionth of an hour.
            if not math.isclose(cost, booked * per_second, abs_tol=1e-6 + _ROUNDING_SECONDS * per_second):
                raise Violation("ledger wrong", f"{where}, at a cost of {cost}")


def check_ledger_total(machines, last, lost):
    """At the end of a run. The room near each start and stop is for mishaps, so on average far less is used."""
    used = seconds_within([(each.started, each.stopped) for each in machines], 0, last.until)
    may_be_lost = sum(
        machine.stopped - max(machine.started, stretch.since)
        for machine in machines
        for stretch in lost
        if stretch.since < machine.stopped < stretch.until
    )
    booked, room = sum(last.seconds.values()), STALE_AFTER + _MEAN_ERROR_SECONDS * len(machines)
    if not used - may_be_lost - room <= booked <= used + room:
        raise Violation(
            "ledger wrong", f"{len(machines)} machines were on for {used:.0f} s, not {booked:.0f} s"
        )
    return used, booked


def check_job_costs(job_seconds, allocations):
    """No job pays for more than it had. It may pay for less, since its costs go with a lost database."""
    had = Counter()
    for each in allocations:
        # sacct may lack the earlier runs of a job that was requeued.
        if not POOLS[each.pool].spot and each.pool not in LOOP_POOLS:
            had[each.job] += len(each.nodes) * (each.end - each.start)
    for job, seconds in had.items():
        if (booked := job_seconds.get(job, 0)) > seconds + _ROUNDING_SECONDS:
            raise Violation("ledger wrong", f"job {job} pays for {booked:.2f} s, but had {seconds} s")
