"""Turns a job's request, as squeue prints it, into `Shape`s: the nodes, CPUs, memory and GRES that it needs."""

from collections.abc import Sequence
from math import ceil

from msgspec.structs import replace

from nodeops.model import CpuLayout, Gres, Shape
from nodeops.schedulers.slurm import values
from nodeops.schedulers.slurm.cluster.config import Config, Partition
from nodeops.schedulers.slurm.jobs.constraints import ANY, Choices, Constraint, both, parse_constraint
from nodeops.schedulers.slurm.jobs.request_details import RequestDetails
from nodeops.schedulers.slurm.jobs.squeue import JobRequest
from nodeops.schedulers.slurm.nodes.hardware import GPU_SLICES


def parse_shapes(
    request: JobRequest,
    config: Config,
    partitions: Sequence[Partition],
    details: RequestDetails | None = None,
) -> tuple[Shape, ...]:
    """One shape, or several if a constraint counts nodes. `partitions` are those that may run the job."""
    details = details or RequestDetails()
    constraint = parse_constraint(values.given(request.constraint))
    required = tuple(values.names(request.required))
    cpus_per_task = values.number(request.cpus_per_task) or 1
    cpus_per_gpu = _gpus(values.job_gres(request.cpus_per_gres))
    nodes, tasks, tasks_per_node = _nodes_and_tasks(request, partitions, cpus_per_task, cpus_per_gpu)
    # A job may get just one socket of a node, whatever --sockets-per-node says.
    per_socket = values.job_gres(request.per_socket)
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
        cpus_per_gpu=cpus_per_gpu,
        layout=_layout(request),
        # `-n6 -w n1` can read as a job of one node, and still take more.
        is_estimate=bool(required) and tasks > nodes,
    )
    if _is_range(shape, config, partitions):
        shape = replace(shape, wants_most_nodes=True)
    if (min_cpus := values.number(request.min_cpus)) > cpus_per_task * (tasks_per_node or 1):
        shape = replace(shape, min_cpus_per_node=min_cpus)
    shape = _with_gpu_options(shape, details, config)
    shape = _with_memory(shape, request, details, config, partitions)
    return _split_by_feature(shape, constraint) if constraint.counted else (shape,)


def _nodes_and_tasks(
    request: JobRequest, partitions: Sequence[Partition], cpus_per_task: int, cpus_per_gpu: int
) -> tuple[int, int, int]:
    """The fewest nodes that will do, the tasks, and the tasks on each node (0 for any number)."""
    nodes = _requested_nodes(request)
    tasks = max(nodes, _tasks(request, cpus_per_task, cpus_per_gpu))
    tasks_per_node = values.number(request.tasks_per_node)
    if tasks < values.number(request.tasks):  # --overcommit
        tasks_per_node = 0
    if tasks_per_node:
        nodes = max(nodes, ceil(tasks / tasks_per_node))
    partitions_minimum = min((partition.min_nodes for partition in partitions), default=0)
    return max(nodes, partitions_minimum), tasks, tasks_per_node


def _requested_nodes(request: JobRequest) -> int:
    """squeue's number of nodes is a guess, or the top of a range. Only the totals have the least that will do."""
    return values.number(values.totals(request.totals).get("node", request.max_nodes)) or 1


def _with_gpu_options(shape: Shape, details: RequestDetails, config: Config) -> Shape:
    asks_for_slices = any(gres.name in GPU_SLICES for gres in (*shape.gres_per_node, *shape.gres_per_task))
    if asks_for_slices and not config.shards_span_gpus:
        shape = replace(shape, slices_of_one_device=True)
    if details.tasks_per_gpu:
        shape = _with_gpus_for_tasks(shape, details.tasks_per_gpu)
    return shape


def _with_memory(
    shape: Shape,
    request: JobRequest,
    details: RequestDetails,
    config: Config,
    partitions: Sequence[Partition],
) -> Shape:
    if per_gpu := _gpus(values.job_gres(request.memory_per_gres)):
        return replace(shape, memory_per_gpu_mb=per_gpu)
    memory = values.megabytes(request.memory)
    if not memory:  # --mem=0
        return replace(shape, all_memory=config.shares_memory)
    if _is_memory_per_cpu(request, details, config, partitions):
        return replace(shape, memory_per_cpu_mb=memory)
    return replace(shape, memory_per_node_mb=memory)


def _tasks(request: JobRequest, cpus_per_task: int, cpus_per_gpu: int) -> int:
    """How many tasks need CPUs of their own."""
    cpus, tasks = values.number(request.cpus), values.number(request.tasks)
    if cpus < tasks:  # --overcommit
        return cpus // cpus_per_task
    # NumCPUs is no guide when Slurm has changed the CPUs per task, for --cpus-per-gpu or for MaxMemPerCPU.
    # 22.05 leaves it as it was, and later releases add the CPUs of each GPU.
    return tasks if cpus_per_gpu else max(tasks, cpus // cpus_per_task)


def _is_range(shape: Shape, config: Config, partitions: Sequence[Partition]) -> bool:
    """Whether the user gave a range of nodes. For `-n8` on an older Slurm, `JobDemand.spread` corrects the answer."""
    # From 26.05, `-n8` reads as 1 to 8 nodes, or to the partition's limit.
    implied = {shape.tasks, *(gres.count for gres in shape.gres_per_job), *(p.max_nodes for p in partitions)}
    return shape.max_nodes > shape.nodes and (config.version < (25, 5) or shape.max_nodes not in implied)


def _is_exclusive(request: JobRequest, config: Config, partitions: Sequence[Partition]) -> bool:
    asked = request.sharing in (("NODE", "TOPO") if config.version >= (26, 5) else ("NO", "TOPO"))
    return asked or config.whole_nodes or (bool(partitions) and all(p.exclusive for p in partitions))


def _is_memory_per_cpu(
    request: JobRequest, details: RequestDetails, config: Config, partitions: Sequence[Partition]
) -> bool:
    """squeue prints --mem and --mem-per-cpu alike, but the job's total tells them apart."""
    if details.memory_is_per_cpu is not None:
        return details.memory_is_per_cpu
    totals, amount = values.totals(request.totals), values.megabytes(request.memory)
    total = values.megabytes(totals.get("mem", ""))
    error_per_cpu = abs(total - amount * values.number(request.cpus))
    error_per_node = abs(total - amount * _requested_nodes(request))
    if error_per_cpu != error_per_node:
        return error_per_cpu < error_per_node
    # With one CPU a node, the total is the same either way.
    # Until scontrol has been asked, only a default is taken to be per CPU.
    return amount in (config.default_memory_per_cpu_mb, *(p.default_memory_per_cpu_mb for p in partitions))


def _with_gpus_for_tasks(shape: Shape, tasks_per_gpu: int) -> Shape:
    """`-n4 --ntasks-per-gpu=2` needs two GPUs, which squeue does not show."""
    lacking = ceil(shape.tasks / tasks_per_gpu) - _gpus(shape.gres_per_job)
    if lacking <= 0 or _gpus(shape.gres_per_node):
        return shape
    asked = next((gres for gres in shape.gres_per_job if gres.name == "gpu"), Gres("gpu", 0))
    others = [gres for gres in shape.gres_per_job if gres != asked]
    return replace(
        shape, gres_per_job=(*others, replace(asked, count=asked.count + lacking)), is_estimate=True
    )


def _layout(request: JobRequest) -> CpuLayout | None:
    layout = CpuLayout(
        min_sockets=values.number(request.sockets),
        min_cores_per_socket=values.number(request.cores),
        threads_per_core=values.number(request.threads),
        tasks_per_core=values.number(request.tasks_per_core),
        tasks_per_socket=values.number(request.tasks_per_socket),
        # --thread-spec reads "2 Threads" here, and is left to the node search.
        system_cores=int(request.core_spec) if request.core_spec.isdecimal() else 0,
    )
    return None if layout == CpuLayout() else layout


def _split_by_feature(shape: Shape, constraint: Constraint) -> tuple[Shape, ...]:
    """`[a*1&b*2]` needs nodes of several kinds at once, as a heterogeneous job does. Each kind gets a shape."""
    kinds = _kinds_of_node(shape, constraint)
    if shape.required and len(kinds) > 1:
        raise ValueError("it has both --nodelist and a --constraint that counts nodes by feature")
    nodes = sum(count for _, count in kinds)
    # The tasks and GRES are divided evenly here, though Slurm need not do so.
    is_estimate = shape.tasks > nodes or bool(shape.gres_per_job)
    return tuple(
        replace(
            shape,
            nodes=count,
            max_nodes=count,
            wants_most_nodes=False,
            same_network=len(kinds) > 1,
            tasks=ceil(shape.tasks * count / nodes),
            gres_per_job=tuple(replace(g, count=ceil(g.count * count / nodes)) for g in shape.gres_per_job),
            features=() if choices == ANY else choices,
            is_estimate=is_estimate,
        )
        for choices, count in kinds
    )


def _kinds_of_node(shape: Shape, constraint: Constraint) -> list[tuple[Choices, int]]:
    """The features of each kind, and how many nodes of it the job needs."""
    kinds = [(both(constraint.choices, choices), count) for choices, count in constraint.counted if count]
    other_nodes = shape.nodes - sum(count for _, count in kinds)
    if other_nodes > 0:
        # The other nodes of `[a*1&b*1]` must have one of those features too, while those of `a*1` need none.
        any_counted = tuple(choice for choices, _ in kinds for choice in choices)
        kinds.append((any_counted if len(kinds) > 1 else constraint.choices, other_nodes))
    return kinds


def _gpus(gres: Sequence[Gres]) -> int:
    return sum(one.count for one in gres if one.name == "gpu")
