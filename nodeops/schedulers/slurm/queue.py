"""Sorts the pending jobs into those that more nodes would start, and the rest."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from nodeops.model import Job, JobGroup, Queue, Shape, Wait
from nodeops.schedulers.slurm import obstacles, values
from nodeops.schedulers.slurm.demand import Demand, Surroundings, heed_reason, judge_request
from nodeops.schedulers.slurm.jobs import Request, Table

# Minus its tier, minus its priority, its number, and then: id, demand, how many could run, how many pend.
_Entry = tuple[int, int, int, str, Demand, int, int]
_Task = tuple[str, int, Demand, str]  # what follows the `_` or `+` in its id, priority, demand, reason


def build_queue(
    table: Table, around: Surroundings, now: float, unlimited: Callable[[Sequence[str]], set[str]]
) -> Queue:
    sorter = _Sorter(table.joint, around, now)
    sorter.add(table.rows())
    entries = sorted(sorter.entries, key=lambda entry: entry[:3])
    demands = {entry[4] for entry in entries}
    spread = {demand: demand.spread() for demand in demands if demand.may_spread and not demand.misfit}
    spreading = unlimited([entry[3] for entry in entries if entry[4] in spread])

    groups: dict[tuple[tuple[Shape, ...], tuple[tuple[str, int], ...]], list[Job]] = {}
    jobs_of = {d: groups.setdefault((d.parts, d.licences), []) for d in (*demands, *spread.values())}
    for rank, (_, _, _, job, demand, count, pending) in enumerate(entries):
        jobs_of[spread.get(demand, demand) if job in spreading else demand].append(
            Job(job, rank, count, pending)
        )
    found = [JobGroup(parts, tuple(jobs), licences) for (parts, licences), jobs in groups.items() if jobs]
    return Queue(
        groups=tuple(sorted(found, key=lambda group: group.jobs[0].rank)),
        blocked=tuple(Wait(tuple(dict.fromkeys(jobs)), why) for why, jobs in sorted(sorter.blocked.items())),
        free_licences=dict(around.free_licences()) if any(group.licences for group in found) else {},
    )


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
        self.entries: list[_Entry] = []
        self.blocked: dict[str, list[str]] = {}
        self._joint, self._around, self._now = joint, around, now
        self._demand = cache(self._judge)
        self._request = cache(self._parse)
        self._joined = cache(_join)

    def add(self, rows: Iterable[tuple[str, ...]]) -> None:
        arrays: dict[str, list[_Task]] = {}
        heterogeneous: dict[str, list[_Task]] = {}
        running: Counter[str] = Counter()
        for job, state, _, priority, eligible, reason, dependency, request in rows:
            if state != "PENDING":
                running[job.partition("_")[0]] += state != "COMPLETING"
                continue
            try:
                demand = self._with_own_checks(request, reason, priority, eligible, dependency)
                if job.isdecimal():
                    self._enter(job, int(priority), demand)
                elif "_" in job:
                    base, _, indexes = job.partition("_")
                    arrays.setdefault(base, []).append((indexes, int(priority), demand, reason))
                else:
                    leader, _, offset = job.partition("+")
                    heterogeneous.setdefault(leader, []).append((offset, int(priority), demand, reason))
            except ValueError as error:
                self._block(job, _unreadable(error))
        for job, tasks in (*arrays.items(), *heterogeneous.items()):
            try:
                if job in arrays:
                    self._add_array(job, tasks, running[job])
                else:
                    tasks.sort(key=lambda task: int(task[0]))
                    self._enter(job, tasks[0][1], self._joined(*(task[2] for task in tasks)))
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

    def _add_array(self, base: str, tasks: list[_Task], running: int) -> None:
        # A task that was requeued or changed has a row of its own, which does not show the throttle.
        tasks.sort(key=lambda task: not task[0].startswith("["))
        counts = [count_tasks(task[0]) for task in tasks]
        throttle = counts[0][1]
        kinds: dict[Demand, tuple[str, int, int]] = {}
        for (indexes, priority, demand, reason), (count, _) in zip(tasks, counts, strict=True):
            if reason == "JobArrayTaskLimit" and not throttle and not demand.obstacle:
                demand = _THROTTLED
            if demand.obstacle and not indexes.startswith("[") and len(tasks) > 1:
                self._block(f"{base}_{indexes}", demand.obstacle)
                continue
            job, best, pending = kinds.get(demand, (f"{base}_{indexes}" if kinds else base, 0, 0))
            kinds[demand] = (job, max(best, priority), pending + count)
        room = throttle - running
        for demand, (job, priority, pending) in kinds.items():
            count = min(pending, room) if throttle else pending
            self._enter(job, priority, demand if count > 0 or demand.obstacle else _THROTTLED, count, pending)
            room -= 0 if demand.obstacle else max(count, 0)

    def _enter(self, job: str, priority: int, demand: Demand, count: int = 1, pending: int = 1) -> None:
        if demand.obstacle:
            self._block(job, demand.obstacle)
        else:
            self.entries.append(
                (-demand.tier, -priority, int(job.partition("_")[0]), job, demand, count, pending)
            )

    def _block(self, job: str, why: str) -> None:
        self.blocked.setdefault(why, []).append(job)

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
