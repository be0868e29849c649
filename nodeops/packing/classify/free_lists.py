"""Nodes of one class, indexed by the resources that they have free."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from nodeops.packing.interface import Offer
from nodeops.packing.resources.vectors import CPUS, MEMORY, Resources, holds

if TYPE_CHECKING:
    from nodeops.packing.classify.node_classes import NodeClass

_BUCKETS_AT_A_TIME = 40


class FreeList:
    """Nodes in buckets, one bucket for each amount of free resources.

    Three busy nodes might be {(2, 4000): [n1], (6, 1000): [n2, n3]}. To place a job, the packer finds the smallest
    bucket that holds it, takes a node out, and puts the node in the bucket for what is then left. A bucket is a
    stack: its last node is the first to be taken.
    """

    __slots__ = ("_buckets", "_last_answer", "_last_need", "free_amounts", "initial", "is_busy", "node_class")

    def __init__(self, node_class: "NodeClass", is_busy: bool = False) -> None:
        self.node_class = node_class
        self.is_busy = is_busy  # its nodes run jobs now
        self.initial: dict[Resources, list[Offer]] = {}  # what `reset` restores, with the best node first
        self.free_amounts: list[Resources] = []  # the keys of the buckets, sorted; empty if it has no nodes
        self._buckets: dict[Resources, list[Offer]] = {}
        # For `first_holding`: no bucket before `_last_answer` holds `_last_need`. With None, none at all does.
        self._last_need: Resources = ()
        self._last_answer: Resources | None = None

    def reset(self) -> None:
        self._last_need = ()
        if self.initial or self.free_amounts:
            self._buckets = {free: nodes[::-1] for free, nodes in self.initial.items()}
            self.free_amounts = sorted(self.initial)

    def count(self, free: Resources) -> int:
        return len(self._buckets.get(free, ()))

    def peek(self, free: Resources, count: int) -> list[Offer]:
        """The nodes that `take` would return."""
        return self._buckets[free][-count:]

    def take(self, free: Resources, count: int) -> list[Offer]:
        """Remove up to `count` nodes of a bucket. The best comes last."""
        bucket = self._buckets[free]
        if count >= len(bucket):
            del self._buckets[free]
            del self.free_amounts[bisect_left(self.free_amounts, free)]
            return bucket
        nodes = bucket[-count:]
        del bucket[-count:]
        return nodes

    def take_all(self, free: Resources) -> list[Offer]:
        count = self.count(free)
        return self.take(free, count) if count else []

    def put(self, free: Resources, nodes: list[Offer]) -> None:
        bucket = self._buckets.get(free)
        if bucket is not None:
            bucket += nodes
            return
        self._buckets[free] = nodes[:]
        insort(self.free_amounts, free)
        comes_earlier = self._last_answer is None or free < self._last_answer
        if comes_earlier and self._last_need and holds(free, self._last_need):
            self._last_answer = free

    def smallest_holding(self, need: Resources, start: Resources) -> Resources | None:
        """The first bucket, from `start` on, that holds a need.

        It looks at a few buckets at a time. They are sorted by one resource after another. So if the need is (4, 8000)
        and the last of those few was (6, 1000), it goes on from (6, 8000).
        """
        amounts, cpus, memory = self.free_amounts, need[CPUS], need[MEMORY]
        position = bisect_left(amounts, start)
        while position < len(amounts):
            for free in amounts[position : position + _BUCKETS_AT_A_TIME]:
                if free[MEMORY] >= memory and free[CPUS] >= cpus and holds(free, need):
                    return free
            position += _BUCKETS_AT_A_TIME
            if position < len(amounts):
                position = bisect_left(amounts, (*free[:MEMORY], memory), position)
        return None

    def first_holding(self, need: Resources) -> Resources | None:
        """The first bucket that holds a need. Identical jobs ask in a row, so it goes on from its last answer."""
        if need != self._last_need:
            self._last_need = need
            self._last_answer = self.smallest_holding(need, need)
        elif self._last_answer is not None and self._last_answer not in self._buckets:
            self._last_answer = self.smallest_holding(need, self._last_answer)
        return self._last_answer

    def next_holding(self, need: Resources, after: Resources) -> Resources | None:
        return self.smallest_holding(need, (*after, 0))  # A longer tuple sorts just after its prefix.

    def all_holding(self, need: Resources) -> Iterator[Resources]:
        """Each bucket that holds a need, the smallest first."""
        free = self.smallest_holding(need, need)
        while free is not None:
            yield free
            free = self.next_holding(need, free)


class NamedFreeList(FreeList):
    """A free list from which a given node can be removed. Its nodes are all empty, so it has only one bucket."""

    __slots__ = ("_by_name",)

    def reset(self) -> None:
        self._by_name: dict[str, Offer] = {}
        for nodes in self.initial.values():
            for offer in reversed(nodes):
                self._by_name[offer.node.name] = offer
        self.free_amounts = list(self.initial)

    def count(self, free: Resources) -> int:
        return len(self._by_name)

    def peek(self, free: Resources, count: int) -> list[Offer]:
        return list(islice(reversed(self._by_name.values()), count))

    def take(self, free: Resources, count: int) -> list[Offer]:
        nodes = []
        for _ in range(min(count, len(self._by_name))):
            _, offer = self._by_name.popitem()
            nodes.append(offer)
        if not self._by_name:
            self.free_amounts = []
        return nodes[::-1]

    def put(self, free: Resources, nodes: list[Offer]) -> None:
        self._by_name.update((offer.node.name, offer) for offer in nodes)
        self.free_amounts = [free]

    def first_holding(self, need: Resources) -> Resources | None:
        return self.smallest_holding(need, need)

    def remove(self, offer: Offer) -> bool:
        """False if the node has been taken already."""
        was_there = self._by_name.pop(offer.node.name, None) is not None
        if not self._by_name:
            self.free_amounts = []
        return was_there
