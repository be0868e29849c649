"""All the node classes, with each node in the free list for its state."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from nodeops.model import Queue
from nodeops.packing.classify.free_lists import FreeList
from nodeops.packing.classify.node_classes import NodeClass, classify_nodes
from nodeops.packing.headroom import Headroom
from nodeops.packing.interface import Offer, Tier

_TIERS = tuple(Tier)


class ClassifiedNode(Struct, eq=False):
    node_class: NodeClass
    offer: Offer


class Inventory:
    """The packer moves nodes between the free lists. `reset` must come first, and undoes all that."""

    def __init__(
        self, offers: Sequence[Offer], queue: Queue, headroom: Headroom, assumed_up: Mapping[str, str]
    ) -> None:
        """`assumed_up` has off or draining nodes to treat as in service, each with the job that it is booted for."""
        self.node_classes = classify_nodes(offers, queue, headroom)
        # By waiting job: the nodes that were booted for it, and are still empty.
        self.booted_for: dict[str, list[ClassifiedNode]] = {}
        self._queue = queue
        self._assumed_up = assumed_up
        self._waiting_jobs: set[str] | None = None
        for node_class in self.node_classes:
            self._fill_free_lists(node_class)

    def reset(self) -> None:
        for node_class in self.node_classes:
            node_class.reset()

    def _fill_free_lists(self, node_class: NodeClass) -> None:
        by_tier: list[list[Offer]] = [[] for _ in _TIERS]
        for offer in node_class.offers:
            by_tier[offer.tier].append(offer)
        on, booting, draining, off, unavailable = by_tier
        up = on + booting
        if self._assumed_up:
            up += [offer for offer in draining + off if offer.node.name in self._assumed_up]
            draining = self._not_assumed_up(draining)
            off = self._not_assumed_up(off)

        node_class.live_count = len(up) + len(draining)
        for offer in unavailable:
            node_class.unavailable_reasons.add(offer.why_not or "unavailable")
        if off and node_class.is_managed:
            node_class.off.initial[node_class.whole] = off
            node_class.empty_count += len(off)
        if up and (empty := _add_busy_nodes(node_class.busy, up)):
            self._add_empty_nodes(node_class, empty)
            node_class.empty_count += len(empty)
        if draining and (empty := _add_busy_nodes(node_class.draining_busy, draining)):
            node_class.draining_empty.initial[node_class.whole] = empty
            node_class.empty_count += len(empty)

    def _not_assumed_up(self, offers: list[Offer]) -> list[Offer]:
        return [offer for offer in offers if offer.node.name not in self._assumed_up]

    def _add_empty_nodes(self, node_class: NodeClass, offers: list[Offer]) -> None:
        for offer in offers:
            job = offer.booted_for
            if self._assumed_up and offer.tier is Tier.OFF:
                job = self._assumed_up[offer.node.name]
            free_list = node_class.empty
            if job and self._is_waiting(job):
                self.booted_for.setdefault(job, []).append(ClassifiedNode(node_class, offer))
                free_list = node_class.for_later_jobs
            free_list.initial.setdefault(node_class.whole, []).append(offer)

    def _is_waiting(self, job_id: str) -> bool:
        if self._waiting_jobs is None:
            self._waiting_jobs = {job.id for group in self._queue.groups for job in group.jobs}
        return job_id in self._waiting_jobs


def _add_busy_nodes(free_list: FreeList, offers: list[Offer]) -> list[Offer]:
    """Add the busy nodes that have room left, drop the full ones, and return the empty ones."""
    node_class = free_list.node_class
    capacity = node_class.capacity
    cpus = capacity.hardware.cpus
    empty = []
    for offer in offers:
        node = offer.node
        if node.allocated or node.jobs:
            node_class.runs_jobs = True
        elif not node.used_cpus:
            empty.append(offer)
            continue
        if node.used_cpus < cpus and not node.stuck_completing:
            free_list.initial.setdefault(capacity.free_on(node), []).append(offer)
    return empty
