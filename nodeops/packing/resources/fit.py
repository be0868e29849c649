"""What one job takes of one type of hardware, and how much of the job a node can hold."""

from functools import lru_cache

from nodeops.packing.resources.capacity import ANY_GPU, Capacity, DeviceKey
from nodeops.packing.resources.cpu_rules import cpu_rule
from nodeops.packing.resources.demand import Demand
from nodeops.packing.resources.vectors import (
    CPUS,
    TASKS,
    WITHOUT_COUNTERS,
    Load,
    Resources,
    divide_up,
    fraction_taken,
    holds,
    times_it_fits,
)

_MOST_MAX_LOADS = 100  # A fit outlives a pass, and what nodes have free keeps changing.


class Fit:
    """One demand on one capacity. Make one with `fit_of`.

    Take `-n 10 -N 2-4 -c 2 --mem-per-cpu=1000` on nodes of 16 CPUs and 12,000 MB. The `min_need`, for 1 task, is
    (2, 2000). The `even_need`, for 3 tasks, is (6, 6000). The `max_load` of an empty node is 6 tasks.
    """

    __slots__ = (
        "_cpu_limit_counters",
        "_cpu_rule",
        "_max_loads",
        "_needs",
        "_system_cpus",
        "capacity",
        "demand",
        "even_need",
        "fraction_of_node",
        "jobs_per_node",
        "min_need",
    )

    def __init__(self, demand: Demand, capacity: Capacity) -> None:
        self.demand = demand
        self.capacity = capacity
        self._cpu_rule = cpu_rule(demand.shape, capacity.hardware)
        self._cpu_limit_counters = () if demand.lenient else capacity.cpu_limit_counters(demand.shape)
        self._system_cpus = capacity.system_cpus if demand.lenient else 0
        self._needs: dict[Load, Resources | None] = {}
        self._max_loads: dict[Resources, Load] = {}

        min_need = self._compute_need(demand.min_load)
        even_need = min_need
        if min_need and demand.even_load != demand.min_load:
            even_need = self._compute_need(demand.even_load)
        self.min_need: Resources = min_need or ()
        self.even_need = even_need  # None if the node is too small for the even load
        # Both are for the even load on an empty node.
        self.jobs_per_node = times_it_fits(capacity.whole, even_need) if even_need else 0
        self.fraction_of_node = fraction_taken(capacity.whole, even_need) if even_need else 1

    def need(self, load: Load) -> Resources | None:
        """What a load takes of a node, or None if even an empty one cannot hold it."""
        if load not in self._needs:
            self._needs[load] = self._compute_need(load)
        return self._needs[load]

    def max_load(self, free: Resources) -> Load:
        """The largest load that fits in `free`, which must hold the `min_need`."""
        load = self._max_loads.get(free)
        if load is None:
            if len(self._max_loads) >= _MOST_MAX_LOADS:
                self._max_loads.clear()
            load = self._max_loads[free] = self._compute_max_load(free)
        return load

    def _compute_need(self, load: Load) -> Resources | None:
        demand, capacity, rule = self.demand, self.capacity, self._cpu_rule
        shape, hardware, tasks = demand.shape, capacity.hardware, load[TASKS]
        if tasks > rule.max_tasks or shape.tmp_per_node_mb > hardware.tmp_mb:
            return None

        counters = [0] * (len(capacity.whole) - WITHOUT_COUNTERS)
        gpus = 0
        if demand.has_devices:
            if not capacity.device_counters:
                return None
            devices = demand.devices(load)
            if not self._fill_device_counters(counters, devices):
                return None
            gpus = devices.get(ANY_GPU, 0)

        cpus_wanted = max(demand.cpus(tasks), gpus * shape.cpus_per_gpu)
        cpus = rule.cpus_taken(tasks, cpus_wanted)
        if cpus > hardware.cpus + self._system_cpus or cpus > rule.max_cpus:
            return None
        cpus = min(cpus, hardware.cpus)
        if self._cpu_limit_counters and not self._fill_cpu_limit_counters(counters, cpus_wanted, cpus):
            return None

        memory = self._memory_taken(cpus_wanted, cpus, gpus)
        if memory is None:
            return None
        if shape.exclusive:
            return capacity.whole
        return (*counters, max(cpus, rule.min_free_cpus), memory)

    def _fill_device_counters(self, counters: list[int], devices: dict[DeviceKey, int]) -> bool:
        """False if the node has too few."""
        capacity = self.capacity
        for key, count in devices.items():
            counter = capacity.device_counters.get(key)
            if counter is None or count > capacity.whole[counter]:
                return False
            counters[counter] = 0 if counter in capacity.not_consumed else count

        for shard_counter, device_counter, shards_per_device in capacity.shardings:
            shards = counters[shard_counter]
            if shards and self.demand.shape.slices_of_one_device:
                if shards > shards_per_device:
                    return False
                # Of a GPU with 4 shards, a job that takes 3 leaves nothing for an identical job, so it counts as 4.
                jobs_per_device = shards_per_device // shards
                shards = shards_per_device // jobs_per_device
            # A job that takes a whole GPU takes all its shards too.
            shards += counters[device_counter] * shards_per_device
            counters[shard_counter] = min(shards, capacity.whole[shard_counter])
        return True

    def _fill_cpu_limit_counters(self, counters: list[int], cpus_wanted: int, cpus_taken: int) -> bool:
        """False if the job's partition or reservation has too few of the node's CPUs."""
        if self.demand.shape.exclusive:
            cpus_wanted = self.capacity.hardware.cpus
        for counter in self._cpu_limit_counters:
            limit = self.capacity.whole[counter]
            if cpus_wanted > limit:
                return False
            counters[counter] = min(cpus_taken, limit)
        return True

    def _memory_taken(self, cpus_wanted: int, cpus_taken: int, gpus: int) -> int | None:
        """None if the node has too little."""
        demand, hardware = self.demand, self.capacity.hardware
        if hardware.memory_mb is None:
            # The scheduler does not share out memory, but still passes over a node that is too small.
            if demand.lenient or hardware.unshared_memory_mb <= 0:
                return 0
            return 0 if demand.memory(cpus=1, gpus=0) <= hardware.unshared_memory_mb else None

        cpus = cpus_wanted
        if demand.shape.memory_per_cpu_mb and not demand.lenient:
            cpus = self._cpu_rule.cpus_charged(cpus_wanted, cpus_taken)
        memory = demand.memory(cpus, gpus)
        if memory > hardware.memory_mb:
            return None
        return hardware.memory_mb if demand.shape.all_memory else memory

    def _compute_max_load(self, free: Resources) -> Load:
        """First as many tasks as fit, and then as many of each device in order."""
        shape, load = self.demand.shape, self.demand.min_load
        if not shape.tasks_per_node:
            tasks = (free[CPUS] + self._system_cpus) // max(shape.cpus_per_task, 1)
            load = self._raise_amount(load, TASKS, tasks, free)
        for index, gres in enumerate(self.demand.job_devices, start=TASKS + 1):
            load = self._raise_amount(load, index, self.capacity.count_of(gres, free), free)
        return load

    def _raise_amount(self, load: Load, index: int, at_most: int, free: Resources) -> Load:
        """Raise one amount of a load as far as fits, by bisection. `at_most` usually fits, so it is tried first."""
        low, high = load[index], at_most
        amount = high
        while low < high:
            larger = (*load[:index], amount, *load[index + 1 :])
            need = self._compute_need(larger)
            if need is not None and holds(free, need):
                load, low = larger, amount
            else:
                high = amount - 1
            amount = divide_up(low + high, 2)
        return load


@lru_cache(maxsize=16384)
def fit_of(demand: Demand, capacity: Capacity) -> Fit | None:
    """None if an empty node cannot hold the least that the job puts on one."""
    fit = Fit(demand, capacity)
    return fit if fit.min_need else None
