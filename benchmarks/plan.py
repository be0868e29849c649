"""The CPU time of one `plan()` on a large cluster, beside the last release's, and at ten times the size.

python -m benchmarks.plan [CASE ...] [--nodes 10000] [--scale 10] [--repeats 5]    # --scale 1: only the first size

The release and this checkout take turns, each in a process of its own. Each time is the best of the repeats. So it is
that of a worker that has made a pass before; `benchmarks.passes` times a first pass.
"""

import argparse
import gc
import random
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from benchmarks import release
from nodeops.host.garbage_collector import collect_less_often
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
from nodeops.plan import plan
from nodeops.settings import Budget, Settings, settings_from

TARGET_SHARE = 0.5  # of the release's time, for the empty cluster
TARGET_GROWTH = 1.2  # times the growth in size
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


class Case(NamedTuple):
    states: list[State]
    has_jobs: bool = True
    is_at_max_nodes: bool = False
    budget_per_node: float = 0  # The release has no budgets.


HALF = [State.OFF, State.OFF, State.OFF, State.BOOTING, State.IDLE, State.BUSY]
CASES = {
    "empty": Case([State.OFF]),
    "half booted": Case(HALF),
    "full": Case([State.BUSY]),
    "at max_nodes": Case(HALF, is_at_max_nodes=True),
    "ample budget": Case(HALF, budget_per_node=1000),
    "tight budget": Case(HALF, budget_per_node=25),
    "idle, all off": Case([State.OFF], has_jobs=False),
    "idle, all busy": Case([State.BUSY], has_jobs=False),
}
# The release makes the same cases with its own types, and times one for each line that it reads.
IN_THE_RELEASE = """
import sys
from benchmarks.plan import cases, collect_less_often, seconds_of
collect_less_often()
case = next(case for name, case in cases(int(sys.argv[2])) if name == sys.argv[1])
for _ in sys.stdin:
    print(seconds_of(*case), flush=True)
"""


def make_case(name: str, nodes: int) -> tuple[Snapshot, Settings]:
    case = CASES[name]
    settings = make_settings(nodes, {"max_nodes": nodes // 2} if case.is_at_max_nodes else {})
    snapshot = make_snapshot(
        settings, make_queue(nodes * JOBS_PER_NODE) if case.has_jobs else Queue(), case.states
    )
    return (
        with_budget(snapshot, settings, case.budget_per_node * nodes)
        if case.budget_per_node
        else (snapshot, settings)
    )


@contextmanager
def timer_of_release(name: str, nodes: int) -> Iterator[Callable[[], float]]:
    tree = release.installed()
    command = [str(tree / ".venv/bin/python"), "-c", IN_THE_RELEASE, name, str(nodes)]
    with subprocess.Popen(
        command, cwd=tree, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:

        def seconds() -> float:
            assert child.stdin and child.stdout
            print(file=child.stdin, flush=True)
            return float(child.stdout.readline())

        yield seconds


def seconds_of(snapshot: Snapshot, settings: Settings) -> float:
    gc.collect()
    began = time.process_time()
    plan(snapshot, settings, NOW)
    return time.process_time() - began


def megabytes_of(snapshot: Snapshot, settings: Settings) -> float:
    tracemalloc.start()
    plan(snapshot, settings, NOW)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def size_parser(description: str | None, repeats: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--scale", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=repeats)
    return parser


def measure(name: str, nodes: int, scale: int, repeats: int) -> bool:
    """Prints a line, and returns whether the case meets its targets."""
    small = make_case(name, nodes)
    ours, theirs = [], []
    with ExitStack() as stack:
        in_release = (
            None if CASES[name].budget_per_node else stack.enter_context(timer_of_release(name, nodes))
        )
        for _ in range(repeats):
            if in_release:
                theirs.append(in_release())
            ours.append(seconds_of(*small))
    seconds, misses = min(ours), []
    line = f"{name:14} {seconds:.3f} s {megabytes_of(*small):5.1f} MB"
    if theirs:
        line += f" | release {min(theirs):.3f} s, ratio {seconds / min(theirs):.2f}"
    if name == "empty" and seconds > TARGET_SHARE * min(theirs):
        misses.append("ratio")
    if scale > 1:
        large = make_case(name, nodes * scale)
        later = min(seconds_of(*large) for _ in range(min(repeats, 2)))
        line += f" | {scale} times the size {later:.2f} s (x{later / seconds:.1f})"
        # A pass without jobs is so short that its growth shows only how much of it the processor's cache holds.
        if CASES[name].has_jobs and later > TARGET_GROWTH * scale * seconds:
            misses.append("growth")
    print(line + "".join(f"; {each} MISSED" for each in misses), flush=True)
    return not misses


def main() -> int:
    parser = size_parser(__doc__, repeats=5)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"all by default: {'; '.join(CASES)}")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]!r}; the cases are: {'; '.join(CASES)}")
    collect_less_often()  # as the service does
    print(
        f"{options.nodes} nodes, {options.nodes * JOBS_PER_NODE} jobs, {SHAPES} shapes; best CPU time, peak memory"
    )
    print(f"targets: when empty, {TARGET_SHARE} of the time of {release.COMMIT}", end="")
    growth = (
        f"; with jobs, {TARGET_GROWTH * options.scale:g} times the time at {options.scale} times the size"
    )
    print(growth if options.scale > 1 else "")
    met = [measure(name, options.nodes, options.scale, options.repeats) for name in options.cases or CASES]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
