"""The record of one run of the greedy packer: its strategy, and where each job went."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from nodeops.model import Job
from nodeops.packing.classify.inventory import Inventory
from nodeops.packing.classify.job_classes import JobClass
from nodeops.packing.classify.node_classes import NodeClass
from nodeops.packing.headroom import Headroom
from nodeops.packing.interface import Offer


class Strategy(Struct, frozen=True):
    """All that the search can vary. The same strategy always gives the same attempt."""

    expected_reuse: float = 0.7  # how much of the room left on a new node later jobs are expected to fill
    node_penalty: float = 1e-6  # added to each price, so that fewer nodes win among equals
    forced_choices: tuple[NodeClass, ...] = ()  # the first few choices of what to boot, made in advance
    early_boots: dict[int, NodeClass] = {}  # by round: a class to boot even if the job has room elsewhere


class Choice(Struct, gc=False):
    """One decision on what to boot."""

    chosen: NodeClass
    options: list[NodeClass]


class Step(Struct, gc=False):
    """Consecutive units of a job class that were placed in the same way.

    Twelve two-node jobs, of which four can share a pair of nodes, make one step: 3 allocations of 4 units each.
    """

    job_class: JobClass
    first_unit: int
    units_per_allocation: int
    allocations: int
    # One list for each bucket that was used. The allocations share each list equally, beginning at its end.
    nodes: list[list[Offer]]

    @property
    def job_range(self) -> slice:
        """Which of the jobs of its class its units belong to."""
        last_unit = self.first_unit + self.units_per_allocation * self.allocations - 1
        return slice(self.job_class.job_index(self.first_unit), self.job_class.job_index(last_unit) + 1)

    @property
    def jobs(self) -> Sequence[Job]:
        return self.job_class.jobs[self.job_range]

    def nodes_by_allocation(self) -> Iterator[tuple[Job, list[Offer]]]:
        """Each with the first job that it is for."""
        unit = self.first_unit
        for number in reversed(range(self.allocations)):
            nodes = []
            for offers in self.nodes:
                count = len(offers) // self.allocations
                nodes += offers[number * count : (number + 1) * count]
            yield self.job_class.jobs[self.job_class.job_index(unit)], nodes
            unit += self.units_per_allocation


class SingleJobRound(Struct):
    """A round that placed just one unit."""

    number: int
    step: Step


class Obstacle(Struct):
    """Why a job cannot be placed."""

    reason: str
    lacks_nodes: bool = True  # and not licences
    # These two are filled in only if stopping idle nodes could help it.
    boots: dict[str, int] = {}  # the nodes that it lacks, by pool
    would_use: list[Offer] = []  # the idle or booting nodes that it would use, if it had the rest
    limited_pool: str = ""  # the pool in which a limit, a pause, a backoff or a breaker forbids its boots


class Unplaced(Struct):
    """The first unit of a job class that cannot be placed. No later one can either."""

    unit: int
    job_index: int
    rank: int
    obstacle: Obstacle


class Attempt(Struct):
    """The packer fills this in. All attempts share the inventory, so its free lists say nothing about this one."""

    job_classes: list[JobClass]
    inventory: Inventory
    strategy: Strategy
    headroom: Headroom  # what its boots leave
    is_short_queue: bool  # so there is time to try every way of placing a job

    steps: list[Step] = []
    unplaced: dict[JobClass, Unplaced] = {}
    took_later_jobs_node: bool = False

    # For the search.
    rounds: int = 0
    choices: list[Choice] = []
    single_job_rounds: list[SingleJobRound] = []
    wasted_early_boot: bool = False

    def units_placed(self, job_class: JobClass) -> int:
        unplaced = self.unplaced.get(job_class)
        return unplaced.unit if unplaced else job_class.units

    def placed_jobs(self, job_class: JobClass) -> list[str]:
        """An array counts only if all its tasks are placed."""
        unplaced = self.unplaced.get(job_class)
        return job_class.ids[: unplaced.job_index] if unplaced else job_class.ids
