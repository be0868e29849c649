"""What OAR's jobs have used, for the ledger. A job runs only once: one that OAR resubmits gets a new id."""

import time
from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from nodeops.model import JobRun, JobRuns, RunningJob, SchedulerNode
from nodeops.model.money import MAX_BOOKED_NAME_CHARACTERS
from nodeops.schedulers.oar import sql_conditions
from nodeops.schedulers.oar.hosts import Host
from nodeops.schedulers.oar.started_jobs import OUT_OF_ORDER_SECONDS, StartedJob

# Short, since oarstat makes about ten queries for each job. `past_runs` fills any longer gap between two reads.
_REMEMBERED_SECONDS = 120
# Less than that, so that a job cannot change its state unseen. A change of its walltime shows this much later.
_CACHE_SECONDS = 60


class CurrentJobs:
    """The jobs that run or have lately ended. Most reads ask only for those whose state has lately changed."""

    def __init__(self) -> None:
        self._jobs: dict[str, StartedJob] = {}
        self._expires = 0.0

    def read(self, started_jobs: Callable[[str], list[StartedJob]], is_postgresql: bool) -> list[StartedJob]:
        """`started_jobs` gives those that an SQL condition chooses."""
        began, since = time.monotonic(), time.time() - _REMEMBERED_SECONDS
        if began < self._expires:
            changed = started_jobs(sql_conditions.changed_jobs(since, is_postgresql))
            self._jobs |= {job.id: job for job in changed}
        else:
            current = started_jobs(sql_conditions.current_jobs(since, is_postgresql))
            self._jobs = {job.id: job for job in current}
            self._expires = began + _CACHE_SECONDS
        return list(self._jobs.values())


def job_runs(jobs: Iterable[StartedJob], hosts: Mapping[str, Host]) -> JobRuns:
    return JobRuns(tuple(runs_of(jobs, hosts)), _REMEMBERED_SECONDS, OUT_OF_ORDER_SECONDS)


def runs_of(jobs: Iterable[StartedJob], hosts: Mapping[str, Host]) -> list[JobRun]:
    runs = []
    for job in sorted(jobs, key=lambda job: int(job.id)):
        if share := job.share(hosts):
            names = job.user, job.project, job.queue, job.name[:MAX_BOOKED_NAME_CHARACTERS]
            runs.append(JobRun(job.id, job.started_at, job.ended_at, job.nodes, share, *names))
    return runs


def with_job_times(
    nodes: Mapping[str, SchedulerNode], jobs: Iterable[StartedJob]
) -> dict[str, SchedulerNode]:
    """Adds when each job on a node started, and when it will have left it."""
    by_id = {job.id: job for job in jobs}

    def with_times(job: RunningJob) -> RunningJob:
        if started := by_id.get(job.id):
            return replace(job, started_at=started.started_at, ends_at=started.ended_at or started.ends_at)
        return job

    return {
        name: replace(node, jobs=tuple(map(with_times, node.jobs))) if node.jobs else node
        for name, node in nodes.items()
    }
