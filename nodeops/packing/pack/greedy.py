"""Goes through the whole queue once, in rank order, and never moves a job that it has placed.

It works in rounds. A round takes the next job, with all that directly follow it and are of the same class. So the
queue A A B A has three rounds, and an array of a million tasks has one.
"""

from bisect import bisect_left
from collections.abc import Mapping
from heapq import heapify, heappop, heappush

from nodeops.packing.classify.inventory import Inventory
from nodeops.packing.classify.job_classes import JobClass
from nodeops.packing.headroom import Headroom
from nodeops.packing.pack.attempt import Attempt, SingleJobRound, Strategy, Unplaced
from nodeops.packing.pack.boots_of_round import BootsOfRound
from nodeops.packing.pack.multi_node_jobs import MultiNodePlacer
from nodeops.packing.pack.obstacles import ObstacleFinder
from nodeops.packing.pack.one_node_jobs import OneNodePlacer
from nodeops.packing.pack.what_to_boot import BootChooser

# Rank order is exact for this many rounds, about as deep as Slurm's backfill looks. After that, a round takes in the
# jobs of its class down to _DEPTH_GROWTH times the depth reached: at job 1,000, those among the first 3,000. So the
# work grows with the number of classes, and hardly with the number of jobs.
_EXACT_ROUNDS = 500
_DEPTH_GROWTH = 3


class GreedyPacker:
    """Makes one attempt. It resets the inventory, and leaves its other arguments as they are."""

    def __init__(
        self,
        job_classes: list[JobClass],
        inventory: Inventory,
        headroom: Headroom,
        licences: Mapping[str, int],
        strategy: Strategy,
    ) -> None:
        is_short_queue = sum([len(job_class.ids) for job_class in job_classes]) <= _EXACT_ROUNDS
        self._attempt = attempt = Attempt(job_classes, inventory, strategy, headroom.copy(), is_short_queue)
        self._free_licences = dict(licences)  # One that is not listed is unlimited.
        self._chooser = BootChooser(attempt)
        self._boots = BootsOfRound(inventory, attempt.headroom)
        self._obstacles: ObstacleFinder | None = None  # Most attempts need none.

    def run(self) -> Attempt:
        attempt = self._attempt
        attempt.inventory.reset()
        one_node = OneNodePlacer(attempt, self._chooser, self._boots)
        multi_node = MultiNodePlacer(attempt, self._chooser, self._boots)
        needs_exact_order = self._users_of_scarce_licences()

        # The next job of each class: its rank, the number of the class, and its index there.
        next_jobs = [(job_class.ranks[0], number, 0) for number, job_class in enumerate(attempt.job_classes)]
        heapify(next_jobs)
        jobs_placed = 0
        while next_jobs:
            rank, number, first = heappop(next_jobs)
            job_class = attempt.job_classes[number]
            end = len(job_class.ids)
            if next_jobs:
                end_rank, _, _ = next_jobs[0]  # The round ends at the next job of another class.
                if attempt.rounds >= _EXACT_ROUNDS and job_class not in needs_exact_order:
                    end_rank = max(end_rank, rank + jobs_placed * (_DEPTH_GROWTH - 1))
                end = bisect_left(job_class.ranks, end_rank, first + 1)

            # Free room only shrinks. So once a job cannot be placed, no later one of its class can.
            if self._run_round(job_class, first, end, one_node if job_class.is_one_node else multi_node):
                jobs_placed += end - first
                if end < len(job_class.ids):
                    heappush(next_jobs, (job_class.ranks[end], number, end))
        return attempt

    def _run_round(
        self, job_class: JobClass, first: int, end: int, placer: OneNodePlacer | MultiNodePlacer
    ) -> bool:
        """Place the jobs `first:end` of a class. False if some could not be placed."""
        attempt, boots = self._attempt, self._boots
        attempt.rounds += 1
        first_unit = job_class.first_units[first]
        wanted = job_class.first_units[end] - first_unit
        units_left = job_class.units - first_unit
        # All that may yet be placed, in this round or later. It decides what size of node is worth booting.
        expected = self._allowed_by_licences(job_class, units_left) if job_class.licences else units_left
        units = min(wanted, expected)

        if attempt.inventory.booted_for:
            boots.add_nodes_booted_for(job_class.ids[first:end])
        early_boot = attempt.strategy.early_boots.get(attempt.rounds) if units == 1 else None
        if early_boot:
            boots.boot_up_to(early_boot, job_class.parts[0].demand.min_nodes)
        placed = placer.place(job_class, first_unit, units, expected) if units else 0
        had_unused_boots = boots.end_round()

        if early_boot and had_unused_boots:
            attempt.wasted_early_boot = True
        if placed == units == 1 and attempt.is_short_queue:
            attempt.single_job_rounds.append(SingleJobRound(attempt.rounds, attempt.steps[-1]))
        if job_class.licences:
            self._take_licences(job_class, placed)
        if placed < wanted:
            self._record_unplaced(job_class, first_unit + placed, expected - placed)
            self._chooser.no_longer_expect(job_class, units_left)
            return False
        self._chooser.no_longer_expect(job_class, placed)
        return True

    def _record_unplaced(self, job_class: JobClass, unit: int, expected: int) -> None:
        if self._obstacles is None:
            self._obstacles = ObstacleFinder(self._attempt, self._chooser)
        obstacle = self._obstacles.find(job_class, expected, self._free_licences)
        index = job_class.job_index(unit)
        self._attempt.unplaced[job_class] = Unplaced(unit, index, job_class.ranks[index], obstacle)

    def _users_of_scarce_licences(self) -> set[JobClass]:
        """Where there are too few licences for all, rank decides who gets them, however long the queue is."""
        if not self._free_licences:
            return set()
        left = dict(self._free_licences)
        for job_class in self._attempt.job_classes:
            for name, count in job_class.licences:
                if name in left:
                    left[name] -= count * job_class.units
        return {
            job_class
            for job_class in self._attempt.job_classes
            if any(left.get(name, 0) < 0 for name, _ in job_class.licences)
        }

    def _allowed_by_licences(self, job_class: JobClass, units: int) -> int:
        for name, count in job_class.licences:
            if name in self._free_licences:
                units = min(units, max(self._free_licences[name], 0) // count)
        return units

    def _take_licences(self, job_class: JobClass, units: int) -> None:
        for name, count in job_class.licences:
            if name in self._free_licences:
                self._free_licences[name] -= count * units
