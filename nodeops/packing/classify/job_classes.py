"""Sorts the queue into classes of identical jobs, each matched once to the node classes that could run it."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from msgspec.structs import replace

from nodeops.model import Job, JobGroup, Queue
from nodeops.packing.classify.matching import Matcher
from nodeops.packing.classify.node_classes import NodeClass
from nodeops.packing.interface import JobOverrides


class JobClass:
    """Jobs that ask for the same thing, in rank order.

    The packer counts in units. A unit is what starts at one time: a job, or one task of an array. If a class has a
    job, an array of 3 and another job, the array is units 1 to 3, and `first_units` is [0, 1, 4, 5].
    """

    def __init__(self, group: JobGroup, jobs: Sequence[Job], matcher: Matcher, only_empty: bool) -> None:
        shapes = group.parts
        if len(shapes) > 1:
            # A magnetic reservation does not draw in a heterogeneous job.
            shapes = tuple(replace(shape, magnetic_reservations=()) for shape in shapes)
        self.parts = matcher.parts(shapes, only_empty)
        self.is_one_node = len(self.parts) == 1 and self.parts[0].demand.max_nodes == 1
        # An accounting limit is counted just like a licence: a job takes its share once it is placed.
        self.licences = [(name, count) for name, count in (*group.licences, *group.limits) if count > 0]
        self.accounting_limits = {name for name, _ in group.limits}

        self.jobs = jobs
        self.ids = [job.id for job in jobs]
        self.ranks = [job.rank for job in jobs]
        counts = [job.count for job in jobs]
        self.has_arrays = counts.count(1) < len(counts)
        self.first_units: Sequence[int] = (
            [0, *accumulate(counts)] if self.has_arrays else range(len(jobs) + 1)
        )
        self.units = self.first_units[-1]

    def job_index(self, unit: int) -> int:
        """Which of its jobs a unit belongs to."""
        return bisect_right(self.first_units, unit) - 1 if self.has_arrays else unit

    def fitting_classes(self) -> set[NodeClass]:
        """The node classes that any part of these jobs could use."""
        return {node_class for part in self.parts for node_class in part.fits}


def classify_jobs(
    queue: Queue, node_classes: list[NodeClass], overrides: JobOverrides
) -> tuple[list[JobClass], list[str]]:
    """The job classes, and the ids of the arrays that are in none because they may start no task now."""
    matcher = Matcher(node_classes)
    left_out, alone = set(overrides.left_out), set(overrides.alone)
    job_classes = []
    throttled: list[str] = []
    for group in queue.groups:
        jobs = _without(group.jobs, left_out)
        if at_throttle := [job.id for job in jobs if job.count < 1]:
            throttled += at_throttle
            jobs = [job for job in jobs if job.count >= 1]
        if alone and (alone_jobs := [job for job in jobs if job.id in alone]):
            job_classes.append(JobClass(group, alone_jobs, matcher, only_empty=True))
            jobs = _without(jobs, alone)
        if jobs:
            job_classes.append(JobClass(group, jobs, matcher, only_empty=False))
    return job_classes, throttled


def _without(jobs: Sequence[Job], ids: set[str]) -> Sequence[Job]:
    return [job for job in jobs if job.id not in ids] if ids else jobs
