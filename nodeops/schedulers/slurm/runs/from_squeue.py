"""The runs in squeue's rows. Slurm shows a job for `MinJobAge` after its end, so the shortest is there too."""

import logging
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from nodeops.model import NO_TIME_LIMIT, JobRun, JobRuns, Power, SchedulerNode
from nodeops.model.money import MAX_BOOKED_NAME_CHARACTERS
from nodeops.schedulers.slurm import values
from nodeops.schedulers.slurm.cluster.config import Config
from nodeops.schedulers.slurm.jobs.squeue import ENDED_STATES, JobRequest, JobTable, Placement
from nodeops.schedulers.slurm.limits.assoc_mgr import is_unknown_user
from nodeops.schedulers.slurm.runs.node_shares import NodeShares
from nodeops.schedulers.slurm.runs.shares import Allocation, gres_asked_for, parse_allocation

_LATE_SECONDS = 2  # Slurm's times are whole seconds
# Not CONFIGURING: Slurm sets such a job's start again once its nodes have booted.
_GOING_ON = frozenset({"RUNNING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING"})
_RUN_STATES = _GOING_ON | ENDED_STATES | {"COMPLETING", "STAGE_OUT"}
# How a job can end while it waits for its nodes to boot.
_MAY_NOT_HAVE_RUN = frozenset({"CANCELLED", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "DEADLINE", "COMPLETING"})
_log = logging.getLogger(__name__)


class _Request(NamedTuple):
    allocation: Allocation
    user: str
    account: str
    partition: str


def job_runs(table: JobTable, nodes: Mapping[str, SchedulerNode], config: Config) -> JobRuns:
    """`table` must have the ended jobs too."""
    separator, shares = table.separator, NodeShares(nodes, config)
    parse_request = cache(lambda cell: _parse_request(cell.split(separator)))
    runs, unreadable = [], []
    ids, states, placements, requests = (table.cells[at :: table.width] for at in (0, 1, 2, table.width - 1))
    for job, state, cell, request_cell in zip(ids, states, placements, requests, strict=True):
        if state not in _RUN_STATES:
            continue
        placement = Placement(*cell.split(separator))
        if not _shows_a_run(state, placement):
            continue
        try:
            allocation, user, account, partition = parse_request(request_cell)
            # While EpilogSlurmctld runs, a COMPLETING job has left all its nodes.
            names, share = shares.find(placement.hosts or placement.first_host, allocation)
            start, end = int(placement.start), 0 if state in _GOING_ON else int(placement.end)
        except ValueError as error:
            unreadable.append(f"job {job}: {error}")
            continue
        if state in _MAY_NOT_HAVE_RUN and any(_was_not_up(nodes.get(name), start) for name in names):
            continue
        name = placement.name[:MAX_BOOKED_NAME_CHARACTERS]
        runs.append(JobRun(job, start, end, names, share, user, account, partition, name))
    if unreadable:
        _log.warning("cannot tell what %d jobs have used; %s", len(unreadable), unreadable[0])
    return JobRuns(tuple(runs), config.min_job_age or NO_TIME_LIMIT, _LATE_SECONDS, _requeued_at(table))


def _shows_a_run(state: str, placement: Placement) -> bool:
    if state == "COMPLETING":
        # One that was requeued as its launch failed loses its times, if it is slow to leave a dead node.
        has_times = "N/A" not in (placement.start, placement.end)
        return has_times and not placement.shows_next_run and placement.first_host not in ("", "n/a")
    # A job that was cancelled while it was pending has a start and an end, but no nodes.
    return bool(placement.hosts)


def _was_not_up(node: SchedulerNode | None, at: int) -> bool:
    """A job that ended while it was CONFIGURING looks as if it had run. Only its nodes show that it cannot have."""
    if node is None or node.power is None:
        return False
    return node.power is Power.POWERING_UP or not 0 < values.timestamp(node.registration) <= at


def _parse_request(fields: list[str]) -> _Request:
    request = JobRequest(*fields[: len(JobRequest._fields)])
    return _Request(
        parse_allocation(request.totals, gres_asked_for(request)),
        user=request.uid if is_unknown_user(request.user) else request.user,
        account="" if request.account == "(null)" else request.account,
        partition=request.partitions,
    )


def _requeued_at(table: JobTable) -> dict[str, float]:
    cells = table.cells[2 :: table.width]
    # Most jobs have never been requeued, and this finds the others without parsing a whole cell.
    restarts = Placement._fields.index("restarts")
    requeued = {cell for cell in set(cells) if cell.split(table.separator, restarts + 1)[restarts] != "0"}
    found: dict[str, float] = {}
    for job, state, cell, *_ in table.rows() if requeued else ():
        # Later releases than 22.05 fold requeued tasks into one row, which has the time of only one of them.
        if cell in requeued and "[" not in job:
            placement = Placement(*cell.split(table.separator))
            # Until a requeued job has left its nodes, it keeps its old SubmitTime, and its StartTime is the present.
            is_leaving = state == "COMPLETING" and placement.shows_next_run
            found[job] = values.timestamp(placement.start if is_leaving else placement.submitted)
    return found
