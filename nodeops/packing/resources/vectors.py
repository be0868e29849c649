"""Amounts of resources as tuples of numbers, and the arithmetic on them.

They are plain tuples because they serve as dictionary keys and are sorted, millions of times in a large queue.
"""

from operator import le

# What a node has free, or what a job needs of it: any counters, then CPUs, then megabytes of memory.
# A counter is for a device, or for CPUs under a limit; `Capacity` knows which is which. Most nodes have none.
# A node with 2 GPUs, 16 CPUs and 64,000 MB is (2, 16, 64000), and without the GPUs it is (16, 64000).
Resources = tuple[int, ...]
CPUS = -2
MEMORY = -1
WITHOUT_COUNTERS = 2  # the length of a tuple that has only CPUs and memory

# What a job spreads over its nodes: its tasks, then each of its `gres_per_job`. `-n 8 --gpus=2` is (8, 2).
Load = tuple[int, ...]
TASKS = 0


def holds(free: Resources, need: Resources) -> bool:
    if len(need) == WITHOUT_COUNTERS:  # the usual case, spelled out for speed
        return need[0] <= free[0] and need[1] <= free[1]
    return all(map(le, need, free))


def times_it_fits(free: Resources, need: Resources) -> int:
    """How many jobs with this need the free resources hold."""
    times = free[CPUS] // need[CPUS]
    if need[MEMORY] and free[MEMORY] // need[MEMORY] < times:
        times = free[MEMORY] // need[MEMORY]
    if len(need) > WITHOUT_COUNTERS:
        for counter in range(len(need) - WITHOUT_COUNTERS):
            if need[counter] and free[counter] // need[counter] < times:
                times = free[counter] // need[counter]
    return times


def minus(amounts: tuple[int, ...], each: tuple[int, ...], times: int) -> tuple[int, ...]:
    """`amounts - each * times`, for resources or for loads."""
    if len(amounts) == 2:  # the usual case, spelled out for speed
        return (amounts[0] - each[0] * times, amounts[1] - each[1] * times)
    if len(amounts) == 3:  # a node with one kind of device
        return (amounts[0] - each[0] * times, amounts[1] - each[1] * times, amounts[2] - each[2] * times)
    return tuple([has - takes * times for has, takes in zip(amounts, each, strict=True)])


def fraction_taken(whole: Resources, need: Resources) -> float:
    """How much of a node a need takes, by the resource that it takes most of."""
    if len(whole) == WITHOUT_COUNTERS:
        of_cpus = need[CPUS] / whole[CPUS]
        of_memory = need[MEMORY] / (whole[MEMORY] or 1)
        return of_cpus if of_cpus > of_memory else of_memory
    return max([takes / has for has, takes in zip(whole, need, strict=True) if has])


def is_all_placed(unplaced: Load) -> bool:
    return max(unplaced) <= 0


def devices_first(load: Load) -> Load:
    """A key for sorting loads by size. Devices count before tasks, because they are scarcer than CPUs."""
    return load[::-1]


def divide_up(amount: int, each: int) -> int:
    """Division that rounds up."""
    return -(-amount // each)
