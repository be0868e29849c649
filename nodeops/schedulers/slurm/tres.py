"""How much of each TRES (CPUs, memory, nodes, GRES, licences, billing) Slurm will count for a pending job.

The exact amounts depend on the nodes that it gets. So a job is compared with a maximum by the least that it
could be counted for, and with a minimum by the most.
"""

from collections.abc import Collection
from dataclasses import dataclass
from math import ceil

from nodeops.model import Hardware
from nodeops.schedulers.slurm import values
from nodeops.schedulers.slurm.demand import Demand
from nodeops.schedulers.slurm.jobs import Request

_UNLIMITED_MINUTES = 365 * 24 * 60  # what Slurm counts for a job with no time limit


@dataclass(frozen=True)
class NodeSizes:
    """The range of the nodes in a partition."""

    least_cpus: int
    most_cpu_step: int
    most: dict[str, int]  # of each TRES on one node

    @classmethod
    def of(cls, nodes: Collection[Hardware]) -> "NodeSizes":
        most = {
            "cpu": max((node.cpus for node in nodes), default=0),
            "gres/gpu": max(
                (sum(g.count for g in node.gres if g.name == "gpu") for node in nodes), default=0
            ),
        }
        if all(node.memory_mb for node in nodes):
            most["mem"] = max((node.memory_mb or 0 for node in nodes), default=0)
        return cls(
            least_cpus=min((node.cpus for node in nodes), default=0),
            most_cpu_step=max((node.cpu_step for node in nodes), default=1),
            most={tres: amount for tres, amount in most.items() if amount},
        )


def parse_totals(text: str) -> dict[str, int]:
    """squeue's `cpu=2,mem=1G,gres/gpu=1`, with memory in megabytes as in the limits."""
    totals = {}
    for term in values.words(text):
        tres, _, amount = term.rpartition("=")
        in_megabytes = tres == "mem" or tres.startswith("bb/")
        totals[tres] = values.megabytes(amount) if in_megabytes else values.number(amount)
    return totals


class JobSize:
    """A pending job's size in one partition. Raises ValueError if the request cannot be understood."""

    def __init__(
        self, request: Request, demand: Demand, sizes: NodeSizes, whole_partition_nodes: bool
    ) -> None:
        shapes = demand.parts
        self._sizes = sizes
        self.exclusive = whole_partition_nodes or any(shape.exclusive for shape in shapes)
        self.minutes = ceil((values.seconds(request.min_time) or values.seconds(request.time_limit)) / 60)
        self.minutes = self.minutes or _UNLIMITED_MINUTES

        least = parse_totals(request.totals)
        # For --mem=0 squeue guesses at a node's memory. For several partitions it uses the first one's defaults.
        if "," in request.partitions or any(shape.all_memory for shape in shapes):
            least.pop("mem", None)
            least.pop("billing", None)
        # How many of the largest nodes it would fill.
        self.node_share = max((least.get(tres, 0) / most for tres, most in sizes.most.items()), default=0)
        nodes = least["node"] = max(least.get("node", 1), ceil(self.node_share))
        self.most_nodes = max(nodes, _most_nodes(demand))
        self._least_per_node = {tres: amount // self.most_nodes for tres, amount in least.items()}
        if len(shapes) == 1:
            for gres in shapes[0].gres_per_node:
                for tres in {f"gres/{gres.name}", f"gres/{gres.name}:{gres.type}"} & least.keys():
                    self._least_per_node[tres] = max(self._least_per_node[tres], gres.count)
            if "mem" in least:
                self._least_per_node["mem"] = max(self._least_per_node["mem"], shapes[0].memory_per_node_mb)
        if self.exclusive:
            # With --threads-per-core, Slurm may count only the threads that the job uses.
            cpus = sizes.least_cpus // (sizes.most_cpu_step if values.number(request.threads) else 1)
            least["cpu"] = max(least.get("cpu", 0), nodes * cpus)
            self._least_per_node["cpu"] = max(self._least_per_node.get("cpu", 0), cpus)
        self._least = least

        self._has_gres = any(s.gres_per_node or s.gres_per_job or s.gres_per_task for s in shapes)
        self._is_plain = (
            not any(shape.min_cpus_per_node for shape in shapes) and "," not in request.partitions
        )

    def least(self, tres: str) -> int:
        return self._least.get(tres, 0)

    def least_per_node(self, tres: str) -> int:
        return self._least_per_node.get(tres, 0)

    def most(self, tres: str) -> int | None:
        """None where it cannot be told."""
        if tres == "node":
            return self.most_nodes
        if self.exclusive:
            return None  # It is counted for all that its nodes have.
        if tres.startswith("gres/") and not self._has_gres:
            return self.least(tres)
        if tres.startswith("license/"):
            return self.least(tres) or None
        # A job with GRES may be given more CPUs and memory, by DefCpuPerGPU and the like.
        fixed = self.most_nodes == self.least("node") and self._is_plain
        if tres in ("cpu", "mem") and tres in self._least and fixed and not self._has_gres:
            return self.least(tres) * self._sizes.most_cpu_step
        return None


def _most_nodes(demand: Demand) -> int:
    if not demand.may_spread:
        return sum(shape.max_nodes for shape in demand.parts)
    [shape] = demand.parts
    return max([shape.tasks, *(gres.count for gres in shape.gres_per_job)])
