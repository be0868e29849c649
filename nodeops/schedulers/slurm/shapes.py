"""Turns what squeue says that a job asks for into shapes."""

from collections.abc import Sequence
from math import ceil

from msgspec.structs import replace

from nodeops.model import Gres, Shape
from nodeops.schedulers.slurm import values
from nodeops.schedulers.slurm.cluster import Config, Partition
from nodeops.schedulers.slurm.constraints import ANY, Constraint, both, parse_constraint
from nodeops.schedulers.slurm.jobs import Request


def parse_shapes(
    request: Request, config: Config, partitions: Sequence[Partition], threads_per_core: int = 1
) -> tuple[Shape, ...]:
    """One shape, or several if a constraint counts nodes. `partitions` are those that may run the job."""
    totals = dict(term.partition("=")[::2] for term in values.words(request.totals))
    constraint = parse_constraint(values.given(request.constraint))
    required = tuple(values.names(request.required))
    cpus_per_task = values.number(request.cpus_per_task) or 1
    tasks_per_node = values.number(request.tasks_per_node)
    # NumNodes is a guess, or the top of a range. Only the totals hold the least that will do.
    least = values.number(totals.get("node", request.max_nodes)) or 1
    cpus = values.number(request.cpus)
    tasks = max(least, cpus // cpus_per_task)
    if tasks < values.number(request.tasks):  # --overcommit
        tasks_per_node = 0
    nodes = max(least, ceil(tasks / tasks_per_node) if tasks_per_node else 0)
    nodes = max(nodes, min((partition.min_nodes for partition in partitions), default=0))
    sockets = values.number(request.sockets) or 1
    per_socket = [replace(gres, count=gres.count * sockets) for gres in values.job_gres(request.per_socket)]
    shape = Shape(
        partitions=tuple(partition.name for partition in partitions),
        nodes=nodes,
        max_nodes=max(nodes, values.number(request.max_nodes)),
        tasks=max(tasks, nodes),
        cpus_per_task=cpus_per_task,
        tasks_per_node=tasks_per_node,
        tmp_per_node_mb=values.megabytes(request.tmp),
        gres_per_node=(*values.job_gres(request.per_node), *per_socket),
        gres_per_job=values.job_gres(request.per_job),
        gres_per_task=values.job_gres(request.per_task),
        features=() if constraint.choices == ANY else constraint.choices,
        same_features=constraint.same,
        required=required,
        excluded=tuple(values.names(request.excluded)),
        exclusive=_is_exclusive(request, config, partitions),
        reservation=values.given(request.reservation),
    )
    if (min_cpus := values.number(request.min_cpus)) > cpus_per_task * (tasks_per_node or 1):
        shape = replace(shape, min_cpus_per_node=min_cpus)
    defaults = {config.default_memory_per_cpu_mb, *(p.default_memory_per_cpu_mb for p in partitions)}
    shape = _with_memory(shape, request, values.megabytes(totals.get("mem", "")), least, defaults, config)
    shape = _with_cpus_for_gpus(shape, _gpus(values.job_gres(request.cpus_per_gres)))
    if threads := values.number(request.threads):
        shape = _with_idle_threads(shape, threads_per_core // threads)
    return _by_count(shape, constraint) if constraint.counted else (shape,)


def _is_exclusive(request: Request, config: Config, partitions: Sequence[Partition]) -> bool:
    asked = request.sharing in (("NODE", "TOPO") if config.version >= (26, 5) else ("NO", "TOPO"))
    return asked or config.whole_nodes or (bool(partitions) and all(p.exclusive for p in partitions))


def _with_memory(
    shape: Shape, request: Request, total: int, nodes: int, defaults_per_cpu: set[int], config: Config
) -> Shape:
    if per_gpu := _gpus(values.job_gres(request.memory_per_gres)):
        return replace(shape, memory_per_gpu_mb=per_gpu)
    if not (amount := values.megabytes(request.memory)):
        return replace(shape, all_memory=config.shares_memory)
    # squeue prints --mem and --mem-per-cpu alike, but the total tells them apart. With one CPU a node it
    # cannot, and then only a default is taken to be per CPU.
    error_per_cpu = abs(total - amount * values.number(request.cpus))
    error_per_node = abs(total - amount * nodes)
    if error_per_cpu < error_per_node or (error_per_cpu == error_per_node and amount in defaults_per_cpu):
        return replace(shape, memory_per_cpu_mb=amount)
    return replace(shape, memory_per_node_mb=amount)


def _with_cpus_for_gpus(shape: Shape, cpus_per_gpu: int) -> Shape:
    if not cpus_per_gpu:
        return shape
    for_task = max(
        _gpus(shape.gres_per_task) * cpus_per_gpu,
        ceil(_gpus(shape.gres_per_job) * cpus_per_gpu / shape.tasks),
    )
    return replace(
        shape,
        cpus_per_task=max(shape.cpus_per_task, for_task),
        min_cpus_per_node=max(shape.min_cpus_per_node, _gpus(shape.gres_per_node) * cpus_per_gpu),
    )


def _with_idle_threads(shape: Shape, factor: int) -> Shape:
    """A job that uses only some threads of each core takes up the others too."""
    if factor <= 1:
        return shape
    return replace(
        shape,
        cpus_per_task=shape.cpus_per_task * factor,
        min_cpus_per_node=shape.min_cpus_per_node * factor,
        memory_per_cpu_mb=ceil(shape.memory_per_cpu_mb / factor),
    )


def _by_count(shape: Shape, constraint: Constraint) -> tuple[Shape, ...]:
    """`[a*1&b*2]` needs nodes of several kinds at once, as a heterogeneous job does."""
    kinds = [(both(constraint.choices, choices), count) for choices, count in constraint.counted if count]
    nodes = max(shape.nodes, sum(count for _, count in kinds))
    if others := nodes - sum(count for _, count in kinds):
        kinds.append((constraint.choices, others))
    if shape.required and len(kinds) > 1:
        raise ValueError("it both names nodes and counts them by feature")
    return tuple(
        replace(
            shape,
            nodes=count,
            max_nodes=count,
            tasks=ceil(shape.tasks * count / nodes),
            gres_per_job=tuple(replace(g, count=ceil(g.count * count / nodes)) for g in shape.gres_per_job),
            features=() if choices == ANY else choices,
        )
        for choices, count in kinds
    )


def _gpus(gres: Sequence[Gres]) -> int:
    return sum(one.count for one in gres if one.name == "gpu")
