"""Checks the chosen nodes against the way that Slurm hands them out, and finds those that would still be lacking.

The packing boots each node with a job in mind, but Slurm does not know that. It gives each job in order the nodes of
lowest weight, and fills the first of them before it uses the next.

Say that job 1 has 8 tasks, and job 2 needs two small nodes of 4 CPUs. The packing boots a large node for job 1 and two
small ones for job 2. But small nodes weigh less, so Slurm gives them to job 1, and job 2 would have to wait for a
second round of boots. This module sees that coming, and adds two more small nodes now.
"""

from collections.abc import Container
from typing import NamedTuple

from msgspec import Struct

from nodeops.packing.classify.combinable_nodes import NodeSet
from nodeops.packing.classify.inventory import ClassifiedNode
from nodeops.packing.classify.job_classes import JobClass
from nodeops.packing.classify.matching import JobPart
from nodeops.packing.classify.node_classes import NodeClass
from nodeops.packing.finish.assignments import Assignments
from nodeops.packing.headroom import Headroom
from nodeops.packing.interface import Assignment, Tier
from nodeops.packing.pack.attempt import Attempt
from nodeops.packing.resources.vectors import CPUS, Load, Resources, holds, is_all_placed, minus

# The check takes each job and each node one by one. In a larger queue, the next pass makes up for what is lacking.
_MAX_JOBS = 30
_MAX_NODES = 200
_MAX_NODE_CLASSES = 30
_MAX_EXTRA_NODES_OF_A_CLASS = 16
_MAX_TRIES = 5

_Free = dict[ClassifiedNode, Resources]  # what is free on each node, in the order that Slurm takes them
_Needs = dict[ClassifiedNode, Resources]  # what one job takes of each of its nodes


class _PlacedJob(Struct):
    rank: int
    id: str
    job_class: JobClass
    task: int  # as in Assignment


class _UsableNode(Struct):
    node: ClassifiedNode
    max_load: Load


class _Outcome(NamedTuple):
    """Of handing out the nodes as Slurm would, up to the first job that finds no room."""

    first_jobs: dict[ClassifiedNode, Assignment]
    free: _Free
    without_room: JobClass | None


def extra_nodes_for_scheduler_order(assignments: Assignments, headroom: Headroom) -> dict[str, Assignment]:
    """The nodes that are needed beyond the assigned ones. `headroom` is as it was before those."""
    attempt, used = assignments.attempt, assignments.nodes
    jobs = _jobs_to_check(attempt)
    if not jobs:
        return {}
    fitting = set().union(*(job_class.fitting_classes() for job_class in {job.job_class for job in jobs}))
    if len(fitting) > _MAX_NODE_CLASSES:
        return {}
    up, off = _nodes_up_and_off([each for each in attempt.inventory.node_classes if each in fitting], used)
    # If nothing has to boot, Slurm starts the first job at once, and the next pass sees what it took.
    if len(up) > _MAX_NODES or all(node.offer.tier is Tier.ON for node in up):
        return {}
    first_jobs = _add_nodes_until_all_start(jobs, up, off, assignments.left_of(headroom))
    return _not_yet_used(first_jobs, jobs, used)


def _not_yet_used(
    first_jobs: dict[ClassifiedNode, Assignment], jobs: list[_PlacedJob], used: Container[str]
) -> dict[str, Assignment]:
    """The nodes to boot now, and those that an earlier pass booted in this way, which must not be dropped."""
    waiting = {job.id for job in jobs}
    extra = {}
    for node, assignment in first_jobs.items():
        offer = node.offer
        if offer.node.name not in used and (offer.tier is Tier.OFF or offer.booted_for in waiting):
            extra[offer.node.name] = assignment
    return extra


def _jobs_to_check(attempt: Attempt) -> list[_PlacedJob]:
    """In rank order, with each task of an array. Empty if there is nothing to check, or too much."""
    units = {job_class: attempt.units_placed(job_class) for job_class in attempt.job_classes}
    if not 1 < sum(units.values()) <= _MAX_JOBS or _order_cannot_matter(attempt):
        return []
    jobs = []
    for job_class, count in units.items():
        for unit in range(count):
            index, task = job_class.job_index(unit), unit if job_class.has_arrays else 0
            jobs.append(_PlacedJob(job_class.ranks[index], job_class.ids[index], job_class, task))
    return sorted(jobs, key=lambda job: job.rank)


def _order_cannot_matter(attempt: Attempt) -> bool:
    """The nodes are all alike, and each job takes the same of a fixed number of them."""
    return len(attempt.inventory.node_classes) == 1 and all(
        part.demand.is_uniform and part.demand.min_nodes == part.demand.shape.max_nodes
        for job_class in attempt.job_classes
        for part in job_class.parts
    )


def _nodes_up_and_off(
    node_classes: list[NodeClass], used: Container[str]
) -> tuple[list[ClassifiedNode], list[ClassifiedNode]]:
    """The nodes with room that will be up, and some that could be booted, the cheapest first."""
    booting_tier, off_tier = Tier.BOOTING, Tier.OFF
    up, off = [], []
    for node_class in node_classes:
        off_left = _MAX_EXTRA_NODES_OF_A_CLASS if node_class.is_managed else 0
        for offer in node_class.offers:
            if offer.tier <= booting_tier or offer.node.name in used:
                if offer.node.used_cpus < node_class.whole[CPUS] and not offer.node.stuck_completing:
                    up.append(ClassifiedNode(node_class, offer))
            elif offer.tier is off_tier and off_left:
                off.append(ClassifiedNode(node_class, offer))
                off_left -= 1
    return up, off


def _add_nodes_until_all_start(
    jobs: list[_PlacedJob], up: list[ClassifiedNode], off: list[ClassifiedNode], headroom: Headroom
) -> dict[ClassifiedNode, Assignment]:
    """The first job on each node. Empty if a few more nodes are not enough, or the limits do not allow them."""
    boots: dict[str, int] = {}
    for _ in range(_MAX_TRIES):
        outcome = _hand_out(jobs, up)
        if outcome.without_room is None:
            return outcome.first_jobs
        with_off_nodes = outcome.free | {node: node.node_class.whole for node in off}
        needs = _allocate(outcome.without_room, with_off_nodes, fewest_nodes=True) or {}
        extra = [node for node in needs if node not in outcome.free]
        for node in extra:
            boots[node.node_class.pool] = boots.get(node.node_class.pool, 0) + 1
        if not extra or headroom.first_shortage(boots):
            break
        # An earlier job may take these too, so all the jobs are handed their nodes again.
        up = up + extra
        off = [node for node in off if node not in extra]
    return {}


def _hand_out(jobs: list[_PlacedJob], nodes: list[ClassifiedNode]) -> _Outcome:
    free = {
        node: node.node_class.capacity.free_on(node.offer.node) for node in sorted(nodes, key=_slurm_order)
    }
    first_jobs: dict[ClassifiedNode, Assignment] = {}
    for job in jobs:
        needs = _allocate(job.job_class, free)
        if needs is None:
            return _Outcome(first_jobs, free, without_room=job.job_class)
        for node, need in needs.items():
            free[node] = minus(free[node], need, 1)
            if node not in first_jobs:
                first_jobs[node] = (
                    Assignment(job.id, True, job.task) if len(needs) > 1 else Assignment(job.id)
                )
    return _Outcome(first_jobs, free, without_room=None)


def _slurm_order(node: ClassifiedNode) -> tuple[object, ...]:
    return (node.node_class.cost_rank, not node.offer.node.busy, node.offer.node.name)


def _allocate(job_class: JobClass, free: _Free, fewest_nodes: bool = False) -> _Needs | None:
    """With `fewest_nodes`, `-N 2-4` takes two nodes even if four are free."""
    needs: _Needs = {}
    for part in job_class.parts:
        for node_set in part.node_sets_as_asked:
            usable = _usable_nodes(part, node_set, free, taken=needs)
            if chosen := _choose_nodes(part, usable, fewest_nodes):
                needs |= _fill_nodes(part, chosen)
                break
        else:
            return None
    return needs


def _usable_nodes(part: JobPart, node_set: NodeSet, free: _Free, taken: _Needs) -> list[_UsableNode]:
    usable = []
    for node, resources in free.items():
        if node.node_class in node_set.node_classes and node not in taken:
            fit = part.fits[node.node_class]
            if holds(resources, fit.min_need):
                usable.append(_UsableNode(node, fit.max_load(resources)))
    # Only for these jobs does one node set span several partitions or reservations.
    if part.demand.max_nodes == 1 or part.demand.shape.may_leave_reservation:
        usable.sort(key=lambda each: _preference(part, each.node.node_class))
    return usable


def _preference(part: JobPart, node_class: NodeClass) -> tuple[list[bool], bool]:
    """Slurm tries a job's partitions in order, and reserved nodes that it may use before the others."""
    partitions = node_class.capacity.hardware.partitions
    return [name not in partitions for name in part.demand.shape.partitions], not node_class.reservations


def _choose_nodes(part: JobPart, usable: list[_UsableNode], fewest_nodes: bool) -> list[_UsableNode]:
    """The first nodes that hold the job. If it may not have that many, Slurm leaves out the smallest and retries."""
    demand = part.demand
    wanted = demand.min_nodes
    if demand.shape.wants_most_nodes and not fewest_nodes:
        wanted = max(demand.shape.max_nodes, wanted)
    required: list[_UsableNode] = []
    others: list[_UsableNode] = []
    for each in usable:
        (required if each.node.node_class in part.required else others).append(each)
    if len(required) < len(part.required):
        return []
    for smallest in sorted({each.max_load for each in others}) or [demand.min_load]:
        large_enough = [each for each in others if each.max_load >= smallest]
        if chosen := _first_that_hold(part, required + large_enough, wanted):
            return chosen
    return []


def _first_that_hold(part: JobPart, usable: list[_UsableNode], wanted: int) -> list[_UsableNode]:
    demand = part.demand
    chosen: list[_UsableNode] = []
    unplaced = demand.total_load
    for each in usable:
        if len(chosen) >= wanted and (is_all_placed(unplaced) or len(chosen) >= demand.max_nodes):
            break
        chosen.append(each)
        unplaced = minus(unplaced, each.max_load, 1)
    return chosen if len(chosen) >= demand.min_nodes and is_all_placed(unplaced) else []


def _fill_nodes(part: JobPart, chosen: list[_UsableNode]) -> _Needs:
    """Each node gets all that it holds, as long as that leaves the `min_load` for each of the rest."""
    min_load, unplaced = part.demand.min_load, part.demand.total_load
    needs = {}
    for number, each in enumerate(chosen, start=1):
        spare = minus(unplaced, min_load, len(chosen) - number)
        at_most = map(min, each.max_load, spare)
        load = tuple(map(max, at_most, min_load))
        unplaced = minus(unplaced, load, 1)
        fit = part.fits[each.node.node_class]
        needs[each.node] = fit.need(load) or fit.min_need
    return needs
