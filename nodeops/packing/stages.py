"""`place_jobs`, which runs the stages in order. The package's docstring has an overview and an example."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from nodeops.model import Job, Queue
from nodeops.packing.classify.inventory import Inventory
from nodeops.packing.classify.job_classes import classify_jobs
from nodeops.packing.finish.allocations import allocations_of, candidates_of
from nodeops.packing.finish.assignments import Assignments
from nodeops.packing.finish.placement import build_placement, mark_jobs_behind_wide_jobs
from nodeops.packing.finish.scheduler_order import extra_nodes_for_scheduler_order
from nodeops.packing.headroom import Headroom
from nodeops.packing.interface import JobOverrides, Offer, Placement, Tier, WideJobRules
from nodeops.packing.pack.search import MAX_WORK, best_attempt, work_of
from nodeops.packing.wide_jobs import result
from nodeops.packing.wide_jobs.hold_back import might_be_delayed, with_turns_kept
from nodeops.packing.wide_jobs.turns import find_turns

_MAX_REPEATS = 8
_DEFAULT_RULES = WideJobRules()


def place_jobs(
    queue: Queue,
    offers: Sequence[Offer],
    headroom: Headroom,
    overrides: JobOverrides,
    wide_job_rules: WideJobRules | None = _DEFAULT_RULES,
) -> Placement:
    """Place the queue on the offers, using no more OFF nodes than the headroom allows. No argument is changed.

    For a stable answer, offer each node that was booted with its `Assignment.job` as `booted_for`, on or not.
    Without `wide_job_rules`, later jobs may overtake a wide one.
    """
    if not queue.groups:
        return Placement()
    placement = _run_stages(queue, offers, headroom, overrides, wide_job_rules)

    # A job has had room for a while and has not started, because the scheduler keeps those nodes for a wide job ahead
    # of it. Other nodes may start it, so try again without those. That must not make it impossible.
    to_avoid = {
        job: wide_job.nodes
        for wide_job in placement.wide_jobs
        for job in overrides.alone
        if job in wide_job.behind and job in placement.has_room
    }
    if to_avoid:
        other = _run_stages(_with_exclusions(queue, to_avoid), offers, headroom, overrides, wide_job_rules)
        helps = any(assignment.job in to_avoid for assignment in other.used.values())
        if helps and other.impossible == placement.impossible:
            return other
    return placement


def _run_stages(
    queue: Queue,
    offers: Sequence[Offer],
    headroom: Headroom,
    overrides: JobOverrides,
    wide_job_rules: WideJobRules | None,
) -> Placement:
    assignments, throttled = _pack_until_stable(queue, offers, headroom, overrides)
    unhindered, used = assignments.attempt, assignments.nodes.values()

    turns = find_turns(unhindered, used, headroom, wide_job_rules) if wide_job_rules else []
    if wide_job_rules and any(might_be_delayed(turn, unhindered) for turn in turns):
        queue, offers = with_turns_kept(queue, offers, turns, wide_job_rules)
        assignments, throttled = _pack_until_stable(queue, offers, headroom, overrides)

    attempt, placement = assignments.attempt, build_placement(assignments, throttled, headroom)
    placement.used |= extra_nodes_for_scheduler_order(assignments, headroom)

    if overrides.list_allocations:
        placement.allocations = allocations_of(attempt, placement.used)
        placement.candidates = candidates_of(attempt)
    if wide_job_rules:
        placement.wide_jobs = [result.waiting_for_busy_nodes(turn, attempt, placement.used) for turn in turns]
        placement.wide_jobs += result.waiting_for_boots(attempt, placement, wide_job_rules.given_up)
        mark_jobs_behind_wide_jobs(placement, unhindered.inventory.node_classes)
        if attempt is not unhindered:
            result.explain_held_back_jobs(placement, turns, unhindered, attempt)
    return placement


def _pack_until_stable(
    queue: Queue, offers: Sequence[Offer], headroom: Headroom, overrides: JobOverrides
) -> tuple[Assignments, list[str]]:
    """Classify and pack. Returns the result, and the arrays that may start no task now. Once is usually enough.

    But a draining node is used only as a last resort. If this pass cancels its shutdown, the next pass finds it in
    service, may give it to an earlier job, and may then not want a node that this pass booted. The same can follow
    if a job takes a later job's node. In those cases, work out the next pass now, until the answer stays the same.
    """
    licences = queue.free_licences | queue.left_under_limits
    assumed_up: dict[str, str] = {}
    left, work = headroom, 0
    for _ in range(_MAX_REPEATS):
        inventory = Inventory(offers, queue, headroom, assumed_up)
        job_classes, throttled = classify_jobs(queue, inventory.node_classes, overrides)
        attempt = best_attempt(job_classes, inventory, left, licences)
        assignments = Assignments(attempt)

        undrained = {node.offer.node.name: "" for node in assignments.nodes_in(Tier.DRAINING)}
        if not (assumed_up or undrained or attempt.took_later_jobs_node):
            break
        booted = {node.offer.node.name: node.job.id for node in assignments.nodes_in(Tier.OFF)}
        work += work_of(attempt)
        if booted | undrained == assumed_up or work > MAX_WORK:
            break
        if undrained.keys() <= assumed_up.keys():
            assumed_up, left = booted | undrained, assignments.left_of(headroom)
        else:
            # With more nodes back in service, the boots may not be needed, so they are chosen afresh.
            assumed_up, left = undrained, headroom
    return assignments, throttled


def _with_exclusions(queue: Queue, to_avoid: Mapping[str, list[str]]) -> Queue:
    """The queue in which some jobs exclude further nodes."""
    groups = []
    for group in queue.groups:
        by_nodes: dict[tuple[str, ...], list[Job]] = {}
        for job in group.jobs:
            by_nodes.setdefault(tuple(to_avoid.get(job.id, ())), []).append(job)
        for nodes, jobs in by_nodes.items():
            parts = tuple(replace(part, excluded=(*part.excluded, *nodes)) for part in group.parts)
            groups.append(replace(group, parts=parts, jobs=tuple(jobs)))
    return replace(queue, groups=tuple(groups))
