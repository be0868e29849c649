"""Picks out of squeue's rows the jobs that have lately arrived, started or ended, for the forecast.

Slurm shows a job for `MinJobAge` after its end, so even one that came and went between two polls is here.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache

from msgspec.structs import replace

from nodeops.model import Queue, RecentJob, RecentJobs, Shape
from nodeops.model.jobs import job_number
from nodeops.schedulers.slurm import values
from nodeops.schedulers.slurm.cluster.config import Config, Partition
from nodeops.schedulers.slurm.jobs.shapes import parse_shapes
from nodeops.schedulers.slurm.jobs.squeue import ENDED_STATES, WAITING_STATES, JobRequest, JobTable, Placement

_RECENT_SECONDS = 300  # MinJobAge, unless a site has changed it
_MOST_JOBS = 5000  # the latest, of the pending jobs and again of the others


def recent_jobs(
    table: JobTable, queue: Queue, config: Config, partitions: Mapping[str, Partition], now: float
) -> tuple[RecentJobs, ...]:
    """`table` must have the ended jobs too. A job in a reservation has its nodes already, and is left out."""
    since = now - _RECENT_SECONDS
    by_shape: dict[Shape | None, list[RecentJob]] = defaultdict(list)
    for shape, job in (*_pending(table, queue, since), *_with_nodes(table, config, partitions, since)):
        if not (shape and shape.reservation):
            by_shape[shape].append(job)
    return tuple(RecentJobs(tuple(jobs), shape) for shape, jobs in by_shape.items())


def _pending(table: JobTable, queue: Queue, since: float) -> list[tuple[Shape, RecentJob]]:
    """Only those that more nodes would start. A job of several parts counts as its first."""
    arrived_at = {
        job_number(job): values.timestamp(eligible)
        for job, state, _, _, eligible, *_ in table.rows()
        if state == "PENDING" and values.timestamp(eligible) >= since
    }
    if not arrived_at:
        return []
    found = [
        (group.parts[0], RecentJob(job.id, time, count=job.count))
        for group in queue.groups
        for job in group.jobs
        if (time := arrived_at.get(job_number(job.id)))
    ]
    return heapq.nlargest(_MOST_JOBS, found, key=lambda each: each[1].arrived_at)


def _with_nodes(
    table: JobTable, config: Config, partitions: Mapping[str, Partition], since: float
) -> Iterable[tuple[Shape | None, RecentJob]]:
    found = []
    for job, state, placement, _, eligible, _, _, request in table.rows():
        if state in WAITING_STATES or placement.startswith(table.separator):
            continue  # It has no nodes.
        placed = Placement(*placement.split(table.separator))
        # While its nodes boot, its start time is that of the allocation. Until it ends, its end time is its limit.
        started_at = 0 if state == "CONFIGURING" else values.timestamp(placed.start)
        ended_at = values.timestamp(placed.end) if state in ENDED_STATES or state == "COMPLETING" else 0
        times = (values.timestamp(eligible), started_at, ended_at)
        if max(times) >= since:
            found.append((times, job, placed.hosts, request))

    @cache
    def parse(cell: str) -> tuple[Shape | None, bool]:
        """The job's shape, and whether it has a --nodelist."""
        request = JobRequest(*cell.split(table.separator)[: len(JobRequest._fields)])
        return _shape(request, config, partitions), bool(values.given(request.required))

    for times, job, hosts, request in heapq.nlargest(_MOST_JOBS, found, key=lambda each: max(each[0])):
        try:
            nodes = tuple(values.names(hosts))
            shape, has_nodelist = parse(request)
        except ValueError:
            continue  # The forecast can do without one job, and the rest of the read must not fail for it.
        if shape and has_nodelist:
            shape = replace(shape, required=nodes[:1])  # enough to tie it to that pool
        yield shape, RecentJob(job, *times, nodes)


def _shape(request: JobRequest, config: Config, partitions: Mapping[str, Partition]) -> Shape | None:
    """What a job that has nodes asked for, if it is of one kind of node."""
    named = [partitions[name] for name in values.words(request.partitions) if name in partitions]
    if not named:
        return None
    # Once it has nodes, squeue shows the CPUs that it got, and with --exclusive that is all of them.
    asked_for = values.number(request.tasks) * (values.number(request.cpus_per_task) or 1)
    cpus = min(asked_for, values.number(request.cpus)) or request.cpus
    shapes = parse_shapes(request._replace(cpus=str(cpus), required="", excluded=""), config, named)
    return shapes[0] if len(shapes) == 1 else None
