"""Lists the wide jobs that later ones could overtake, with the nodes to keep for each."""

from collections.abc import Iterator, Mapping, Set

from nodeops.model import Job
from nodeops.packing.classify.job_classes import JobClass
from nodeops.packing.classify.node_classes import NodeClass
from nodeops.packing.interface import Assignment, Offer, Placement, Tier, WideJob
from nodeops.packing.pack.attempt import Attempt, Step
from nodeops.packing.wide_jobs.turns import Turn, scheduler_keeps_turns


def waiting_for_busy_nodes(turn: Turn, attempt: Attempt, used: Mapping[str, Assignment]) -> WideJob:
    """`attempt` is the last one, in which no later job delays the turn."""
    behind = _jobs_placed_behind(attempt.steps, turn.job.rank, {node.name for node in turn.usable})
    in_time = [job.time_limit for job in behind.values() if job.time_limit < turn.starts_in]
    for_earlier_jobs = {name for name in turn.nodes if name in used and used[name].job not in behind}
    # An earlier job gets the next of these that falls free, or preempts the job on it.
    if wanted := _names_in(_fitting_earlier_one_node_jobs(attempt, turn.job.rank)):
        for_earlier_jobs.update(
            name for name in turn.nodes.keys() & wanted if turn.nodes[name].offer.node.busy
        )
    nodes_up = [node.offer.tier for node in turn.usable].count(Tier.ON)
    return WideJob(
        job=turn.job.id,
        pending=turn.job.pending,
        nodes=[name for name in turn.nodes if name not in for_earlier_jobs],
        behind=dict.fromkeys(behind),
        starts_in=turn.starts_in,
        longest_backfill=max(in_time, default=0),
        fits_nodes_up=nodes_up >= len(turn.nodes),
        limits_at={job.ends_at for node in turn.nodes.values() for job in node.offer.node.jobs},
    )


def _fitting_earlier_one_node_jobs(attempt: Attempt, rank: int) -> set[NodeClass]:
    """The node classes that fit the one-node jobs before a rank that found no node."""
    return {
        node_class
        for job_class, unplaced in attempt.unplaced.items()
        if job_class.is_one_node and unplaced.rank < rank and unplaced.obstacle.lacks_nodes
        for node_class in job_class.fitting_classes()
    }


def waiting_for_boots(attempt: Attempt, placement: Placement, given_up: Set[str]) -> list[WideJob]:
    """The first in each part of the cluster."""
    found = []
    claimed: set[NodeClass] = set()
    with_room = _steps_with_any_of(attempt, placement.has_room.keys())
    for job_class, job, offers in _allocations_with_boots(attempt):
        node_classes = job_class.fitting_classes()
        if node_classes <= claimed or job.id in given_up or scheduler_keeps_turns(node_classes):
            continue
        claimed |= node_classes
        names = [offer.node.name for offer in offers]
        behind = _jobs_placed_behind(with_room, job.rank, _names_in(node_classes)) if with_room else {}
        found.append(
            WideJob(
                job=job.id,
                pending=job.pending,
                nodes=[name for name in names if placement.used[name].job == job.id],
                behind=dict.fromkeys(filter(placement.has_room.__contains__, behind)),
                has_rivals=_later_job_fits(attempt, job.rank, node_classes, len(offers)),
            )
        )
    return found


def explain_held_back_jobs(
    placement: Placement, turns: list[Turn], unhindered: Attempt, attempt: Attempt
) -> None:
    """Those that the first attempt placed and the last did not."""
    placed = {job for job_class in attempt.job_classes for job in attempt.placed_jobs(job_class)}
    for turn in reversed(turns):
        behind = _jobs_placed_behind(unhindered.steps, turn.job.rank, turn.closed)
        reason = f"it would delay wide job {turn.job.id}, which is ahead of it; a shorter time limit may let it start"
        placement.explain([job for job in behind if job not in placed], reason)


def _allocations_with_boots(attempt: Attempt) -> Iterator[tuple[JobClass, Job, list[Offer]]]:
    """The first wide job of each class that has all its nodes, though some are not yet in service."""
    on, seen = Tier.ON, set()
    for step in attempt.steps:
        job_class = step.job_class
        if job_class.is_one_node or job_class in seen:
            continue
        for job, offers in step.nodes_by_allocation():
            if len(offers) > 1 and any(offer.tier is not on for offer in offers):
                seen.add(job_class)
                yield job_class, job, offers
                break


def _names_in(node_classes: set[NodeClass]) -> set[str]:
    return {offer.node.name for node_class in node_classes for offer in node_class.offers}


def _steps_with_any_of(attempt: Attempt, jobs: Set[str]) -> list[Step]:
    return (
        [step for step in attempt.steps if not jobs.isdisjoint(step.job_class.ids[step.job_range])]
        if jobs
        else []
    )


def _jobs_placed_behind(steps: list[Step], rank: int, nodes: Set[str]) -> dict[str, Job]:
    """The later jobs that would run on any of these nodes, by id."""
    behind = {}
    for step in steps:
        jobs = step.jobs
        if jobs[-1].rank > rank and any(offers[0].node.name in nodes for offers in step.nodes):
            behind.update({job.id: job for job in jobs if job.rank > rank})
    return behind


def _later_job_fits(attempt: Attempt, rank: int, node_classes: set[NodeClass], nodes: int) -> bool:
    """Whether a job after a rank could run on so many nodes of these classes."""
    return any(
        part.demand.min_nodes <= nodes and not node_classes.isdisjoint(part.fits)
        for job_class in attempt.job_classes
        if job_class.ranks[-1] > rank
        for part in job_class.parts
    )
