"""Retires idle nodes early, where a limit is passed or keeps a job waiting."""

from collections import Counter
from collections.abc import Mapping

from nodeops.lifecycle import State
from nodeops.model import NodeRecord, Queue
from nodeops.model.planning import Widening
from nodeops.plan.budget import Budget
from nodeops.plan.cover import Cover, Exceptions, Use
from nodeops.plan.fleet import Fleet
from nodeops.plan.limits import is_over_a_limit
from nodeops.plan.packing import cover
from nodeops.plan.retire import must_stay, retire


def make_room(fleet: Fleet, answer: Cover, queue: Queue, exceptions: Exceptions) -> bool:
    """True if a job waits for the room that is being made."""
    budget = fleet.budget
    if not answer.shortfalls and not any(is_over_a_limit(budget, pool) for pool in budget.pools):
        return False
    soon = _once_stops_end(fleet)
    _ease(fleet, soon, _dispensable(fleet, answer.reserved), {}, "a limit is exceeded")
    if not answer.shortfalls:
        return False

    idle = _dispensable(fleet, answer.reserved)
    if not idle and soon.nodes == budget.nodes:
        return False
    used = _used_without(fleet, soon, idle, queue, exceptions)
    wanted = [name for name in used if fleet.is_off(name)]
    if not wanted:
        return False
    for name, use in used.items():
        fleet.kept.setdefault(name, f"needed for job {use.job}")
    boots = Counter(fleet.draft.records[name].pool for name in wanted)
    reason = f"making room under the limits for job {used[wanted[0]].job}"
    _ease(fleet, soon, [record for record in idle if record.name not in used], boots, reason)
    return True


def trade_nodes(
    fleet: Fleet, answer: Cover, widening: Widening, untried: list[str], most: int
) -> tuple[list[str], list[str]]:
    """Retire idle nodes so that the limits allow some of `untried`. Returns those, and the retired ones.

    Nodes that nobody needs go first, and then the job's own, the oldest first.
    """
    draft = fleet.draft
    own = [
        record
        for name in widening.nodes
        if (record := draft.records[name]).state is State.IDLE
        and name not in answer.used
        and not draft.stay_reason(record)
    ]
    idle = _dispensable(fleet, answer.reserved) + own
    for pool, names in _by_pool(fleet, untried).items():
        # In a pool that it has nodes of, half of them stay: they may be on the right switch.
        is_same_pool = any(record.pool == pool for record in own)
        wanted = names[: min(max(widening.width // 2, 1) if is_same_pool else widening.width, most)]
        soon, boots = fleet.budget.copy(), {pool: len(wanted)}
        leaving = _fewest_to_stop(soon, idle, boots)
        if not leaving or is_over_a_limit(soon, pool, boots):
            continue
        stopped = [record.name for record in leaving]
        lost = len(set(stopped).intersection(widening.nodes))
        if lost <= len(wanted) or len(widening.nodes) - lost + len(wanted) >= widening.width:
            for record in leaving:
                retire(fleet, record, f"making room under the limits for job {widening.jobs[0]}")
            return wanted, stopped
    return [], []


def _by_pool(fleet: Fleet, names: list[str]) -> dict[str, list[str]]:
    """Without the pools that are paused, resting or behind a breaker, which no stop would open."""
    pools: dict[str, list[str]] = {}
    for name in names:
        pool = fleet.draft.records[name].pool
        if fleet.budget.pools[pool].yields:
            pools.setdefault(pool, []).append(name)
    return pools


def _used_without(
    fleet: Fleet, soon: Budget, idle: list[NodeRecord], queue: Queue, exceptions: Exceptions
) -> dict[str, Use]:
    """The nodes that the queue would use if these were gone. Only the packing knows what part of a lack is of use."""
    freed, gone = soon.copy(), {record.name for record in idle}
    for record in idle:
        freed.take(record.pool, -1)
    # A pause, a rest or a breaker is not lifted by stopping nodes.
    freed.taken = {
        pool: count for pool, count in freed.taken.items() if freed.pools[pool].yields or count > 0
    }
    offers = [offer for offer in fleet.offers() if offer.node.name not in gone]
    return cover(queue, offers, freed, exceptions, keep_places=False).used


def _dispensable(fleet: Fleet, reserved: Mapping[str, Use]) -> list[NodeRecord]:
    """The idle nodes that could go at once, the dearest first."""
    draft, found = fleet.draft, []
    for name, pool in sorted(draft.settings.pools.items(), key=lambda each: -each[1].price_per_hour):
        roll = fleet.rolls[name]
        idle = [draft.records[node] for node in roll.idle if node not in reserved]
        found += [record for record in idle if not must_stay(fleet, record)][
            : max(roll.on - pool.min_nodes, 0)
        ]
    return found


def _ease(fleet: Fleet, soon: Budget, idle: list[NodeRecord], boots: Mapping[str, int], reason: str) -> None:
    """Retire as few of `idle` as bring `boots` within the limits. `soon` then counts them as gone."""
    for record in _fewest_to_stop(soon, idle, boots):
        retire(fleet, record, reason)


def _fewest_to_stop(soon: Budget, idle: list[NodeRecord], boots: Mapping[str, int]) -> list[NodeRecord]:
    """The first of `idle` whose stop eases a limit that `boots` would pass. `soon` then counts them as gone."""
    leaving: dict[str, NodeRecord] = {}
    # Only a pool's own nodes ease its own limit, so those go first.
    own_limits = Budget(soon.pools, taken=soon.taken)
    for limits in (own_limits, soon):
        for record in idle:
            if record.name not in leaving and is_over_a_limit(limits, record.pool, boots):
                soon.take(record.pool, -1)
                leaving[record.name] = record
    return list(leaving.values())


def _once_stops_end(fleet: Fleet) -> Budget:
    draft, soon = fleet.draft, fleet.budget.copy()
    for record, node, _ in draft.unsettled():
        if record.shutdown and record.state is not State.BLACKLISTED and record.has_machine and not node.busy:
            soon.take(record.pool, -1)
    return soon
