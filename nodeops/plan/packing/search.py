"""The best of several rehearsals, within a fixed amount of work."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nodeops.model import Queue
from nodeops.plan.budget import Budget
from nodeops.plan.cover import Cover, Exceptions, Offer, Tier
from nodeops.plan.packing.answer import answer
from nodeops.plan.packing.buyer import Policy
from nodeops.plan.packing.fleet import Fleet
from nodeops.plan.packing.lines import Line, lines_of
from nodeops.plan.packing.rehearsal import Rehearsal

_EFFORT = 3000  # in steps of a rehearsal, each a few microseconds
_SETTLING_ROUNDS = 8
_POLICIES = (Policy(optimism=0), Policy(optimism=1), Policy(optimism=1, toll=1e6))  # the last: fewest nodes


def cover(queue: Queue, offers: Sequence[Offer], budget: Budget, exceptions: Exceptions) -> Cover:
    """Place the queue on the offers, and charge the budget for the OFF nodes that it uses.

    For a stable answer, offer each node that was booted with its `Use.job` as `booted_for`, on or not.
    """
    if not queue.groups:
        return Cover()
    pools = {offer.node.name: offer.pool for offer in offers if offer.tier is Tier.OFF}
    draining = {offer.node.name for offer in offers if offer.tier is Tier.DRAINING}
    assumed: dict[str, str] = {}
    effort = _EFFORT
    for _ in range(_SETTLING_ROUNDS):
        fleet = Fleet(offers, queue, budget, assumed)
        lines, throttled = lines_of(queue, fleet, exceptions)
        start = budget.copy()
        _charge(start, assumed, pools)
        best = _search(lines, fleet, start, queue.free_licences)
        result = answer(best, lines, throttled, budget)
        if not (assumed or best.borrowed or draining):
            break
        # An undrained or borrowed node will not be where it was in the next pass's order. Play that pass now.
        chosen = {name: use.job for name, use in result.used.items() if name in pools}
        undrained = {name: "" for name in result.used if name in draining}
        effort -= _work(best)
        if chosen | undrained == assumed or effort < 0 or not (assumed or best.borrowed or undrained):
            break
        fresh = undrained.keys() - assumed.keys()
        assumed = undrained if fresh else chosen | undrained
    _charge(budget, result.used, pools)
    return result


def _charge(budget: Budget, nodes: Mapping[str, object], pools: Mapping[str, str | None]) -> None:
    counts: dict[str, int] = {}
    for pool in map(pools.get, nodes):
        if pool is not None:
            counts[pool] = counts.get(pool, 0) + 1
    for pool, count in counts.items():
        budget.take(pool, count)


def _search(lines: Sequence[Line], fleet: Fleet, budget: Budget, licences: Mapping[str, int]) -> Rehearsal:
    """Try other policies, and then each other answer to each of the buyer's choices in turn."""
    best = Rehearsal(lines, fleet, budget, licences, Policy())
    if not best.buyer.choices or (len(lines) == 1 and lines[0].single and lines[0].units == 1):
        return best
    tries = _EFFORT // _work(best)
    best_score = _score(best)

    def attempt(policy: Policy) -> None:
        nonlocal best, best_score, tries
        if tries > 0:
            tries -= 1
            other = Rehearsal(lines, fleet, budget, licences, policy)
            if (score := _score(other)) < best_score:
                best, best_score = other, score

    if len(best.buyer.choices) > 2:
        for policy in reversed(_POLICIES) if best.stops else _POLICIES:
            attempt(policy)
    position = 0
    while tries > 0 and position < len(best.buyer.choices):
        policy, choices = best.buyer.policy, best.buyer.choices
        before = tuple(kind for kind, _ in choices[:position])
        chosen, options = choices[position]
        for kind in options:
            if kind is not chosen:
                attempt(replace(policy, script=(*before, kind)))
        position += 1
    return best


def _work(rehearsal: Rehearsal) -> int:
    nodes = sum(len(kind.offers) for kind in rehearsal.fleet.kinds)
    return rehearsal.turns + len(rehearsal.steps) + len(rehearsal.fleet.kinds) + nodes // 50


def _score(rehearsal: Rehearsal) -> tuple[list[tuple[float, int]], float, int]:
    """Lower is better: the first job left waiting is as late as can be, then the price, then the nodes."""
    stops: list[tuple[float, int]] = [
        (-line.ranks[line.job_at(unit)], -unit) for line, (unit, _) in rehearsal.stops.items()
    ]
    return sorted(stops, reverse=True), round(rehearsal.budget.spend, 9), rehearsal.budget.nodes
