"""Picks out of the scheduler's recent jobs what has happened since the last pass."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from msgspec.structs import replace

from nodeops.model import CountedJobs, LaterJobs, RecentJob, RecentJobs, Shape
from nodeops.model.jobs import job_number

# A time that is further ahead of our clock than this is from before a clock was set back.
_CLOCK_SKEW_SECONDS = 60
# For how long after its begin time a job is remembered, so that its end is ignored too.
_FORESEEN_SECONDS = 3600


class Change(IntEnum):
    """In the order in which those of one second are counted."""

    ARRIVED = 0
    STARTED = 1
    ENDED = 2


class JobEvent(NamedTuple):
    time: float
    change: Change
    job: RecentJob
    shape: Shape | None

    @property
    def name(self) -> str:
        """An array arrives as one row, and has a row for each task once they start. Those do not arrive again."""
        job = job_number(self.job.id) if self.change is Change.ARRIVED else self.job.id
        return f"{self.change.name.lower()} {job}"


def new_events(
    recent: Sequence[RecentJobs], counted: CountedJobs, now: float
) -> tuple[list[JobEvent], CountedJobs]:
    """In the order of their times, and how far the count has then come."""
    latest = now + _CLOCK_SKEW_SECONDS
    if counted.until > latest:
        counted = CountedJobs(now, foreseen=counted.foreseen)
    since, events = counted.until or 1, []  # A time of 0 means "not yet".
    for group in recent:
        for job in group.jobs:
            if since <= job.arrived_at <= latest:
                events.append(JobEvent(job.arrived_at, Change.ARRIVED, job, group.shape))
            if since <= job.started_at <= latest:
                events.append(JobEvent(job.started_at, Change.STARTED, job, group.shape))
            if since <= job.ended_at <= latest:
                events.append(JobEvent(job.ended_at, Change.ENDED, job, group.shape))
    # The latest events are remembered by name, since the next read may show others that are no later.
    by_name_seconds = max((group.out_of_order_seconds for group in recent), default=0)
    known = set(counted.since_then)
    new = [event for event in events if event.time > since + by_name_seconds or event.name not in known]
    if not new:
        return [], counted

    new.sort(key=lambda event: (event.time, event.change))
    until = max(new[-1].time - by_name_seconds, since)
    names = {event.name for event in events if event.time >= until}
    names |= known if until == since else set()
    return new, replace(counted, until=until, since_then=tuple(sorted(names)))


def without_foreseen_jobs(
    events: list[JobEvent], counted: CountedJobs, later: Sequence[LaterJobs]
) -> tuple[list[JobEvent], CountedJobs]:
    """An hourly scrontab job has its node booted in time. To keep one ready between its runs would be pure waste."""
    foreseen = {job: at for job, at in counted.foreseen.items() if counted.until < at + _FORESEEN_SECONDS}
    foreseen |= {job_number(job.id): each.begin_at for each in later for job in each.group.jobs}
    if foreseen:
        events = [
            each
            for each in events
            if each.change is Change.STARTED or job_number(each.job.id) not in foreseen
        ]
    return events, replace(counted, foreseen=foreseen)
