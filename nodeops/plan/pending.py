"""Finds jobs in the scheduler's view. Each index is built on first use, since most passes need none."""

import hashlib
from functools import cached_property, lru_cache

from msgspec import json
from msgspec.structs import replace

from nodeops.model import Job, JobGroup, SchedulerView, Shape


def like_key(group: JobGroup, job: Job) -> str:
    """The same for like jobs: those of one user, account and QOS that ask for the same resources."""
    return f"{_digest(group.parts)} {job.owner}"


@lru_cache(maxsize=4096)
def _digest(parts: tuple[Shape, ...]) -> str:
    # The reservations that a job would overlap change as time passes, while the job stays the same.
    lasting = [replace(shape, overlaps=()) for shape in parts]
    return hashlib.sha256(json.encode(lasting)).hexdigest()[:16]


def name_jobs(jobs: list[str] | tuple[str, ...]) -> str:
    """Such as "job 7 and 2 more"."""
    return f"job {jobs[0]}" + (f" and {len(jobs) - 1} more" if len(jobs) > 1 else "")


class PendingJobs:
    def __init__(self, view: SchedulerView) -> None:
        self._view = view

    @cached_property
    def by_id(self) -> dict[str, Job]:
        """The jobs that more nodes could start."""
        return {job.id: job for group in self._view.queue.groups for job in group.jobs}

    @cached_property
    def group_of(self) -> dict[str, JobGroup]:
        return {job.id: group for group in self._view.queue.groups for job in group.jobs}

    def key_of(self, job: str) -> str:
        return like_key(self.group_of[job], self.by_id[job])

    def like(self, job: str) -> list[Job]:
        """A job and those like it, in rank order."""
        owner = self.by_id[job].owner
        return [each for each in self.group_of[job].jobs if each.owner == owner]
