"""The queue as lines of like jobs, each matched once to the kinds of node that could run it."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from nodeops.model import Hardware, Job, JobGroup, Network, Queue, Shape
from nodeops.plan.cover import Exceptions
from nodeops.plan.packing.capacity import Capacity
from nodeops.plan.packing.fit import Fit, fit_of
from nodeops.plan.packing.fleet import Fleet, Kind
from nodeops.plan.packing.resources import Ask, minus


class Matcher:
    """Finds the kinds that a shape allows, whatever their size. Many shapes allow the same."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self.has_networks = any(kind.network for kind in fleet.kinds)
        self._known: dict[object, list[Kind]] = {}

    def allowed(self, shape: Shape) -> list[Kind]:
        reservations = (shape.reservation, shape.may_leave_reservation, shape.magnetic_reservations)
        key = (shape.partitions, shape.features, shape.excluded, shape.overlaps, reservations)
        if (kinds := self._known.get(key)) is None:
            excluded, choices = set(shape.excluded), _reservation_choices(shape)
            kinds = self._known[key] = [
                kind
                for kind in self.fleet.kinds
                if any(not choice.isdisjoint(kind.open_to) for choice in choices)
                and kind.coming_reservations.isdisjoint(shape.overlaps)
                and kind.name not in excluded
                and admits(shape, kind.capacity.hardware)
            ]
        return kinds


class Part:
    """One shape, and where it may run."""

    __slots__ = ("ask", "fits", "required", "scopes")

    def __init__(self, shape: Shape, matcher: Matcher, alone: bool) -> None:
        kinds, names = matcher.allowed(shape), set(shape.required)
        ask, networks = Ask(shape), matcher.has_networks
        if (networks and ask.most_nodes > 1) or _depends_on_scheduler(shape):
            ask, networks = _strictest_that_could_run(ask, networks, matcher.fleet.kinds)
        self.ask = ask
        self.required = [kind for kind in kinds if kind.name in names] if names else []
        self.fits = _fits(ask, self.required if len(names) >= ask.most_nodes else kinds)
        mixes = [list(self.fits)]
        if ask.most_nodes > 1:
            mixes = _by_reservation(shape, mixable(shape, mixes[0]))
            mixes = _by_network(ask, mixes) if networks else mixes
        if names:
            mixes = [mix for mix in mixes if names.issubset(kind.name for kind in mix)]
        self.scopes = [matcher.fleet.scope(mix, alone or shape.exclusive) for mix in mixes if mix]
        if len(self.scopes) > 1:
            self.scopes.sort(key=lambda scope: scope.kinds[0].dearness)


def _fits(ask: Ask, kinds: list[Kind]) -> dict[Kind, Fit]:
    known: dict[Capacity, Fit | None] = {}
    fits = {}
    for kind in kinds:
        capacity = kind.capacity
        if capacity not in known:
            known[capacity] = fit_of(ask, capacity)
        if fit := known[capacity]:
            fits[kind] = fit
    return fits


def _depends_on_scheduler(shape: Shape) -> bool:
    """Whether its lenient `Ask` differs."""
    return bool(shape.layout or shape.cpus_per_gpu or shape.slices_of_one_device or shape.gres_per_job)


def _strictest_that_could_run(ask: Ask, networks: bool, kinds: list[Kind]) -> tuple[Ask, bool]:
    """The ask to go by, and whether to keep the job within one network.

    The scheduler refuses a job that no nodes could run. If one that it accepted fits nowhere by our rules, then
    one of them does not apply (`--spread-job` crosses networks, say), and the job would wait for ever.
    """
    kinds = [kind for kind in kinds if admits(ask.shape, kind.capacity.hardware)]
    for trial in (ask, Ask(ask.shape, lenient=True)):
        fits = _fits(trial, kinds)
        if networks and any(_could_hold(trial, mix, fits) for mix in _by_network(trial, [list(fits)])):
            return trial, True
        if _could_hold(trial, list(fits), fits):
            return trial, False
    return ask, networks


def _could_hold(ask: Ask, kinds: list[Kind], fits: dict[Kind, Fit]) -> bool:
    """Whether the job would fit these kinds if all their nodes were up and empty."""
    if sum(len(kind.offers) for kind in kinds) < ask.nodes:
        return False
    if ask.most_nodes == 1:
        return True
    lacking, left = ask.total, ask.most_nodes
    for kind in sorted(kinds, key=lambda kind: fits[kind].most(kind.whole)[::-1], reverse=True):
        count = min(len(kind.offers), left)
        lacking, left = minus(lacking, fits[kind].most(kind.whole), count), left - count
    return max(lacking) <= 0


def _reservation_choices(shape: Shape) -> list[set[str]]:
    """A job's nodes all come from one of these sets of reservations, in which "" stands for unreserved nodes."""
    if not shape.reservation:
        return [{name} for name in ("", *shape.magnetic_reservations)]
    return [{name, ""} if shape.may_leave_reservation else {name} for name in shape.reservation.split(",")]


def _by_reservation(shape: Shape, mixes: list[list[Kind]]) -> list[list[Kind]]:
    choices = _reservation_choices(shape)
    if len(choices) == 1:
        return mixes
    return [
        [kind for kind in mix if not choice.isdisjoint(kind.open_to)] for mix in mixes for choice in choices
    ]


def _by_network(ask: Ask, mixes: list[list[Kind]]) -> list[list[Kind]]:
    split: dict[tuple[int, Network | None], list[Kind]] = {}
    for number, mix in enumerate(mixes):
        for kind in mix:
            network = kind.network
            if network and 0 < network.confines_up_to < ask.nodes:
                network = None
            split.setdefault((number, network), []).append(kind)
    return list(split.values())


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
