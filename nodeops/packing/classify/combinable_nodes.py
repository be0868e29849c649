"""The node classes that one job may combine, and the order in which it looks for room on them."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from nodeops.packing.classify.free_lists import FreeList
from nodeops.packing.classify.node_classes import NodeClass


class NodeSet:
    """A job takes all its nodes from one set. `-N 2 -p short,long` has two sets, one for each partition.

    This has nothing to do with the `NodeSet=` of slurm.conf.

    The job looks for room in this order:

    1. Nodes that are on or booting, the cheapest class first, and among equals the empty ones last.
    2. Nodes that were booted for it.
    3. As a last resort, nodes that were booted for later jobs, and then draining nodes.

    Free lists that can never have a node are left out, for speed.
    """

    __slots__ = (
        "_for_this_round",
        "all_lists",
        "bootable",
        "in_service",
        "last_resort",
        "node_classes",
        "preferred",
    )

    def __init__(
        self, node_classes: list[NodeClass], only_empty: bool, required: Sequence[NodeClass]
    ) -> None:
        """The job cannot do without the `required` nodes, so it may share those even if `only_empty`."""
        self.node_classes = node_classes  # the cheapest first
        self.bootable: list[NodeClass] = []
        self._for_this_round: list[FreeList] = []
        for node_class in node_classes:
            if node_class.off.initial:
                self.bootable.append(node_class)
            if node_class.off.initial or node_class.for_later_jobs.initial:
                self._for_this_round.append(node_class.for_this_round)
        self.in_service = _in_service(node_classes, only_empty, required)
        self.preferred = self.in_service + self._for_this_round
        self.last_resort = _last_resort(node_classes, only_empty)
        self.all_lists = self.preferred + self.last_resort

    def free_lists(self, with_last_resort: bool, is_only_job: bool) -> list[FreeList]:
        """Where to look, in order. `is_only_job` says that the round has just one job.

        Such a job takes a node that was booted for it before the room that earlier jobs left on a more expensive
        one. That is how an early boot (see `pack.search`) comes to be used, in this pass and in the next.
        """
        if is_only_job:
            for own in self._for_this_round:
                if own.free_amounts:
                    preferred = self._with_expensive_leftovers_last(own.node_class)
                    return preferred + self.last_resort if with_last_resort else preferred
        return self.all_lists if with_last_resort else self.preferred

    def _with_expensive_leftovers_last(self, own: NodeClass) -> list[FreeList]:
        first, last = [], []
        for free_list in self.preferred:
            node_class = free_list.node_class
            if free_list is node_class.partly_filled and node_class.cost_rank > own.cost_rank:
                last.append(free_list)
            else:
                first.append(free_list)
        return first + last


def _in_service(
    node_classes: list[NodeClass], only_empty: bool, required: Sequence[NodeClass]
) -> list[FreeList]:
    free_lists = []
    for _, equals in groupby(node_classes, attrgetter("cost_rank")):
        busy, partly_filled, empty = [], [], []
        for node_class in equals:
            may_share = not only_empty or node_class in required
            # A draining busy node moves to `busy` once it gets a job. A node that its job did not use moves to `empty`.
            if may_share and (node_class.busy.initial or node_class.draining_busy.initial):
                busy.append(node_class.busy)
            partly_filled.append(node_class.partly_filled)
            if node_class.empty.initial or node_class.for_later_jobs.initial:
                empty.append(node_class.empty)
        free_lists += busy + partly_filled + empty
    return free_lists


def _last_resort(node_classes: list[NodeClass], only_empty: bool) -> list[FreeList]:
    for_later_jobs: list[FreeList] = []
    draining_busy, draining_empty = [], []
    for node_class in node_classes:
        if node_class.for_later_jobs.initial:
            for_later_jobs.append(node_class.for_later_jobs)
        if node_class.draining_busy.initial and not only_empty:
            draining_busy.append(node_class.draining_busy)
        if node_class.draining_empty.initial:
            draining_empty.append(node_class.draining_empty)
    return for_later_jobs + draining_busy + draining_empty
