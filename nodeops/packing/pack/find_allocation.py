"""Finds all the nodes of one multi-node or heterogeneous job. Nothing here takes a node or uses up headroom.

There are three ways to find the nodes of one part, from the quickest to the most general:

1. `_identical_shares`, for the usual job, which takes the same of a fixed number of nodes: just count them.
2. `NodeSelection.in_order`: take nodes as the scheduler would, until they hold all the tasks.
3. `NodeSelection.largest_first`: let large nodes make up for small ones.
"""

from collections.abc import Iterator
from itertools import islice, permutations

from msgspec import Struct
from msgspec.structs import replace

from nodeops.packing.classify.combinable_nodes import NodeSet
from nodeops.packing.classify.free_lists import FreeList
from nodeops.packing.classify.job_classes import JobClass
from nodeops.packing.classify.matching import JobPart, most_constrained_first
from nodeops.packing.headroom import Headroom
from nodeops.packing.pack.allocation import (
    Allocation,
    Bucket,
    Portion,
    boots_of,
    jobs_sharing,
    nodes_by_bucket,
)
from nodeops.packing.pack.node_selection import NodeSelection
from nodeops.packing.pack.what_to_boot import Choose, candidates_for_even_load, cheapest_node, largest_node

_MAX_ORDERS_OF_PARTS = 6

Taken = dict[Bucket, int]  # the nodes that the job's earlier parts have


class BootOptions(Struct):
    """What may be booted for a job, and how to choose."""

    headroom: Headroom
    choose: Choose
    expected: int  # identical jobs that could share the nodes, this one included
    is_thorough: bool  # compare several ways, rather than take the first that works


def find_without_boots(job_class: JobClass, is_only_job: bool) -> Allocation | None:
    """It uses draining nodes, or those of later jobs, only if the job cannot do without them."""
    parts = job_class.parts
    allocation = _parts_without_boots(parts, with_last_resort=False, is_only_job=is_only_job)
    if allocation is None and any(node_set.last_resort for part in parts for node_set in part.node_sets):
        return _parts_without_boots(parts, with_last_resort=True, is_only_job=is_only_job)
    return allocation


def find_with_boots(job_class: JobClass, options: BootOptions) -> Allocation | None:
    """With off nodes for whatever the others cannot hold."""
    if len(job_class.parts) == 1:
        return _part_with_boots(job_class.parts[0], {}, options)
    for parts in _orders_to_try(job_class.parts):
        # The best value for one part may leave too little of `max_price_per_hour` for the next.
        for choose in (options.choose, cheapest_node):
            trial = replace(options, headroom=options.headroom.copy(), choose=choose)
            allocation: Allocation = []
            for part in parts:
                found = _part_with_boots(part, nodes_by_bucket(allocation), trial)
                if found is None:
                    break
                allocation += found
                for node_class, count in boots_of(found).items():
                    trial.headroom.take(node_class.pool, count)
            else:
                return allocation
    return None


def _orders_to_try(parts: list[JobPart]) -> Iterator[tuple[JobPart, ...]]:
    return islice(permutations(most_constrained_first(parts)), _MAX_ORDERS_OF_PARTS)


def _parts_without_boots(
    parts: list[JobPart], with_last_resort: bool, is_only_job: bool
) -> Allocation | None:
    if len(parts) == 1:
        return _part_without_boots(parts[0], {}, with_last_resort, is_only_job)
    for order in _orders_to_try(parts):
        allocation: Allocation = []
        for part in order:
            found = _part_without_boots(part, nodes_by_bucket(allocation), with_last_resort, is_only_job)
            if found is None:
                break
            allocation += found
        else:
            return allocation
    return None


def _part_without_boots(
    part: JobPart, taken: Taken, with_last_resort: bool, is_only_job: bool
) -> Allocation | None:
    demand = part.demand
    for node_set in part.node_sets:
        free_lists = node_set.free_lists(with_last_resort, is_only_job)
        if demand.has_identical_shares:
            allocation, lacking = _identical_shares(part, free_lists, taken)
            if not lacking:
                return allocation
        elif found := NodeSelection(part, node_set, free_lists, taken).in_order():
            return found
        may_be_uneven = demand.even_load != demand.min_load
        if may_be_uneven and (found := NodeSelection(part, node_set, free_lists, taken).largest_first()):
            return found
    return None


def _identical_shares(part: JobPart, free_lists: list[FreeList], taken: Taken) -> tuple[Allocation, int]:
    """The first nodes that hold the even load, and how many more the job needs."""
    allocation: Allocation = []
    lacking, fits = part.demand.min_nodes, part.fits
    for free_list in free_lists:
        if not (free_list.free_amounts and (need := fits[free_list.node_class].even_need)):
            continue
        free = free_list.first_holding(need)
        while free:
            count = free_list.count(free)
            if taken:
                count -= taken.get((free_list, free), 0)
            if count >= lacking:
                allocation.append(Portion(free_list, free, lacking, need))
                return allocation, 0
            if count:
                allocation.append(Portion(free_list, free, count, need))
                lacking -= count
            free = free_list.next_holding(need, free)
    return allocation, lacking


def _part_with_boots(part: JobPart, taken: Taken, options: BootOptions) -> Allocation | None:
    """The cheapest of what the three ways find, in any of the part's node sets."""
    demand = part.demand
    may_be_uneven = demand.even_load != demand.min_load
    found = []
    for node_set in part.node_sets:
        allocation = _evenly_with_boots(part, node_set, taken, options)
        if allocation:
            found.append(allocation)
        try_uneven = may_be_uneven and (options.is_thorough or not allocation)
        if try_uneven and (uneven := _largest_first_with_boots(part, node_set, taken, options)):
            found.append(uneven)
    return _cheapest(found, options.expected)


def _evenly_with_boots(
    part: JobPart, node_set: NodeSet, taken: Taken, options: BootOptions
) -> Allocation | None:
    if part.demand.has_identical_shares:
        allocation, lacking = _identical_shares(part, node_set.all_lists, {})
        if not _has_off_nodes(node_set, lacking):
            return None  # as for most jobs of a full cluster
        is_one_class_enough = not options.is_thorough or len(node_set.bootable) == 1
        may_just_count = lacking and not taken and is_one_class_enough
        if may_just_count and (boots := _boots_of_one_class(part, node_set, lacking, options)):
            return [*allocation, boots]
    return _in_order_with_boots(part, node_set, taken, options)


def _has_off_nodes(node_set: NodeSet, count: int) -> bool:
    for node_class in node_set.bootable:
        if count > 0 and node_class.off.free_amounts:
            count -= node_class.off_count()
    return count <= 0


def _boots_of_one_class(part: JobPart, node_set: NodeSet, count: int, options: BootOptions) -> Portion | None:
    """None if the chosen class cannot boot that many."""
    candidates = candidates_for_even_load(part, node_set, options.expected, options.headroom, {})
    if not candidates:
        return None
    node_class = options.choose(candidates)
    need = part.fits[node_class].even_need
    if need and node_class.off_count() >= count and options.headroom.room(node_class.pool) >= count:
        return Portion(node_class.off, node_class.whole, count, need)
    return None


def _in_order_with_boots(
    part: JobPart, node_set: NodeSet, taken: Taken, options: BootOptions
) -> Allocation | None:
    """The nodes of best value may not fit within the limits.

    The cheapest ones may still fit under `max_price_per_hour`, and the largest ones under `max_nodes`.
    """
    for choose in (options.choose, cheapest_node, largest_node):
        selection = NodeSelection(part, node_set, node_set.all_lists, taken, options.headroom.copy())
        allocation = selection.in_order(choose, options.expected)
        if allocation or not selection.had_choice:
            return allocation
    return None


def _largest_first_with_boots(
    part: JobPart, node_set: NodeSet, taken: Taken, options: BootOptions
) -> Allocation | None:
    """Allow only the cheapest class to boot, then the two cheapest, and so on, until the job fits."""
    prices = sorted({node_class.price for node_class in node_set.bootable})
    for max_price in prices or [0]:
        selection = NodeSelection(part, node_set, node_set.all_lists, taken, options.headroom.copy())
        if allocation := selection.largest_first(max_price):
            return allocation
    return None


def _cheapest(allocations: list[Allocation], expected: int) -> Allocation | None:
    """By the price of the boots for each job that would share them, and then by their number."""
    if len(allocations) <= 1:
        return allocations[0] if allocations else None

    def cost_per_job(allocation: Allocation) -> tuple[float, float]:
        boots = boots_of(allocation)
        jobs = min(jobs_sharing(allocation), expected)
        price = sum(node_class.price * count for node_class, count in boots.items())
        return round(price / jobs, 9), sum(boots.values()) / jobs

    return min(allocations, key=cost_per_job)
