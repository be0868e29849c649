"""Judges one kind of pending job: what it needs, or why nodes would not help it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from nodeops.model import Hardware, Shape
from nodeops.schedulers.slurm import obstacles, values
from nodeops.schedulers.slurm.cluster import Config, Partition
from nodeops.schedulers.slurm.jobs import Request
from nodeops.schedulers.slurm.shapes import parse_shapes

_PARTITION_REASONS = ("PartitionDown", "PartitionInactive", "PartitionTimeLimit", "PartitionNodeLimit")
_UNLIMITED_SECONDS = 365 * 24 * 3600  # how long Slurm expects a job with no time limit to run


@dataclass(frozen=True)
class Surroundings:
    config: Config
    partitions: Mapping[str, Partition]
    active_reservations: frozenset[str]
    fleet: Mapping[Hardware, int]
    free_licences: Callable[[], Mapping[str, int]]
    coming_reservations: Mapping[str, float] = field(default_factory=dict)  # the seconds until each begins


@dataclass(frozen=True, eq=False)
class Demand:
    parts: tuple[Shape, ...] = ()
    licences: tuple[tuple[str, int], ...] = ()
    tier: int = 0
    node_limit: int = 0  # its partitions'; 0 for none
    obstacle: str = ""
    misfit: bool = False  # Slurm and we agree that no node could run it

    @property
    def may_spread(self) -> bool:
        """Whether more nodes than squeue shows could be of use to it, if its user set no limit."""
        if len(self.parts) != 1 or self.parts[0].tasks_per_node:
            return False
        shape = self.parts[0]
        return max([shape.tasks, *(gres.count for gres in shape.gres_per_job)]) > shape.max_nodes

    def spread(self) -> "Demand":
        parts = (replace(self.parts[0], max_nodes=self.node_limit),)
        return Demand(parts, self.licences, self.tier, self.node_limit)


def judge_request(request: Request, around: Surroundings) -> Demand:
    """What we can tell without Slurm's reason. Raises ValueError if the request cannot be understood."""
    named = [
        around.partitions[name] for name in values.words(request.partitions) if name in around.partitions
    ]
    if not named:
        return Demand(obstacle=f"its partition, {request.partitions}, does not exist")
    parts = _parts(request, named, around)
    nodes = sum(shape.nodes for shape in parts)
    causes = [obstacles.partition_obstacle(request, nodes, partition) for partition in named]
    usable = [partition for partition, cause in zip(named, causes, strict=True) if not cause]
    if not usable:
        return Demand(obstacle=causes[0])
    if usable != named:
        parts = _parts(request, usable, around)
    if (reservation := parts[0].reservation) and around.active_reservations.isdisjoint(
        reservation.split(",")
    ):
        return Demand(obstacle=f"its reservation, {reservation}, is not in force")
    licences = tuple(sorted(values.licences(request.licences).items()))
    for name, count in licences:
        if around.free_licences().get(name, count) < count:
            return Demand(obstacle=f"too few {name} licences are free")
    limits = [partition.max_nodes for partition in usable]
    limit = max(limits) if all(limits) else 0
    if limit:
        parts = tuple(replace(s, max_nodes=max(s.nodes, min(s.max_nodes, limit))) for s in parts)
    if not reservation and (overlaps := _overlaps(request, usable, around)):
        parts = tuple(replace(shape, overlaps=overlaps) for shape in parts)
    return Demand(parts, licences, max(partition.tier for partition in usable), limit)


def heed_reason(demand: Demand, request: Request, reason: str, around: Surroundings) -> Demand:
    if not (obstacle := obstacles.reason_obstacle(reason)):
        return demand
    if demand.obstacle:
        return (
            demand
            if reason.startswith(("Partition", "Licenses", "Reservation"))
            else Demand(obstacle=obstacle)
        )
    shape = demand.parts[0]
    if reason in obstacles.MISFIT_REASONS and any(
        obstacles.surely_too_big(s, around.fleet) for s in demand.parts
    ):
        return Demand(demand.parts, demand.licences, demand.tier, misfit=True)
    if reason in _PARTITION_REASONS and len(shape.partitions) < len(values.words(request.partitions)):
        return demand  # Slurm speaks of a partition that we have already ruled out.
    if reason == "Reservation" and shape.reservation:
        return demand  # It is in force, so what it lacks is nodes.
    return Demand(obstacle=obstacle)


def _overlaps(request: Request, partitions: list[Partition], around: Surroundings) -> tuple[str, ...]:
    """Slurm starts no job on a node that will be reserved before the job's time is up."""
    if not around.coming_reservations:
        return ()
    seconds = (
        values.seconds(request.min_time)
        or values.seconds(request.time_limit)
        or min(partition.max_seconds or _UNLIMITED_SECONDS for partition in partitions)
    )
    return tuple(name for name, left in around.coming_reservations.items() if left < seconds)


def _parts(request: Request, partitions: list[Partition], around: Surroundings) -> tuple[Shape, ...]:
    threads = 1
    if values.number(request.threads) and not around.config.whole_sockets:
        names = {partition.name for partition in partitions}
        threads = min((h.cpu_step for h in around.fleet if not names.isdisjoint(h.partitions)), default=1)
    return parse_shapes(request, around.config, partitions, threads)
