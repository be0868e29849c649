"""The queue as lines of like jobs, each matched once to the kinds of node that could run it."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from nodeops.model import Hardware, Job, JobGroup, Queue, Shape
from nodeops.plan.cover import Exceptions
from nodeops.plan.packing.fleet import Fleet, Kind
from nodeops.plan.packing.resources import Ask, Capacity, Load, Vector, copies, fraction


class Fit:
    """One shape on one kind of hardware."""

    __slots__ = ("_most", "_needs", "ask", "capacity", "copies", "even", "fraction", "least")

    def __init__(self, ask: Ask, capacity: Capacity, least: Vector) -> None:
        self.ask = ask
        self.capacity = capacity
        self.least = least
        self.even = even = least if ask.even == ask.least else ask.need(capacity, ask.even)
        # Of an even share, on an empty node.
        self.copies = copies(capacity.whole, even) if even else 0
        self.fraction = fraction(capacity.whole, even) if even else 1
        self._needs: dict[Load, Vector | None] = {}
        self._most: dict[Vector, Load] = {}

    def need(self, load: Load) -> Vector | None:
        if load not in self._needs:
            self._needs[load] = self.ask.need(self.capacity, load)
        return self._needs[load]

    def most(self, free: Vector) -> Load:
        if (load := self._most.get(free)) is None:
            load = self._most[free] = self.ask.most(self.capacity, free)
        return load


class Matcher:
    """Finds the kinds that a shape allows, whatever their size. Many shapes allow the same."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self._known: dict[object, list[Kind]] = {}

    def allowed(self, shape: Shape) -> list[Kind]:
        key = (shape.partitions, shape.features, shape.excluded, shape.reservation, shape.overlaps)
        if (kinds := self._known.get(key)) is None:
            excluded = set(shape.excluded)
            kinds = self._known[key] = [
                kind
                for kind in self.fleet.kinds
                if (shape.reservation in kind.reservations if shape.reservation else not kind.reservations)
                and kind.coming_reservations.isdisjoint(shape.overlaps)
                and kind.name not in excluded
                and admits(shape, kind.capacity.hardware)
            ]
        return kinds


class Part:
    """One shape, and where it may run."""

    __slots__ = ("ask", "fits", "required", "scopes")

    def __init__(self, shape: Shape, matcher: Matcher, alone: bool) -> None:
        self.ask = ask = Ask(shape)
        self.fits: dict[Kind, Fit] = {}
        kinds, names = matcher.allowed(shape), set(shape.required)
        self.required = [kind for kind in kinds if kind.name in names] if names else []
        known: dict[Capacity, Fit | None] = {}
        for kind in self.required if len(names) >= ask.most_nodes else kinds:
            capacity = kind.capacity
            if capacity not in known:
                least = ask.need(capacity, ask.least)
                known[capacity] = Fit(ask, capacity, least) if least else None
            if fit := known[capacity]:
                self.fits[kind] = fit
        mixes = [list(self.fits)] if ask.most_nodes == 1 else mixable(shape, list(self.fits))
        if names:
            mixes = [mix for mix in mixes if names.issubset(kind.name for kind in mix)]
        self.scopes = [matcher.fleet.scope(mix, alone or shape.exclusive) for mix in mixes if mix]
        if len(self.scopes) > 1:
            self.scopes.sort(key=lambda scope: scope.kinds[0].dearness)


class Line:
    """Like jobs in rank order. A unit is one job, or one task of an array."""

    def __init__(self, group: JobGroup, jobs: Sequence[Job], matcher: Matcher, alone: bool) -> None:
        self.parts = [Part(shape, matcher, alone) for shape in group.parts]
        self.single = len(self.parts) == 1 and self.parts[0].ask.most_nodes == 1
        # An accounting limit is counted just like a licence: a job takes its share once it is placed.
        self.licences = [(name, count) for name, count in (*group.licences, *group.limits) if count > 0]
        self.limits = {name for name, _ in group.limits}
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
    lines, throttled, matcher = [], [], Matcher(fleet)
    barred, alone = set(exceptions.barred), set(exceptions.alone)
    for group in queue.groups:
        jobs: Sequence[Job] = [job for job in group.jobs if job.id not in barred] if barred else group.jobs
        if spent := [job.id for job in jobs if job.count < 1]:
            throttled += spent
            jobs = [job for job in jobs if job.count >= 1]
        if alone and (apart := [job for job in jobs if job.id in alone]):
            lines.append(Line(group, apart, matcher, alone=True))
            jobs = [job for job in jobs if job.id not in alone]
        if jobs:
            lines.append(Line(group, jobs, matcher, alone=False))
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
