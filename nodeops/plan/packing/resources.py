"""The arithmetic of one node: what it has, and what a job takes of it."""

from operator import le

from nodeops.model import Gres, Hardware, SchedulerNode, Shape

# A node's resources: its counters of devices, then CPUs, then memory.
Vector = tuple[int, ...]
# What a job spreads over its nodes: its tasks, then each of its `gres_per_job`.
Load = tuple[int, ...]


class Capacity:
    """One kind of hardware as a vector. A device counts under its type, and under its name alone."""

    __slots__ = ("counters", "hardware", "whole")

    def __init__(self, hardware: Hardware) -> None:
        totals: dict[tuple[str, str], int] = {}
        for gres in hardware.gres:
            for key in counter_keys(gres):
                totals[key] = totals.get(key, 0) + gres.count
        self.hardware = hardware
        self.counters = {key: index for index, key in enumerate(totals)}
        self.whole: Vector = (*totals.values(), hardware.cpus, hardware.memory_mb or 0)

    def free_on(self, node: SchedulerNode) -> Vector:
        if not self.counters:
            return (self.whole[0] - node.used_cpus, max(self.whole[1] - node.used_memory_mb, 0))
        *devices, cpus, memory = self.whole
        for gres in node.used_gres:
            for key in counter_keys(gres):
                if (index := self.counters.get(key)) is not None:
                    devices[index] = max(devices[index] - gres.count, 0)
        return (*devices, cpus - node.used_cpus, max(memory - node.used_memory_mb, 0))

    def count_of(self, gres: Gres, free: Vector) -> int:
        indexes = [self.counters.get(key) for key in counter_keys(gres)]
        return min(0 if index is None else free[index] for index in indexes)


class Ask:
    """A shape, with its node counts worked out."""

    __slots__ = ("even", "has_devices", "least", "most_nodes", "nodes", "shape", "spread", "total", "uniform")

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.spread = tuple(gres for gres in shape.gres_per_job if gres.count > 0)
        devices = [gres.count for gres in self.spread]
        self.has_devices = any(g.count > 0 for g in shape.gres_per_node + shape.gres_per_task + self.spread)
        nodes = max(shape.nodes, len(set(shape.required)), 1)
        if shape.tasks_per_node:
            nodes = max(nodes, ceiling(shape.tasks, shape.tasks_per_node))
        tasks = nodes * shape.tasks_per_node or max(shape.tasks, nodes)
        # Each node gets a task and a device. A job that names no task count gets as many as its devices need.
        most = min(devices) if devices and shape.tasks <= nodes else min([tasks, *devices])
        if shape.tasks_per_node and not devices:
            most = nodes
        self.nodes = nodes
        self.most_nodes = max(min(most, shape.max_nodes or most), nodes)
        self.total: Load = (tasks, *devices)
        self.least: Load = self.total  # on any one of its nodes
        self.even: Load = self.total  # any nodes that hold this much each will do
        if self.most_nodes > 1:
            self.least = (shape.tasks_per_node or 1, *[1] * len(devices))
            self.even = self.share(self.total, self.most_nodes)
        # An even share on each of a fixed number of nodes is just enough, so any nodes that hold it will do.
        self.uniform = not shape.required and not any(minus(self.total, self.even, nodes))

    def share(self, load: Load, nodes: int) -> Load:
        """What each of some nodes must hold for them to hold a load."""
        return tuple([max(-(-amount // nodes), low) for amount, low in zip(load, self.least, strict=True)])

    def cpus(self, tasks: int) -> int:
        return max(tasks * self.shape.cpus_per_task, self.shape.min_cpus_per_node, 1)

    def devices(self, load: Load) -> dict[tuple[str, str], int]:
        """Asks per node, task and job describe the same devices, so the largest counts."""
        shape = self.shape
        asked: dict[tuple[str, str], int] = {}
        for amounts in (
            [(gres, gres.count) for gres in shape.gres_per_node],
            [(gres, gres.count * load[0]) for gres in shape.gres_per_task],
            zip(self.spread, load[1:], strict=True),
        ):
            sums: dict[tuple[str, str], int] = {}
            for gres, count in amounts:
                for key in counter_keys(gres) if count > 0 else ():
                    sums[key] = sums.get(key, 0) + count
                    asked[key] = max(asked.get(key, 0), sums[key])
        return asked

    def memory(self, cpus: int, gpus: int) -> int:
        shape = self.shape
        return max(shape.memory_per_node_mb, shape.memory_per_cpu_mb * cpus, shape.memory_per_gpu_mb * gpus)

    def need(self, capacity: Capacity, load: Load) -> Vector | None:
        """What a load takes of a node, or None if even an empty one cannot hold it."""
        shape, hardware = self.shape, capacity.hardware
        cpus = self.cpus(load[0])
        cpus += -cpus % (hardware.cpu_step or 1)
        if cpus > hardware.cpus or shape.tmp_per_node_mb > hardware.tmp_mb:
            return None
        counters, gpus = [0] * len(capacity.counters), 0
        if self.has_devices:
            if not counters:
                return None
            asked = self.devices(load)
            gpus = asked.get(("gpu", ""), 0)
            for key, count in asked.items():
                index = capacity.counters.get(key)
                if index is None or count > capacity.whole[index]:
                    return None
                counters[index] = count
        memory = 0
        if hardware.memory_mb is not None:
            memory = self.memory(cpus, gpus)
            if memory > hardware.memory_mb:
                return None
            if shape.all_memory:
                memory = hardware.memory_mb
        return capacity.whole if shape.exclusive else (*counters, cpus, memory)

    def most(self, capacity: Capacity, free: Vector) -> Load:
        """The largest load that fits in room which is known to hold the least."""
        shape, hardware = self.shape, capacity.hardware
        cpus, memory = free[-2:]
        counts_memory = hardware.memory_mb is not None
        if counts_memory and shape.memory_per_cpu_mb:
            cpus = min(cpus, memory // shape.memory_per_cpu_mb)
        tasks = (cpus - cpus % (hardware.cpu_step or 1)) // max(shape.cpus_per_task, 1)
        if not shape.gres_per_task and not self.spread:
            return (shape.tasks_per_node or tasks,)

        def usable(gres: Gres) -> int:
            count = capacity.count_of(gres, free)
            if counts_memory and shape.memory_per_gpu_mb and gres.name == "gpu":
                return min(count, memory // shape.memory_per_gpu_mb)
            return count

        tasks = min([tasks, *(usable(gres) // gres.count for gres in shape.gres_per_task if gres.count > 0)])
        return (shape.tasks_per_node or tasks, *map(usable, self.spread))


def counter_keys(gres: Gres) -> tuple[tuple[str, str], ...]:
    return ((gres.name, ""), (gres.name, gres.type)) if gres.type else ((gres.name, ""),)


def holds(free: Vector, need: Vector) -> bool:
    return all(map(le, need, free))


def copies(free: Vector, need: Vector) -> int:
    """How many times a need fits."""
    most = free[-2] // need[-2]
    if need[-1] and free[-1] // need[-1] < most:
        most = free[-1] // need[-1]
    if len(need) > 2:
        for index in range(len(need) - 2):
            if need[index] and free[index] // need[index] < most:
                most = free[index] // need[index]
    return most


def minus(free: Vector, need: Vector, times: int) -> Vector:
    if len(free) == 2:
        return (free[0] - need[0] * times, free[1] - need[1] * times)
    return tuple([has - takes * times for has, takes in zip(free, need, strict=True)])


def fraction(whole: Vector, need: Vector) -> float:
    """How much of a node a need takes, by the resource that it takes most of."""
    if len(whole) == 2:
        cpus, memory = need[0] / whole[0], need[1] / (whole[1] or 1)
        return cpus if cpus > memory else memory
    return max([takes / has for has, takes in zip(whole, need, strict=True) if has])


def ceiling(amount: int, each: int) -> int:
    return -(-amount // each)
