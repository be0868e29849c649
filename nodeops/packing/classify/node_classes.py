"""Sorts the offers into classes of interchangeable nodes."""

from collections.abc import Iterable, Mapping, Sequence

from nodeops.model import Queue
from nodeops.packing.classify.free_lists import FreeList, NamedFreeList
from nodeops.packing.headroom import Headroom
from nodeops.packing.interface import Offer
from nodeops.packing.resources.capacity import capacity_of
from nodeops.packing.resources.vectors import CPUS, MEMORY

UNRESERVED = ""  # stands for "no reservation" among the names of reservations
_MAX_NETWORKS_TIMES_SHAPES = 25_000


class NodeClass:
    """Nodes that no waiting job can tell apart. They may be in any state, and each state has a free list."""

    def __init__(self, offers: list[Offer], headroom: Headroom, offer_order: int, by_network: bool) -> None:
        node, pool = offers[0].node, offers[0].pool
        pool_headroom = None if pool is None else headroom.pools.get(pool)
        self.offers = offers
        self.offer_order = offer_order  # its position in the caller's order of preference
        # If a job requires or excludes one of its nodes, it does so to all, so one name stands for them.
        self.first_name = node.name

        self.capacity = capacity_of(node.hardware)
        self.whole = self.capacity.whole  # the resources of an empty node
        self.size = (self.whole[CPUS], self.whole[MEMORY])
        self.pool = pool or ""
        self.is_managed = pool_headroom is not None
        self.price = pool_headroom.price if pool_headroom else 0.0
        # Jobs go to the lowest first, as Slurm sends them by weight.
        self.cost_rank = (node.weight, self.price)

        self.network = node.network if by_network else None
        self.reservations = node.reservations
        self.coming_reservations = frozenset(node.coming_reservations)
        # The reservations whose jobs may use it.
        self.open_to = tuple(dict(node.hardware.cpus_by_reservation)) or node.reservations or (UNRESERVED,)

        # `Inventory` fills in all the rest.
        self.live_count = 0  # how many are on, booting or draining
        self.runs_jobs = False  # any of those does
        self.empty_count = 0  # how many run nothing, and could be given a job
        self.unavailable_reasons: set[str] = set()

        # On or booting:
        self.busy = FreeList(self, is_busy=True)  # they run jobs, and have room for more
        self.partly_filled = FreeList(self)  # they run nothing, but the packer has put jobs on them
        self.empty = FreeList(self)
        self.for_this_round = FreeList(self)  # booted, earlier or now, for the jobs being placed
        self.for_later_jobs = NamedFreeList(self)  # booted for jobs that the packer has not reached
        # To use one of these cancels its shutdown:
        self.draining_busy = FreeList(self, is_busy=True)
        self.draining_empty = FreeList(self)
        # To use one of these boots it:
        self.off = FreeList(self)

    def reset(self) -> None:
        self.busy.reset()
        self.partly_filled.reset()
        self.empty.reset()
        self.for_this_round.reset()
        self.for_later_jobs.reset()
        self.draining_busy.reset()
        self.draining_empty.reset()
        self.off.reset()

    def has_given_out_nodes(self) -> bool:
        """Whether the packer has put a job on one of its nodes that run nothing now."""
        left = 0
        for each in (self.empty, self.for_this_round, self.for_later_jobs, self.draining_empty, self.off):
            if each.free_amounts:
                left += each.count(self.whole)
        return left < self.empty_count

    def off_count(self) -> int:
        """How many of its nodes are left to boot, whatever the limits."""
        return self.off.count(self.whole)


def count_nodes(node_classes: Iterable[NodeClass]) -> int:
    """In any state."""
    return sum([len(node_class.offers) for node_class in node_classes])


def by_pool(counts: Mapping[NodeClass, int], times: int = 1) -> dict[str, int]:
    pools: dict[str, int] = {}
    for node_class, count in counts.items():
        pools[node_class.pool] = pools.get(node_class.pool, 0) + count * times
    return pools


def classify_nodes(offers: Sequence[Offer], queue: Queue, headroom: Headroom) -> list[NodeClass]:
    """The cheapest class comes first."""
    tags = _tags_of_named_nodes(queue)
    by_network = _can_tell_networks_apart(offers, queue)
    groups: dict[object, list[Offer]] = {}
    last_key = None
    for offer in offers:
        node = offer.node
        # The fields of `SchedulerNode.kind`, spelled out since a call for each node would be slower.
        key = (
            offer.pool,
            node.hardware,
            node.weight,
            node.reservations,
            node.coming_reservations,
            node.network if by_network else None,
            tags.get(node.name) if tags else None,
        )
        if key != last_key:  # Neighbours are mostly alike, so this saves most look-ups.
            last_key, group = key, groups.setdefault(key, [])
        group.append(offer)

    node_classes = [
        NodeClass(group, headroom, order, by_network) for order, group in enumerate(groups.values())
    ]
    if len(node_classes) > 1:
        node_classes.sort(key=_cheapest_first)
    return node_classes


def _cheapest_first(node_class: NodeClass) -> tuple[object, ...]:
    """Names break a tie. The order of the offers must not, since it may change as nodes boot."""
    lowest_name = min([offer.node.name for offer in node_class.offers])
    return (node_class.cost_rank, node_class.size, lowest_name)


def _can_tell_networks_apart(offers: Sequence[Offer], queue: Queue) -> bool:
    """Each network splits the classes, and each shape is matched to each class. Past a bound, that is too slow."""
    if len(offers) * len(queue.groups) <= _MAX_NETWORKS_TIMES_SHAPES:
        return True  # even if each node had a network of its own
    networks = {offer.node.network for offer in offers}
    return len(networks) * len(queue.groups) <= _MAX_NETWORKS_TIMES_SHAPES


def _tags_of_named_nodes(queue: Queue) -> Mapping[str, object]:
    """What sets apart the nodes that jobs name.

    A node in a `--nodelist` is a class of its own. Nodes that are in the same `--exclude` lists can share one.
    """
    shapes = [shape for group in queue.groups for shape in group.parts if shape.required or shape.excluded]
    if not shapes:
        return {}
    # A budget gives thousands of shapes the very same long list, and to hash it for each would be slow.
    exclude_lists = dict.fromkeys({id(shape.excluded): shape.excluded for shape in shapes}.values())
    in_lists: dict[str, int] = {}  # a bit for each list
    for number, names in enumerate(exclude_lists):
        bit = 1 << number
        for name in names:
            in_lists[name] = in_lists.get(name, 0) | bit
    return {**in_lists, **{name: name for shape in shapes for name in shape.required}}
