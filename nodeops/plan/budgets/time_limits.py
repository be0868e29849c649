"""Keeps Slurm from starting a job that is too long for what is left of a budget.

Say that 100 is left, a machine costs 1 an hour, and it is idle. Slurm knows nothing of that, and would start a job
of a week there before the next poll. So the budget's nodes get a reservation that begins in 4 days, and moves on as
time passes. Slurm then starts only jobs that end before it.

That time limit is one that all the open nodes could run to at once. A longer job is not lost: `verdicts` pays for
its nodes, and those get a later reservation.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Set

from nodeops.model import ReservedNodes
from nodeops.model.lifecycle import State
from nodeops.plan.budgets.balance import NO_LIMIT, Balance, Cost
from nodeops.plan.budgets.caps import Caps
from nodeops.plan.state.cluster import Cluster
from nodeops.rules.modes import mode_of
from nodeops.rules.staleness import is_rebuilding

# Few and round, so that the reservation seldom changes.
_STEPS = (
    *(60 * minutes for minutes in (0, 1, 2, 5, 10, 20, 30)),
    *(3600 * hours for hours in (1, 2, 3, 4, 6, 8, 12, 18)),
    *(86400 * days for days in (1, 2, 3, 4, 5, 7, 10, 14, 21, 30, 45)),
    NO_LIMIT,
)
_FOR_EVER = 100 * 86400  # past the end of the next period
# A job may land on a draining node before the drain is written, or as soon as it is lifted.
_OPEN = (State.BOOTING, State.IDLE, State.BUSY, State.DRAINING, State.DOWN)
# A limit may stay in force for a minute too long. The slack that is paid for covers that.
_SOONEST_LOOK, _LATEST_LOOK = 60, 3600


def reserve_against_long_jobs(
    cluster: Cluster, caps: Caps, open_to: Mapping[str, float], withheld: Set[str]
) -> tuple[ReservedNodes, ...]:
    limit_of_pool: dict[str, float] = {}
    for cap in caps.all:
        limit = _longest_affordable(cluster, cap, withheld)
        for pool in cap.price_of_pool:
            limit_of_pool[pool] = min(limit, limit_of_pool.get(pool, limit))

    # Off nodes are included. A node is then reserved before it boots, and the reservation changes less often.
    by_limit: dict[float, list[str]] = defaultdict(list)
    for pool, limit in limit_of_pool.items():
        for name in cluster.settings.pools[pool].nodes if limit != NO_LIMIT else ():
            node = cluster.snapshot.scheduler.nodes.get(name)
            if node and mode_of(node).takes_reservations:
                by_limit[max(limit, open_to.get(name, 0))].append(name)
    by_limit.pop(NO_LIMIT, None)
    reserved = tuple(
        ReservedNodes(tuple(names), round(limit), for_budget=True)
        for limit, names in sorted(by_limit.items())
    )
    if shortest_limit(reserved) != shortest_limit(cluster.snapshot.planner_state.reserved):
        cluster.look_again_at(cluster.now)  # it decides which waiting jobs need a node opened
    return reserved


def shortest_limit(reserved: Iterable[ReservedNodes]) -> float:
    return min((each.longest_job for each in reserved if each.for_budget), default=NO_LIMIT)


def _longest_affordable(cluster: Cluster, cap: Balance, withheld: Set[str]) -> float:
    open_nodes = _open_nodes(cluster, cap, withheld)
    # Between two renewals the reservation is up to this much further away than the limit.
    slack = cluster.settings.stale_after

    def cost_if_all_ran(limit: float) -> Cost:
        seconds = min(limit, _FOR_EVER) + slack
        return cap.cost_of(
            (price * count, paid_until, cap.end_of_job(up, seconds))
            for (price, paid_until, up), count in open_nodes.items()
        )

    too_long = bisect_left(_STEPS, True, key=lambda limit: not cap.allows(cost_if_all_ran(limit)))
    limit = _STEPS[max(too_long - 1, 0)]
    if limit != NO_LIMIT:
        to_spare = cap.left - cost_if_all_ran(limit).this_period
        price = sum(price * count for (price, _, _), count in open_nodes.items())
        seconds = to_spare / price if limit else _LATEST_LOOK
        cluster.look_again_at(cluster.now + min(max(seconds, _SOONEST_LOOK), _LATEST_LOOK))
    return limit


def _open_nodes(cluster: Cluster, cap: Balance, withheld: Set[str]) -> Counter[tuple[float, float, float]]:
    """Those that Slurm could give a job, counted by their price, `paid_until` and the time when they are up."""
    found: Counter[tuple[float, float, float]] = Counter()
    for pool in cap.price_of_pool:
        settings = cluster.settings.pools[pool]
        # After a loss of data every record says `off` for minutes, although its machine may be on.
        snapshot = cluster.snapshot
        rebuilding = is_rebuilding(snapshot.polls, snapshot.lost_at, settings.provider, cluster.settings)
        for name in settings.nodes:
            record = cluster.records[name]
            # Under power saving, Slurm gives jobs to off nodes too.
            if record.state in _OPEN or rebuilding or (settings.scheduler_chooses and name not in withheld):
                found[cap.price_of(name), cap.paid_until.get(name, cluster.now), cap.up_at(record)] += 1
    return found
