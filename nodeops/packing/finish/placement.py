"""Builds the answer, a `Placement`, from an attempt: which node serves which job, and why each job waits."""

from itertools import groupby

from nodeops.model import Wait
from nodeops.packing.classify.job_classes import JobClass
from nodeops.packing.classify.node_classes import NodeClass
from nodeops.packing.finish.assignments import Assignments, Availability, NodeStatus
from nodeops.packing.finish.impossible import why_impossible
from nodeops.packing.headroom import Headroom
from nodeops.packing.interface import Assignment, JobsAtLimit, Placement, Tier
from nodeops.packing.pack.attempt import Obstacle

_HAS_ROOM = "has room; waits for the scheduler to start it"
_THROTTLED = "its array may start no more tasks now"


def waits_for_boot(pool: str) -> str:
    return f"waits for nodes of {pool} to boot" if pool else "waits for nodes to boot"


def build_placement(assignments: Assignments, throttled: list[str], headroom: Headroom) -> Placement:
    """`throttled` are the arrays that may start no task now."""
    return _PlacementBuilder(assignments, headroom).build(throttled)


class _PlacementBuilder:
    def __init__(self, assignments: Assignments, headroom: Headroom) -> None:
        self._attempt = assignments.attempt
        self._headroom = headroom
        self._assignments = assignments
        self._placement = Placement(used=self._assignments.of_nodes)
        # Jobs by reason.
        self._waiting: dict[str, list[str]] = {}
        self._impossible: dict[str, list[str]] = {}

    def build(self, throttled: list[str]) -> Placement:
        if throttled:
            self._add_wait(throttled, _THROTTLED)
        if self._attempt.unplaced:
            self._explain_unplaced_jobs()
        self._explain_placed_jobs()
        placement = self._placement
        placement.waiting = [Wait(tuple(jobs), reason) for reason, jobs in self._waiting.items()]
        placement.impossible = [Wait(tuple(jobs), reason) for reason, jobs in self._impossible.items()]
        return placement

    def _add_wait(self, jobs: list[str], reason: str) -> None:
        self._waiting.setdefault(reason, []).extend(jobs)

    def _explain_unplaced_jobs(self) -> None:
        attempt = self._attempt
        short_of_headroom = []
        for job_class in attempt.job_classes:
            unplaced = attempt.unplaced.get(job_class)
            if unplaced is None:
                continue
            none_placed = unplaced.unit == 0
            if none_placed and (
                reason := why_impossible(job_class, attempt.inventory.node_classes, self._headroom)
            ):
                self._add_impossible(job_class, reason)
                continue
            self._add_unplaced(job_class, job_class.ids[unplaced.job_index :], unplaced.obstacle)
            if unplaced.obstacle.boots:
                short_of_headroom.append(job_class)
        for job_class in sorted(short_of_headroom, key=lambda each: attempt.unplaced[each].rank):
            self._add_jobs_at_limit(job_class)

    def _add_unplaced(self, job_class: JobClass, jobs: list[str], obstacle: Obstacle) -> None:
        self._add_wait(jobs, obstacle.reason)
        if obstacle.limited_pool:
            self._placement.limited.setdefault(obstacle.limited_pool, []).extend(jobs)
        elif all(part.fits for part in job_class.parts):
            self._placement.without_room.setdefault(obstacle.reason, []).extend(jobs)

    def _add_impossible(self, job_class: JobClass, reason: str) -> None:
        # A job that may get its other partitions back can still run, and must not be cancelled.
        if narrowed_by := max(part.demand.shape.narrowed_by for part in job_class.parts):
            self._add_wait(job_class.ids, f"{reason}; {narrowed_by}")
        else:
            self._impossible.setdefault(reason, []).extend(job_class.ids)

    def _add_jobs_at_limit(self, job_class: JobClass) -> None:
        placement, unplaced = self._placement, self._attempt.unplaced[job_class]
        job = job_class.ids[unplaced.job_index]
        placement.jobs_at_limit.append(JobsAtLimit(job, unplaced.obstacle.boots))
        for offer in unplaced.obstacle.would_use:
            if offer.node.name not in placement.used and offer.tier <= Tier.BOOTING:
                placement.for_jobs_at_limit.setdefault(offer.node.name, Assignment(job, together=True))

    def _explain_placed_jobs(self) -> None:
        by_availability: dict[Availability, list[str]] = {}
        for job_class, of_jobs in self._assignments.availability.items():
            ids, first = self._attempt.placed_jobs(job_class), 0
            for availability, neighbours in groupby(of_jobs[: len(ids)]):
                end = first + len(list(neighbours))
                by_availability.setdefault(availability, []).extend(ids[first:end])
                first = end

        for (status, booting_pool), jobs in by_availability.items():
            if status is NodeStatus.BOOTING:
                self._add_wait(jobs, waits_for_boot(booting_pool))
                self._placement.booting[booting_pool] = jobs
            elif status is NodeStatus.DRAINING:
                self._add_wait(jobs, "waits for draining nodes to return to service")
            else:
                self._add_wait(jobs, _HAS_ROOM)
                self._placement.has_room.update(dict.fromkeys(jobs, status is NodeStatus.EMPTY))


def mark_jobs_behind_wide_jobs(placement: Placement, node_classes: list[NodeClass]) -> None:
    """A job may have room and yet not start, because the scheduler keeps that room for a wide job ahead of it.

    The planner must not take such a job for stuck, so its nodes do not count as empty in `has_room`. It stays in
    `has_room`, so that it gets other nodes if it does not start. If it has empty nodes of the only class that can be
    booted, no others would do better, and it is taken out.
    """
    if not placement.wide_jobs:
        return
    has_other_classes = sum(node_class.is_managed for node_class in node_classes) > 1
    free_to_start = list(placement.has_room)
    for wide_job in placement.wide_jobs:
        behind = tuple(filter(wide_job.behind.__contains__, free_to_start))
        if not behind:
            continue
        for job in behind:
            if placement.has_room[job] and not has_other_classes:
                del placement.has_room[job]
            else:
                placement.has_room[job] = False

        free_to_start = [job for job in free_to_start if job not in wide_job.behind]
        placement.waiting = [wait for wait in placement.waiting if wait.reason != _HAS_ROOM]
        if free_to_start:
            placement.waiting.append(Wait(tuple(free_to_start), _HAS_ROOM))
        reason = f"has room, which the scheduler may be keeping for job {wide_job.job}"
        placement.waiting.append(Wait(behind, reason))
