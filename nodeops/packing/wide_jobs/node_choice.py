"""Chooses the nodes on which a wide job could start soonest, within the limits."""

from collections.abc import Mapping
from operator import attrgetter

from msgspec import Struct

from nodeops.packing.classify.job_classes import JobClass
from nodeops.packing.classify.matching import JobPart, most_constrained_first
from nodeops.packing.classify.node_classes import NodeClass
from nodeops.packing.headroom import Headroom
from nodeops.packing.resources.vectors import devices_first, is_all_placed, minus
from nodeops.packing.wide_jobs.empty_times import TimedNode

NodesByClass = Mapping[NodeClass, list[TimedNode]]


class Chosen(Struct):
    nodes: dict[str, TimedNode]  # by name
    headroom: Headroom  # what is left once they are up
    empty_in: float = 0  # seconds until they all are


def choose_nodes(job_class: JobClass, nodes: NodesByClass, headroom: Headroom) -> Chosen | None:
    """Nodes that would hold the job if they were empty. None if there are not enough."""
    so_far = Chosen({}, headroom)
    for part in most_constrained_first(job_class.parts):
        choices = (_choose_for_part(part, each.node_classes, nodes, so_far) for each in part.node_sets)
        soonest = min(filter(None, choices), key=attrgetter("empty_in"), default=None)
        if soonest is None:
            return None
        empty_in = max(so_far.empty_in, soonest.empty_in)
        so_far = Chosen(so_far.nodes | soonest.nodes, soonest.headroom, empty_in)
    return so_far


def _choose_for_part(
    part: JobPart, node_classes: list[NodeClass], nodes: NodesByClass, so_far: Chosen
) -> Chosen | None:
    def candidates_in(some_classes: list[NodeClass]) -> list[TimedNode]:
        return [node for each in some_classes for node in nodes[each] if node.name not in so_far.nodes]

    # Nodes that hold the even load will do in any order.
    large = [each for each in node_classes if part.fits[each].even_need or each in part.required]
    candidates = sorted(candidates_in(large), key=attrgetter("empty_in", "offer.tier"))
    if soonest := _first_that_hold(part, candidates, so_far.headroom):
        in_time = [node for node in candidates if node.empty_in <= soonest.empty_in]
        if len(in_time) == len(soonest.nodes):
            return soonest
        # More nodes than it needs fall free at that time. It takes those, and leaves some that are free now.
        in_time.sort(key=attrgetter("is_in_use"), reverse=True)
        return _first_that_hold(part, in_time, so_far.headroom) or soonest
    if part.demand.even_load == part.demand.min_load:
        return None

    # Failing that, the largest must make up for small ones.
    candidates += candidates_in([each for each in node_classes if each not in large])
    candidates.sort(key=lambda node: devices_first(part.max_load_on(node.node_class)), reverse=True)
    return _first_that_hold(part, candidates, so_far.headroom)


def _first_that_hold(part: JobPart, candidates: list[TimedNode], headroom: Headroom) -> Chosen | None:
    """The job's required nodes come first. It passes over off nodes for which there is no headroom."""
    if part.required:
        candidates = sorted(candidates, key=lambda node: node.node_class not in part.required)
    min_nodes, max_nodes, headroom = part.demand.min_nodes, part.demand.max_nodes, headroom.copy()
    nodes: dict[str, TimedNode] = {}
    counts = dict.fromkeys(part.fits, 0)
    for node in candidates:
        if node.needs_headroom:
            if not headroom.has_room(node.node_class.pool):
                continue
            headroom.take(node.node_class.pool)
        nodes[node.name] = node
        counts[node.node_class] += 1
        if len(nodes) >= min_nodes:
            if _would_hold(part, counts):
                return Chosen(nodes, headroom, max([each.empty_in for each in nodes.values()]))
            if len(nodes) == max_nodes:
                break
    return None


def _would_hold(part: JobPart, counts: dict[NodeClass, int]) -> bool:
    unplaced = part.demand.total_load
    for node_class, count in counts.items():
        if count:
            unplaced = minus(unplaced, part.max_load_on(node_class), count)
    return is_all_placed(unplaced) and all(counts.get(node_class) for node_class in part.required)
