"""The CPU time of one `plan()` on a large cluster, beside the last release's, and at ten times the size.

python -m benchmarks.plan [CASE ...] [--nodes 10000] [--scale 10] [--repeats 5]    # --scale 1: only the first size

The release and this checkout take turns, each in a process of its own. Each time is the best of the repeats. So it is
that of a worker that has made a pass before; `benchmarks.passes` times a first pass.
"""

import argparse
import gc
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from benchmarks import release
from benchmarks.large_cluster import (
    JOBS_PER_NODE,
    NOW,
    SHAPES,
    make_queue,
    make_settings,
    make_snapshot,
    with_budget,
)
from nodeops.host.garbage_collector import collect_less_often
from nodeops.model import (
    Queue,
    Snapshot,
)
from nodeops.model.lifecycle import State
from nodeops.plan import plan
from nodeops.settings import Settings

TARGET_SHARE = 0.5  # of the release's time, for the empty cluster
TARGET_GROWTH = 1.2  # times the growth in size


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
