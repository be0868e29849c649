"""The queue as lines of like jobs, each matched once to the kinds of node that could run it."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from nodeops.model import Hardware, Job, JobGroup, Queue, Shape
from nodeops.plan.cover import Exceptions
from nodeops.plan.packing.fleet import Fleet, Kind
from nodeops.plan.packing.resources import Ask, Capacity, Load, Vector, copies, fraction
from nodeops.plan.packing.shelves import Shelf


class Fit:
    """One shape on one kind of hardware."""

    __slots__ = ("_most", "_needs", "ask", "capacity", "copies", "fraction", "least")

    def __init__(self, ask: Ask, capacity: Capacity, least: Vector) -> None:
        self.ask = ask
        self.capacity = capacity
        self.least = least
        self.copies = copies(capacity.whole, least)
        self.fraction = fraction(capacity.whole, least)
        self._needs: dict[Load, Vector | None] = {ask.least: least}
        self._most: dict[Vector, Load] = {}

    def need(self, load: Load) -> Vector | None:
        if load not in self._needs:
            self._needs[load] = self.ask.need(self.capacity, load)
        return self._needs[load]

    def most(self, free: Vector) -> Load:
        if (load := self._most.get(free)) is None:
            load = self._most[free] = self.ask.most(self.capacity, free)
        return load


class Scope:
    """Kinds of node that one job may mix: those of one partition, say."""

    __slots__ = ("for_sale", "kinds", "required", "shelves")

    def __init__(self, kinds: Sequence[Kind], shape: Shape, fleet: Fleet, only_empty: bool) -> None:
        self.kinds = tuple(kinds)
        self.shelves: list[Shelf] = fleet.shelves(self.kinds, only_empty)
        self.for_sale = [kind for kind in kinds if kind.off.first]
        self.required = [kind for kind in kinds if kind.name in shape.required] if shape.required else []


class Part:
    """One shape, and where it may run."""

    __slots__ = ("ask", "fits", "scopes")

    def __init__(self, shape: Shape, fleet: Fleet, alone: bool) -> None:
        self.ask = ask = Ask(shape)
        self.fits: dict[Kind, Fit] = {}
        required = set(shape.required)
        only_required = len(required) >= ask.most_nodes
        known: dict[Capacity, Fit | None] = {}
        for kind in fleet.kinds:
            if kind.name in shape.excluded or (only_required and kind.name not in required):
                continue
            if shape.reservation not in kind.reservations if shape.reservation else kind.reservations:
                continue
            capacity = kind.capacity
            if capacity not in known:
                least = ask.need(capacity, ask.least) if admits(shape, capacity.hardware) else None
                known[capacity] = Fit(ask, capacity, least) if least else None
            if fit := known[capacity]:
                self.fits[kind] = fit
        mixes = [list(self.fits)] if ask.most_nodes == 1 else mixable(shape, list(self.fits))
        scopes = [Scope(kinds, shape, fleet, alone or shape.exclusive) for kinds in mixes if kinds]
        self.scopes = [scope for scope in scopes if len(scope.required) == len(required)]
        if len(self.scopes) > 1:
            self.scopes.sort(key=lambda scope: scope.kinds[0].dearness)


class Line:
    """Like jobs in rank order. A unit is one job, or one task of an array."""

    def __init__(self, group: JobGroup, jobs: Sequence[Job], fleet: Fleet, alone: bool) -> None:
        self.parts = [Part(shape, fleet, alone) for shape in group.parts]
        self.single = len(self.parts) == 1 and self.parts[0].ask.most_nodes == 1
        self.licences = [(name, count) for name, count in group.licences if count > 0]
        self.ids = [job.id for job in jobs]
        self.ranks = [job.rank for job in jobs]
        counts = [job.count for job in jobs]
        self.has_arrays = counts.count(1) < len(counts)
        # The first unit of each job, and then the number of units.
        self.starts: Sequence[int] = [0, *accumulate(counts)] if self.has_arrays else range(len(jobs) + 1)
        self.units = self.starts[-1]

    def job_at(self, unit: int) -> int:
        return bisect_right(self.starts, unit) - 1 if self.has_arrays else unit


def lines_of(queue: Queue, fleet: Fleet, exceptions: Exceptions) -> tuple[list[Line], list[str]]:
    """The lines, and the ids of arrays that may start no task now."""
    lines, throttled = [], []
    barred, alone = set(exceptions.barred), set(exceptions.alone)
    for group in queue.groups:
        jobs: Sequence[Job] = [job for job in group.jobs if job.id not in barred] if barred else group.jobs
        if spent := [job.id for job in jobs if job.count < 1]:
            throttled += spent
            jobs = [job for job in jobs if job.count >= 1]
        if alone and (apart := [job for job in jobs if job.id in alone]):
            lines.append(Line(group, apart, fleet, alone=True))
            jobs = [job for job in jobs if job.id not in alone]
        if jobs:
            lines.append(Line(group, jobs, fleet, alone=False))
    return lines, throttled


def admits(shape: Shape, hardware: Hardware) -> bool:
    return in_partition(shape, hardware) and has_features(shape, hardware)


def in_partition(shape: Shape, hardware: Hardware) -> bool:
    return not shape.partitions or not set(shape.partitions).isdisjoint(hardware.partitions)


def has_features(shape: Shape, hardware: Hardware) -> bool:
    return not shape.features or any(map(set(hardware.features).issuperset, shape.features))


def mixable(shape: Shape, kinds: list[Kind]) -> list[list[Kind]]:
    """Split the kinds that a shape admits into the sets that one job may draw on."""
    mixes = [kinds]
    if len(shape.partitions) > 1:
        mixes = [[k for k in kinds if name in k.capacity.hardware.partitions] for name in shape.partitions]
    if shape.same_features and len(shape.features) > 1:
        mixes = [
            [kind for kind in mix if set(features).issubset(kind.capacity.hardware.features)]
            for mix in mixes
            for features in shape.features
        ]
    return mixes
