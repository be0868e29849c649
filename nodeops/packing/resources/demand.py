"""What a job asks for, with its node counts worked out, whatever the hardware."""

from functools import lru_cache

from msgspec.structs import replace

from nodeops.model import Shape
from nodeops.packing.resources.capacity import DeviceKey, device_keys
from nodeops.packing.resources.vectors import TASKS, Load, divide_up, minus


class Demand:
    """A shape, and how its load may be divided among nodes.

    `sbatch -N 2-4 -n 10` has `min_nodes` 2, `max_nodes` 4 and a `total_load` of 10 tasks. Each of its nodes gets at
    least the `min_load`, 1 task. Its `even_load` is 3 tasks: any 4 nodes that hold that much each are enough.

    A lenient demand leaves out the rules whose effect depends on the scheduler's release and settings.
    """

    __slots__ = (
        "even_load",
        "has_devices",
        "has_identical_shares",
        "is_uniform",
        "job_devices",
        "lenient",
        "max_nodes",
        "min_load",
        "min_nodes",
        "shape",
        "total_load",
        "unrestricted",
    )

    def __init__(self, shape: Shape, lenient: bool = False, more_nodes_than_devices: bool = False) -> None:
        if lenient:
            shape = _without_uncertain_rules(shape)
        self.shape = shape
        self.lenient = lenient
        # The same for a job that need avoid no nodes, if this one must.
        self.unrestricted: Demand | None = None
        self.job_devices = tuple([gres for gres in shape.gres_per_job if gres.count > 0])
        all_devices = shape.gres_per_node + shape.gres_per_task + self.job_devices
        self.has_devices = any(gres.count > 0 for gres in all_devices) if all_devices else False

        nodes = max(shape.nodes, len(set(shape.required)), 1)
        if shape.tasks_per_node:
            nodes = max(nodes, divide_up(shape.tasks, shape.tasks_per_node))
            tasks = nodes * shape.tasks_per_node
        else:
            tasks = max(shape.tasks, nodes)
        devices = [gres.count for gres in self.job_devices]
        self.min_nodes = nodes
        self.max_nodes = _max_nodes(shape, nodes, tasks, devices, lenient or more_nodes_than_devices)

        self.total_load: Load = (tasks, *devices)
        self.min_load: Load = self.total_load
        self.even_load: Load = self.total_load
        if self.max_nodes > 1:
            one_of_each_device = [1] * len(devices)
            self.min_load = (shape.tasks_per_node or 1, *one_of_each_device)
            self.even_load = self.load_per_node(self.total_load, self.max_nodes)
        # The even load on `min_nodes` nodes is exactly the whole job, so any nodes that hold it will do.
        self.is_uniform = not shape.required and not any(minus(self.total_load, self.even_load, nodes))
        self.has_identical_shares = self.is_uniform and self.min_nodes == self.max_nodes

    def load_per_node(self, load: Load, nodes: int) -> Load:
        """What each of some nodes must hold for them to hold a load together."""
        return tuple(
            [max(divide_up(amount, nodes), least) for amount, least in zip(load, self.min_load, strict=True)]
        )

    def cpus(self, tasks: int) -> int:
        """On one node, before any rounding to cores."""
        return max(tasks * self.shape.cpus_per_task, self.shape.min_cpus_per_node, 1)

    def devices(self, load: Load) -> dict[DeviceKey, int]:
        """On one node. Requests per node, per task and per job describe the same devices, so the largest counts."""
        per_node = [(gres, gres.count) for gres in self.shape.gres_per_node]
        per_task = [(gres, gres.count * load[TASKS]) for gres in self.shape.gres_per_task]
        per_job = zip(self.job_devices, load[TASKS + 1 :], strict=True)
        largest: dict[DeviceKey, int] = {}
        for request in (per_node, per_task, per_job):
            sums: dict[DeviceKey, int] = {}  # `gpu:a100:1,gpu:t4:1` is two of `gpu`
            for gres, count in request:
                if count <= 0:
                    continue
                for key in device_keys(gres):
                    sums[key] = sums.get(key, 0) + count
                    largest[key] = max(largest.get(key, 0), sums[key])
        return largest

    def memory(self, cpus: int, gpus: int) -> int:
        """On one node, in megabytes."""
        shape = self.shape
        return max(shape.memory_per_node_mb, shape.memory_per_cpu_mb * cpus, shape.memory_per_gpu_mb * gpus)


@lru_cache(maxsize=4096)
def demand_of(shape: Shape) -> Demand:
    """The same object in pass after pass, so that `fit_of` finds its earlier answers."""
    demand = Demand(shape)
    if shape.excluded or shape.overlaps:
        demand.unrestricted = demand_of(replace(shape, excluded=(), overlaps=()))
    return demand


def _without_uncertain_rules(shape: Shape) -> Shape:
    shape = replace(shape, layout=None, cpus_per_gpu=0, slices_of_one_device=False)
    if shape.all_memory:
        # Under MaxMemPerCPU, Slurm shows the CPUs that the memory of some large node would cost.
        shape = replace(shape, min_cpus_per_node=0)
    if shape.is_estimate:
        # Only its least number of nodes is sure, and what it needs of each.
        one_of_each = tuple(replace(gres, count=1) for gres in shape.gres_per_job)
        shape = replace(shape, tasks=1, gres_per_job=one_of_each)
    return shape


def _max_nodes(
    shape: Shape, min_nodes: int, tasks: int, devices: list[int], more_nodes_than_devices: bool
) -> int:
    """Each node must get a task, and one of each device that the job asks for as a whole."""
    limit_by_tasks = min_nodes if shape.tasks_per_node else tasks
    if not devices:
        most = limit_by_tasks
    elif shape.tasks <= min_nodes:
        most = min(devices)  # A job that names no task count gets as many tasks as its devices need.
    else:
        most = min(tasks, *devices)
    if more_nodes_than_devices:
        most = max(most, limit_by_tasks)  # Slurm runs `-n8 --gpus=1` on two nodes if it must.
    if shape.max_nodes:
        most = min(most, shape.max_nodes)
    return max(most, min_nodes)
