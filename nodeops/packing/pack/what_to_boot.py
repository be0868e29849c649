"""Decides which class of node to boot next, with the jobs still to come in mind.

Say that a node of 1 CPU costs 1, and a node of 8 CPUs costs 5.

- For 3 identical jobs of 1 CPU, a small node costs 1 a job, and a large one 5/3. Small nodes win.
- For 8 such jobs, a large node costs 5/8 a job, and wins.
- For 3 such jobs, with many of other classes behind them, the 5 CPUs left over would not go to waste. They are 5/8 of
  the node, and 70% of that is expected to be used. That takes 2.19 off its price, which leaves 0.94 a job. It wins.
"""

import math
from collections.abc import Callable, Mapping

from msgspec import Struct

from nodeops.packing.classify.combinable_nodes import NodeSet
from nodeops.packing.classify.job_classes import JobClass
from nodeops.packing.classify.matching import JobPart
from nodeops.packing.classify.node_classes import NodeClass
from nodeops.packing.headroom import Headroom
from nodeops.packing.pack.attempt import Attempt, Choice
from nodeops.packing.resources.vectors import CPUS, divide_up

_TIE = 1e-11  # costs that differ by less are equal


class Candidate(Struct, gc=False):
    """A class that could be booted for some identical jobs."""

    node_class: NodeClass
    nodes_per_job: float  # 0.25 if four of them would share a node
    unused_fraction: float  # of each node, with those jobs on it


Choose = Callable[[list[Candidate]], NodeClass]


class BootChooser:
    """Chooses for one attempt, and keeps count of the jobs that are still to come."""

    def __init__(self, attempt: Attempt) -> None:
        self._strategy = attempt.strategy
        self._choices = attempt.choices
        self._units_to_come = {job_class: job_class.units for job_class in attempt.job_classes}
        # A unit's value is what its share of a node costs, in the class where that is least. These two hold it for
        # each node class that the unit could use, and stay empty until there is a choice to make.
        self._unit_value: dict[JobClass, dict[NodeClass, float]] = {}
        self._value_to_come: dict[NodeClass, float] = {}

    def no_longer_expect(self, job_class: JobClass, units: int) -> None:
        """They have been placed, or cannot be."""
        self._units_to_come[job_class] -= units
        if self._unit_value:
            for node_class, value in self._unit_value[job_class].items():
                self._value_to_come[node_class] -= value * units

    def best_value(self, job_class: JobClass, candidates: list[Candidate]) -> NodeClass:
        """The lowest price for each job, less what jobs of other classes would pay for the room left over."""
        if len(candidates) == 1:
            return candidates[0].node_class
        if not self._unit_value:
            self._estimate_values()
        own_value, own_units = self._unit_value[job_class], self._units_to_come[job_class]
        expected_reuse, node_penalty = self._strategy.expected_reuse, self._strategy.node_penalty

        best, lowest_cost = candidates[0].node_class, math.inf
        for candidate in candidates:
            node_class = candidate.node_class
            price = node_class.price + node_penalty
            discount = candidate.unused_fraction * price * expected_reuse
            others_would_pay = self._value_to_come[node_class] - own_value[node_class] * own_units
            if others_would_pay < discount:
                discount = others_would_pay if others_would_pay > 0 else 0
            cost = (price - discount) * candidate.nodes_per_job
            if cost < lowest_cost - _TIE or (cost <= lowest_cost + _TIE and _wins_tie(node_class, best)):
                best, lowest_cost = node_class, cost
        return best

    def choose_and_record(self, job_class: JobClass, candidates: list[Candidate]) -> NodeClass:
        """The best value, unless the strategy forces this choice. The search varies the choices that are recorded."""
        if len(candidates) == 1:
            return candidates[0].node_class
        chosen = self.best_value(job_class, candidates)
        options = [candidate.node_class for candidate in candidates]
        forced, position = self._strategy.forced_choices, len(self._choices)
        if position < len(forced) and forced[position] in options:
            chosen = forced[position]
        self._choices.append(Choice(chosen, options))
        return chosen

    def _estimate_values(self) -> None:
        node_penalty, value_to_come = self._strategy.node_penalty, self._value_to_come
        for job_class, units in self._units_to_come.items():
            unit_value = self._unit_value[job_class] = {}
            for part in job_class.parts:
                share_prices = {
                    node_class: (node_class.price + node_penalty) * fit.fraction_of_node
                    for node_class, fit in part.fits.items()
                    if node_class.off.initial
                }
                demand = part.demand
                shares = demand.min_nodes if demand.shape.exclusive else demand.max_nodes
                value = min(share_prices.values(), default=0) * shares
                for node_class in share_prices:
                    unit_value[node_class] = unit_value.get(node_class, 0) + value
                    value_to_come[node_class] = value_to_come.get(node_class, 0) + value * units


def boots_for_one_node_jobs(
    job_class: JobClass, units: int, expected: int, headroom: Headroom, choose: Choose
) -> dict[NodeClass, int]:
    """Nodes for `units` jobs, of `expected` in all, as far as the headroom allows, without using it up."""
    part = job_class.parts[0]
    if not part.node_sets:
        return {}
    boots: dict[NodeClass, int] = {}
    while candidates := candidates_for_even_load(part, part.node_sets[0], expected, headroom, boots):
        node_class = choose(candidates)
        jobs_per_node = part.fits[node_class].jobs_per_node
        count = min(
            how_many_to_boot(units, expected, jobs_per_node),
            node_class.off_count() - boots.get(node_class, 0),
            headroom.room(node_class.pool),
        )
        boots[node_class] = boots.get(node_class, 0) + count
        units -= count * jobs_per_node
        expected -= count * jobs_per_node
        if units <= 0:
            break
        headroom = headroom.copy()
        headroom.take(node_class.pool, count)
    return boots


def candidates_for_even_load(
    part: JobPart, node_set: NodeSet, jobs: int, headroom: Headroom, already_chosen: Mapping[NodeClass, int]
) -> list[Candidate]:
    """The classes of which another node can be booted, and holds the job's even load."""
    candidates = []
    for node_class in node_set.bootable:
        fit = part.fits[node_class]
        if not (node_class.off.free_amounts and fit.jobs_per_node):
            continue
        if node_class in already_chosen and node_class.off_count() <= already_chosen[node_class]:
            continue
        if headroom.has_room(node_class.pool):
            sharing = fit.jobs_per_node if fit.jobs_per_node < jobs else jobs
            candidates.append(Candidate(node_class, 1 / sharing, 1 - sharing * fit.fraction_of_node))
    return candidates


def how_many_to_boot(units: int, expected: int, units_on_each: int) -> int:
    """Enough for `units`, but only as many as the `expected` units will fill, and at least one.

    For 18 jobs and nodes that hold 8, that is 2. The last 2 jobs get a choice of their own, perhaps of smaller nodes.
    """
    return max(min(divide_up(units, units_on_each), expected // units_on_each), 1)


def cheapest_node(candidates: list[Candidate]) -> NodeClass:
    return min(candidates, key=lambda each: (each.node_class.price, each.nodes_per_job)).node_class


def largest_node(candidates: list[Candidate]) -> NodeClass:
    def most_cpus_first(candidate: Candidate) -> tuple[float, ...]:
        node_class = candidate.node_class
        return (-node_class.whole[CPUS], candidate.nodes_per_job, node_class.price)

    return min(candidates, key=most_cpus_first).node_class


def _wins_tie(node_class: NodeClass, other: NodeClass) -> bool:
    """The smaller node wins, and then the one that was offered first."""
    return (node_class.size, node_class.offer_order) < (other.size, other.offer_order)
