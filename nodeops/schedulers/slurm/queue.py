"""Sorts the pending jobs into those that more nodes would start, and the rest."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from msgspec import Struct

from nodeops.model import Job, JobGroup, Queue, Shape, Wait
from nodeops.schedulers.slurm import obstacles, values
from nodeops.schedulers.slurm.demand import Demand, Surroundings, heed_reason, judge_request
from nodeops.schedulers.slurm.jobs import Request, Table

# Slurm's reasons for a job that lacks nodes. "None" and "Priority" say only that its turn has not come.
_LACKS_NODES = (
    "Resources",
    "NodeDown",
    "ReqNodeNotAvail",
    "Nodes required for job are",
    "No available nodes in topology",
)


class _Pending(Struct, gc=False):
    """A pending job, a part of a heterogeneous one, or some tasks of an array."""

    id: str
    priority: int
    demand: Demand
    reason: str
    owner: str
    count: int = 1  # how many of it could run now
    pending: int = 1


def build_queue(
    table: Table, around: Surroundings, now: float, unlimited: Callable[[Sequence[str]], set[str]]
) -> Queue:
    sorter = _Sorter(table.joint, around, now)
    sorter.add(table.rows())
    entries = sorted(sorter.entries, key=_start_order)
    demands = {entry.demand for entry in entries}
    spread = {demand: demand.spread() for demand in demands if demand.may_spread and not demand.misfit}
    spreading = unlimited([entry.id for entry in entries if entry.demand in spread])

    groups: dict[tuple[tuple[Shape, ...], tuple[tuple[str, int], ...]], list[Job]] = {}
    jobs_of = {d: groups.setdefault((d.parts, d.licences), []) for d in (*demands, *spread.values())}
    for rank, entry in enumerate(entries):
        demand = spread.get(entry.demand, entry.demand) if entry.id in spreading else entry.demand
        lacks_nodes = entry.reason.startswith(_LACKS_NODES)
        jobs_of[demand].append(Job(entry.id, rank, entry.count, entry.pending, entry.owner, lacks_nodes))
    found = [JobGroup(parts, tuple(jobs), licences) for (parts, licences), jobs in groups.items() if jobs]
    return Queue(
        groups=tuple(sorted(found, key=lambda group: group.jobs[0].rank)),
        blocked=tuple(Wait(tuple(dict.fromkeys(jobs)), why) for why, jobs in sorted(sorter.blocked.items())),
        free_licences=dict(around.free_licences()) if any(group.licences for group in found) else {},
    )


def _start_order(job: _Pending) -> tuple[int, int, int]:
    return -job.demand.tier, -job.priority, int(job.id.partition("_")[0])


def count_tasks(indexes: str) -> tuple[int, int]:
    """How many tasks `[1-9:2,12%3]` names, and its throttle or 0."""
    spans, _, throttle = indexes.strip("[]").partition("%")
    count = 0
    for span in spans.split(","):
        bounds, _, step = span.partition(":")
        low, _, high = bounds.partition("-")
        count += len(range(int(low), int(high or low) + 1, int(step or 1)))
    return count, int(throttle or 0)


class _Sorter:
    def __init__(self, joint: str, around: Surroundings, now: float) -> None:
        self.entries: list[_Pending] = []
        self.blocked: dict[str, list[str]] = {}
        self._joint, self._around, self._now = joint, around, now
        self._demand = cache(self._judge)
        self._request = cache(self._parse)
        self._joined = cache(_join)
        self._owner = cache(self._name_owner)

    def add(self, rows: Iterable[tuple[str, ...]]) -> None:
        arrays: dict[str, list[_Pending]] = {}
        heterogeneous: dict[str, list[_Pending]] = {}
        running: Counter[str] = Counter()
        for job, state, placement, priority, eligible, reason, dependency, request in rows:
            if state != "PENDING":
                running[job.partition("_")[0]] += state != "COMPLETING"
                continue
            try:
                demand = self._with_own_checks(request, reason, priority, eligible, dependency)
                _, user, _ = placement.split(self._joint, 2)
                row = _Pending(job, int(priority), demand, reason, self._owner(user, request))
                if job.isdecimal():
                    self._enter(row)
                elif "_" in job:
                    arrays.setdefault(job.partition("_")[0], []).append(row)
                else:
                    heterogeneous.setdefault(job.partition("+")[0], []).append(row)
            except ValueError as error:
                self._block(job, _unreadable(error))
        for job, parts in (*arrays.items(), *heterogeneous.items()):
            try:
                if not job.isdecimal():
                    raise ValueError(f"{job[:40]!r} is not a job id")
                if job in arrays:
                    self._add_array(job, parts, running[job])
                else:
                    self._add_heterogeneous(job, parts)
            except ValueError as error:
                self._block(job, _unreadable(error))

    def _with_own_checks(self, request: str, reason: str, priority: str, eligible: str, needs: str) -> Demand:
        # These two reasons outlast their causes, and we can see the causes for ourselves.
        outdated = reason == "JobArrayTaskLimit" or (reason == "BeginTime" and eligible.isdecimal())
        demand = self._demand(request, "None" if outdated else reason)
        if demand.obstacle or demand.misfit:
            return demand
        if priority == "0":
            return _HELD
        if values.given(needs):
            return _DEPENDENT
        if eligible.isdecimal() and int(eligible) > self._now + 1:
            return _BEGINS_LATER
        return demand

    def _add_array(self, base: str, rows: list[_Pending], running: int) -> None:
        # A task that was requeued or changed has a row of its own, which does not show the throttle.
        rows.sort(key=lambda row: "[" not in row.id)
        counts = [count_tasks(row.id.partition("_")[2]) for row in rows]
        throttle = counts[0][1]
        kinds: dict[Demand, _Pending] = {}
        for row, (count, _) in zip(rows, counts, strict=True):
            if row.reason == "JobArrayTaskLimit" and not throttle and not row.demand.obstacle:
                row.demand = _THROTTLED
            if row.demand.obstacle and "[" not in row.id and len(rows) > 1:
                self._block(row.id, row.demand.obstacle)
            elif kind := kinds.get(row.demand):
                kind.priority = max(kind.priority, row.priority)
                kind.pending += count
                if row.reason.startswith(_LACKS_NODES):
                    kind.reason = row.reason
            else:
                row.id = row.id if kinds else base
                row.pending = count
                kinds[row.demand] = row
        room = throttle - running
        for kind in kinds.values():
            kind.count = min(kind.pending, room) if throttle else kind.pending
            if not kind.demand.obstacle:
                room -= max(kind.count, 0)
                if kind.count <= 0:
                    kind.demand = _THROTTLED
            self._enter(kind)

    def _add_heterogeneous(self, leader: str, parts: list[_Pending]) -> None:
        parts.sort(key=lambda part: int(part.id.partition("+")[2]))
        demand = self._joined(*(part.demand for part in parts))
        reason = next((part.reason for part in parts if part.reason.startswith(_LACKS_NODES)), "None")
        self._enter(_Pending(leader, parts[0].priority, demand, reason, parts[0].owner))

    def _enter(self, job: _Pending) -> None:
        if job.demand.obstacle:
            self._block(job.id, job.demand.obstacle)
        else:
            self.entries.append(job)

    def _block(self, job: str, why: str) -> None:
        self.blocked.setdefault(why, []).append(job)

    def _name_owner(self, user: str, text: str) -> str:
        request, _ = self._request(text)
        return sys.intern("/".join((user, values.given(request.account), values.given(request.qos))))

    def _judge(self, text: str, reason: str) -> Demand:
        request, demand = self._request(text)
        return heed_reason(demand, request, reason, self._around)

    def _parse(self, text: str) -> tuple[Request, Demand]:
        try:
            fields = text.split(self._joint)
            if len(fields) != len(Request._fields):
                raise ValueError("some of its fields are missing")
            request = Request._make(fields)
            return request, judge_request(request, self._around)
        except ValueError as error:
            return Request(), Demand(obstacle=_unreadable(error))


_HELD = Demand(obstacle=obstacles.HELD)
_DEPENDENT = Demand(obstacle=obstacles.DEPENDENT)
_BEGINS_LATER = Demand(obstacle=obstacles.BEGINS_LATER)
_THROTTLED = Demand(obstacle=obstacles.THROTTLED)


def _join(*components: Demand) -> Demand:
    """A heterogeneous job starts whole or not at all."""
    licences: Counter[str] = Counter()
    for component in components:
        if component.obstacle:
            return component
        licences.update(dict(component.licences))
    parts = tuple(shape for component in components for shape in component.parts)
    return Demand(parts, tuple(sorted(licences.items())), components[0].tier)


def _unreadable(error: ValueError) -> str:
    return f"nodeops cannot understand its request: {error}"
