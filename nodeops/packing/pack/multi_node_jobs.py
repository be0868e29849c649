"""Places jobs that may take several nodes, heterogeneous ones among them. A job gets all its nodes or none."""

from msgspec import Struct

from nodeops.packing.classify.free_lists import FreeList
from nodeops.packing.classify.job_classes import JobClass
from nodeops.packing.classify.node_classes import by_pool
from nodeops.packing.interface import Offer
from nodeops.packing.pack.allocation import Allocation, Portion, boots_of, jobs_sharing, times_available
from nodeops.packing.pack.attempt import Attempt, Step
from nodeops.packing.pack.boots_of_round import BootsOfRound
from nodeops.packing.pack.find_allocation import BootOptions, find_with_boots, find_without_boots
from nodeops.packing.pack.what_to_boot import BootChooser, how_many_to_boot
from nodeops.packing.resources.vectors import CPUS, Resources, minus

_MAX_UNDOS_PER_ROUND = 3


class _Change(Struct, gc=False):
    """Nodes that were put in a bucket or taken out of it."""

    free_list: FreeList
    free: Resources
    nodes: list[Offer]
    was_put: bool


class MultiNodePlacer:
    __slots__ = ("_attempt", "_boots", "_chooser", "_undo_log")

    def __init__(self, attempt: Attempt, chooser: BootChooser, boots: BootsOfRound) -> None:
        self._attempt = attempt
        self._chooser = chooser
        self._boots = boots
        self._undo_log: list[_Change] = []

    def place(self, job_class: JobClass, first_unit: int, units: int, expected: int) -> int:
        """Place jobs, and boot nodes whenever the next one finds none. Returns how many units were placed.

        Say that the first job is placed, and then nodes are booted for the second. The next pass will have those
        nodes from the start of the round, and may give them to the first job. To get the same answer now as then,
        the jobs are taken off their nodes and placed again, until all the boots come before the first job. Only those
        at the start that no boot could move stay where they are.
        """
        steps = self._attempt.steps
        settled, settled_steps = 0, len(steps)
        undos_left = _MAX_UNDOS_PER_ROUND
        while True:
            self._undo_log.clear()
            placed, booted_midway = settled, False
            while placed < units:
                if allocation := find_without_boots(job_class, is_only_job=units == 1):
                    is_settled = placed == settled and _no_boot_could_move(job_class, allocation)
                    allocation, most = self._in_bulk(job_class, allocation, units - placed)
                    placed += self._occupy(job_class, allocation, first_unit + placed, most)
                    if is_settled:
                        settled, settled_steps = placed, len(steps)
                        self._undo_log.clear()
                    continue
                booted = self._boot(job_class, units - placed, expected - placed)
                # Nodes that were booted and then not used may take up the headroom that better ones need.
                if not booted and undos_left and self._boots.undo_unused_boots():
                    undos_left -= 1
                    booted = self._boot(job_class, units - placed, expected - placed)
                if not booted:
                    break
                booted_midway |= placed > settled
            if not booted_midway:
                return placed
            del steps[settled_steps:]
            self._undo_changes()

    def _boot(self, job_class: JobClass, units: int, expected: int) -> bool:
        """Boot what one job lacks, and the same again for as many further jobs as the limits allow."""
        attempt, chooser = self._attempt, self._chooser
        options = BootOptions(
            attempt.headroom,
            choose=lambda candidates: chooser.choose_and_record(job_class, candidates),
            expected=expected,
            is_thorough=attempt.is_short_queue,
        )
        allocation = find_with_boots(job_class, options)
        if allocation is None:
            return False
        allocation, units = self._in_bulk(job_class, allocation, units)
        if not (boots := boots_of(allocation)):
            return False
        times = min(times_available(allocation), how_many_to_boot(units, expected, jobs_sharing(allocation)))
        while times > 1 and attempt.headroom.first_shortage(by_pool(boots, times)):
            times //= 2
        for node_class, count in boots.items():
            self._boots.boot(node_class, count * times)
        return True

    def _in_bulk(self, job_class: JobClass, allocation: Allocation, units: int) -> tuple[Allocation, int]:
        """The allocation to use, and for how many units. In a long queue, most jobs fill new nodes by themselves.

        Say that a new node has room for 4 two-node jobs, and another node has room left for 1. A job on both would
        leave room for 3 on the new node. Those 3 would leave room for 1 on the next, and so on: one step for each node
        that boots. So the node with little room is left to the last few jobs.
        """
        part, last = job_class.parts[0], allocation[-1]
        if self._attempt.is_short_queue or len(job_class.parts) > 1 or not part.demand.has_identical_shares:
            return allocation, units
        node_class, width = last.free_list.node_class, part.demand.min_nodes
        per_node, need = part.fits[node_class].jobs_per_node, part.fits[node_class].even_need
        if not need or units < 2 * per_node or jobs_sharing(allocation) >= per_node:
            return allocation, units
        if last.free_list is node_class.off:
            has_new_nodes = min(node_class.off_count(), self._attempt.headroom.room(node_class.pool)) >= width
        else:
            has_new_nodes = (
                last.free_list is node_class.for_this_round and last.free_list.count(last.free) >= width
            )
        if not has_new_nodes:
            return allocation, units
        all_but_the_last_set = (units // per_node - 1) * per_node
        return [Portion(last.free_list, last.free, width, need)], all_but_the_last_set

    def _occupy(self, job_class: JobClass, allocation: Allocation, first_unit: int, units: int) -> int:
        """Place as many units as can have an allocation just like this one, and return their number."""
        sharing, times = jobs_sharing(allocation), 1
        if sharing >= units:
            sharing = units
        elif units >= 2 * sharing:
            times = min(times_available(allocation), units // sharing)

        # All are taken before any is put back, or a node could be taken twice for the same job.
        taken = []
        for portion in allocation:
            nodes = portion.free_list.take(portion.free, portion.count * times)
            self._undo_log.append(_Change(portion.free_list, portion.free, nodes, was_put=False))
            taken.append(nodes)
        for portion, nodes in zip(allocation, taken, strict=True):
            node_class = portion.free_list.node_class
            if portion.free_list is node_class.for_later_jobs:
                self._attempt.took_later_jobs_node = True
            still_free = minus(portion.free, portion.need, sharing)
            if still_free[CPUS]:
                free_list = node_class.busy if portion.free_list.is_busy else node_class.partly_filled
                free_list.put(still_free, nodes)
                self._undo_log.append(_Change(free_list, still_free, nodes, was_put=True))
        self._attempt.steps.append(Step(job_class, first_unit, sharing, times, taken))
        return sharing * times

    def _undo_changes(self) -> None:
        for change in reversed(self._undo_log):
            if change.was_put:
                change.free_list.take(change.free, len(change.nodes))
            else:
                change.free_list.put(change.free, change.nodes)


def _no_boot_could_move(job_class: JobClass, allocation: Allocation) -> bool:
    """The job has found even shares in the free lists that come before those of new nodes."""
    part = job_class.parts[0]
    if len(job_class.parts) > 1 or len(part.node_sets) > 1 or not part.demand.has_identical_shares:
        return False
    in_service = part.node_sets[0].in_service
    return all(
        each.free_list in in_service and each.need == part.fits[each.free_list.node_class].even_need
        for each in allocation
    )
