"""The nodes that one multi-node job would get, described by their buckets and not yet by their names."""

from msgspec import Struct

from nodeops.packing.classify.free_lists import FreeList
from nodeops.packing.classify.node_classes import NodeClass
from nodeops.packing.resources.vectors import Resources, times_it_fits


class Portion(Struct, gc=False):
    """`count` nodes of one bucket, of each of which the job takes `need`."""

    free_list: FreeList
    free: Resources
    count: int
    need: Resources


Allocation = list[Portion]
Bucket = tuple[FreeList, Resources]


def nodes_by_bucket(allocation: Allocation) -> dict[Bucket, int]:
    counts: dict[Bucket, int] = {}
    for portion in allocation:
        bucket = (portion.free_list, portion.free)
        counts[bucket] = counts.get(bucket, 0) + portion.count
    return counts


def boots_of(allocation: Allocation) -> dict[NodeClass, int]:
    boots: dict[NodeClass, int] = {}
    for portion in allocation:
        node_class = portion.free_list.node_class
        if portion.free_list is node_class.off:
            boots[node_class] = boots.get(node_class, 0) + portion.count
    return boots


def jobs_sharing(allocation: Allocation) -> int:
    """How many identical jobs the very same nodes hold."""
    return min([times_it_fits(portion.free, portion.need) for portion in allocation])


def times_available(allocation: Allocation) -> int:
    """How many such allocations the buckets have nodes for."""
    if len(allocation) == 1:
        portion = allocation[0]
        return portion.free_list.count(portion.free) // portion.count
    first = allocation[0]
    if first.free_list.count(first.free) == first.count:
        return 1  # as it usually is, since the job went on to a second bucket
    counts = nodes_by_bucket(allocation)
    return min([free_list.count(free) // count for (free_list, free), count in counts.items()])
