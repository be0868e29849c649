"""The jobs that hold each node, and when they will have left it."""

import math
from collections.abc import Iterable
from functools import cache, lru_cache

from nodeops.errors import SchedulerError
from nodeops.model import RunningJob
from nodeops.schedulers.slurm import values
from nodeops.schedulers.slurm.jobs.squeue import WAITING_STATES, Placement

_time_limit = lru_cache(maxsize=4096)(values.job_time_limit)


def jobs_by_node(rows: Iterable[tuple[str, ...]], separator: str, now: float) -> dict[str, list[RunningJob]]:
    by_node: dict[str, list[RunningJob]] = {}
    parse_hosts = cache(values.names)
    for row in rows:
        if row[1] in WAITING_STATES or row[2].startswith(separator):
            continue  # It has no nodes.
        job_id, state, cell = row[:3]
        try:
            placement = Placement(*cell.split(separator))
            job = RunningJob(
                job_id,
                placement.name,
                placement.user,
                # srun and salloc show Requeue=1, yet only a batch job can be requeued.
                "0" not in (placement.requeue, placement.batch),
                int(placement.restarts),
                values.timestamp(placement.start),
                _ends_at(state, placement, now),
                state == "CONFIGURING",
                state == "COMPLETING",
            )
            for node in parse_hosts(placement.hosts):
                by_node.setdefault(node, []).append(job)
        except ValueError as error:
            raise SchedulerError(f"cannot tell which nodes job {job_id} holds: {error}") from None
    return by_node


def _ends_at(state: str, placement: Placement, now: float) -> int:
    if state in ("COMPLETING", "STAGE_OUT"):
        return values.timestamp(placement.start if placement.shows_next_run else placement.end)
    limit = _time_limit(placement.time_limit)
    if not limit:
        return 0  # Its EndTime may be a year ahead.
    # Slurm moves the EndTime of these only once they go on. Whole minutes keep one read equal to the next.
    if state == "CONFIGURING":
        return _next_minute(now) + limit
    if state == "SUSPENDED":
        return _next_minute(now) + max(limit - values.seconds(placement.time_used), 0)
    return values.timestamp(placement.end)


def _next_minute(now: float) -> int:
    return math.ceil(now / 60) * 60
