"""The made-up cluster and queue that several benchmarks plan for."""

import random

from msgspec.structs import replace

from nodeops.model import (
    SCHEDULER,
    Gres,
    Hardware,
    Job,
    JobGroup,
    Machine,
    MachineRecord,
    NodeRecord,
    Poll,
    Queue,
    RunningJob,
    SchedulerNode,
    SchedulerView,
    Shape,
    Snapshot,
    Spending,
    Spent,
    provider_poll,
)
from nodeops.model.lifecycle import State
from nodeops.settings import Budget, Settings, settings_from

JOBS_PER_NODE = 5
SHAPES = 500
NOW = 1e9
# CPUs, gigabytes, GPUs
SIZES = [(cpus, cpus * each, 0) for cpus in (8, 16, 32, 64) for each in (2, 8)] + [(32, 256, 4), (64, 512, 8)]


def make_settings(nodes: int, limits: dict[str, int]) -> Settings:
    pools = {
        f"p{number}": {
            "provider": "any",
            "nodes": f"p{number}n[1-{nodes // len(SIZES)}]",
            "price_per_hour": round(0.03 * cpus + 0.004 * gigabytes + 2 * gpus, 3),
        }
        for number, (cpus, gigabytes, gpus) in enumerate(SIZES)
    }
    provider = {"type": "command", "start": ["true"], "stop": ["true"], "list": ["true"]}
    return settings_from(
        {"cluster": "bench", "providers": {"any": provider}, "pools": pools, "limits": limits}
    )


def make_queue(jobs: int) -> Queue:
    """Shapes are mixed at random through the ranks, which is the hardest order to group."""
    dice = random.Random(0)
    shapes: dict[Shape, list[Job]] = {}
    while len(shapes) < SHAPES:
        nodes = dice.choice([1] * 18 + [2, 4])
        shape = Shape(
            nodes=nodes,
            max_nodes=nodes,
            tasks=nodes,
            cpus_per_task=dice.choice([1, 1, 2, 2, 4, 4, 8, 16]),
            memory_per_node_mb=dice.randint(1, 64) * 512,
            gres_per_node=(Gres("gpu", dice.choice([1, 2])),) if dice.random() < 0.1 else (),
        )
        shapes[shape] = []
    for rank, similar in enumerate(dice.choices(list(shapes.values()), k=jobs)):
        similar.append(Job(str(rank), rank))
    return Queue(tuple(JobGroup((shape,), tuple(similar)) for shape, similar in shapes.items() if similar))


def make_snapshot(settings: Settings, queue: Queue, states: list[State]) -> Snapshot:
    """The nodes of each pool take `states` in turn."""
    records, nodes, machines = {}, {}, []
    for (pool_name, pool), (cpus, gigabytes, gpus) in zip(settings.pools.items(), SIZES, strict=True):
        hardware = Hardware(cpus, memory_mb=gigabytes * 1024, gres=(Gres("gpu", gpus),) if gpus else ())
        weight = round(pool.price_per_hour * 1000)
        for index, name in enumerate(pool.nodes):
            state, machine = states[index % len(states)], None
            node = SchedulerNode(name, hardware, down=True, our_reason="off", weight=weight)
            if state is not State.OFF:
                machines.append(Machine(name, name))
                joined = state is not State.BOOTING
                machine = MachineRecord(
                    NOW - 60, 900, accepted=True, reported=machines[-1], listed=True, joined=joined
                )
                node = replace(node, up=True, down=False, our_reason="", registration="1") if joined else node
            if state is State.BUSY:
                node = replace(
                    node, jobs=(RunningJob(name),), used_cpus=cpus - index % 3, used_memory_mb=1024
                )
            deadline = NOW + 840 if state is State.BOOTING else 0
            records[name] = NodeRecord(name, pool_name, state, NOW - 60, deadline=deadline, machine=machine)
            nodes[name] = node
    polls = {SCHEDULER: Poll(NOW), provider_poll("any"): Poll(NOW)}
    return Snapshot(records, SchedulerView(nodes, queue), {"any": tuple(machines)}, polls)


def with_budget(snapshot: Snapshot, settings: Settings, amount: float) -> tuple[Snapshot, Settings]:
    """No job has a time limit, so each counts for a day. That costs 100 for the average node."""
    spending = Spending(NOW, {"all": Spent(0, 0)})
    return replace(snapshot, spending=spending), settings.model_copy(
        update={"budgets": {"all": Budget(amount=amount)}}
    )
