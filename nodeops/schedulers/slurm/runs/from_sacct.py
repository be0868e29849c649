"""The runs of a time that is past, from slurmdbd's records."""

import logging
import math
from collections.abc import Iterable, Mapping
from functools import cache

from nodeops.model import JobRun, JobRuns, SchedulerNode
from nodeops.model.money import MAX_BOOKED_NAME_CHARACTERS
from nodeops.schedulers.slurm.cluster.config import Config
from nodeops.schedulers.slurm.commands import Commands
from nodeops.schedulers.slurm.runs.node_shares import NodeShares
from nodeops.schedulers.slurm.runs.sacct import Record, read_records
from nodeops.schedulers.slurm.runs.shares import parse_allocation

_RESIZED = "RESIZING"  # the state of the record that a resize closes
_SECONDS_AT_ONCE = 24 * 3600  # so that sacct answers in time, however long nodeops was stopped
_log = logging.getLogger(__name__)


def past_runs(
    commands: Commands,
    config: Config,
    nodes: Mapping[str, SchedulerNode],
    in_squeue: JobRuns,
    start: float,
    end: float,
) -> list[JobRun]:
    """Where squeue still shows a run, that counts: it knows the GPUs, and slurmdbd may be behind."""
    first, last = math.floor(start), math.ceil(end)
    records = []
    for since in range(first, last + 1, _SECONDS_AT_ONCE):
        records += read_records(commands, since, min(since + _SECONDS_AT_ONCE, last))
    records += _records_before_resizes(commands, records, first)
    runs = {(run.id, run.started_at): run for run in _ended_runs(_join_resizes(records), nodes, config)}
    for run in in_squeue.runs:
        key = run.id, run.started_at
        # A COMPLETING job shows only some of its nodes.
        if key not in runs or len(run.nodes) >= len(runs[key].nodes):
            runs[key] = run
    return [run for run in runs.values() if run.started_at <= end and (run.ended_at or math.inf) >= start]


def _records_before_resizes(commands: Commands, records: list[Record], first: int) -> list[Record]:
    """A resize begins a new record, submitted at that moment. The one with the true start may end before `first`."""
    found: list[Record] = []
    while earlier := [
        each.submitted_at for each in records if first > each.submitted_at >= each.started_at > 0
    ]:
        records = read_records(commands, min(earlier), first, state=_RESIZED)
        found += records
        first = min(earlier)
    return found


def _join_resizes(records: Iterable[Record]) -> list[Record]:
    """squeue shows a resized job as one run, with its first start and its last nodes. So must we."""
    joined: list[Record] = []
    for record in sorted(set(records), key=lambda each: (each.id, each.submitted_at, each.state != _RESIZED)):
        if joined and joined[-1].id == record.id and joined[-1].state == _RESIZED:
            joined[-1] = record._replace(started_at=joined[-1].started_at)
        else:
            joined.append(record)
    return joined


def _ended_runs(
    records: Iterable[Record], nodes: Mapping[str, SchedulerNode], config: Config
) -> list[JobRun]:
    """A record with no end is left out. If squeue does not show it, it is a runaway job, which would pay for ever."""
    shares, parse_once = NodeShares(nodes, config), cache(parse_allocation)
    runs, unreadable = [], []
    for record in records:
        if not (record.started_at and record.ended_at and record.tres and record.hosts):
            continue
        try:
            names, share = shares.find(record.hosts, parse_once(record.tres))
        except ValueError as error:
            unreadable.append(f"job {record.id}: {error}")
            continue
        runs.append(
            JobRun(
                record.id,
                record.started_at,
                record.ended_at,
                names,
                share,
                record.user,
                record.account,
                record.partition,
                record.name[:MAX_BOOKED_NAME_CHARACTERS],
            )
        )
    if unreadable:
        _log.warning("cannot tell from sacct what %d jobs have used; %s", len(unreadable), unreadable[0])
    return runs
