"""The CPU time of replaying real traces, beside the last release's; and whether a sweep uses every core.

python -m benchmarks.simulate [--jobs N] [nasa] [kth] [crowded] [large] [sweep]
"""

import argparse
import gzip
import json
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import release
from benchmarks.waste import KTH, NASA, TRACES

CASES = ("nasa", "kth", "crowded", "large", "sweep")
TARGET_SHARE = 1 / 3  # of the release's CPU time
LARGE_JOBS, LARGE_NODES, LARGE_TARGET_SECONDS = 40_000, 10_000, 300
TARGET_CORES_USED = 0.8  # as a share of all; the last replay of a sweep may end alone
WEEK = 7 * 24 * 3600


def replay(tree: Path, trace: Path, nodes: int, policy: str, jobs: int, against: float = 0) -> float:
    """Prints a row, and returns the CPU time."""
    script = str(release.CHECKOUT / "benchmarks/one_replay.py")
    result = json.loads(release.run_python(tree, "-P", script, str(trace), str(nodes), policy, str(jobs)))
    name = policy if tree == release.CHECKOUT else f"{policy}, at {release.COMMIT}"
    share = f"  {result['seconds'] / against:.2f} of the release's time" if against else ""
    print(
        f"  {name:18} {result['seconds']:6.1f} s  {result['jobs']:,} jobs  {result['passes']:7,} passes"
        f"  {result['boots']:7,} boots  {result['node_hours']:,.0f} node-hours{share}",
        flush=True,
    )
    return float(result["seconds"])


def against_the_release(trace: Path, nodes: int, jobs: int) -> bool:
    """The release has no "auto", so both policies are compared with its fixed settings."""
    print(f"{trace.name} on {nodes:,} nodes")
    replay(release.CHECKOUT, trace, nodes, "timer", jobs)
    before = replay(release.installed(), trace, nodes, "fixed", jobs)
    now = [replay(release.CHECKOUT, trace, nodes, policy, jobs, before) for policy in ("fixed", "auto")]
    return max(now) <= TARGET_SHARE * before


def write_large_trace(path: Path) -> None:
    """All the weeks of both traces, laid over each other. That keeps about 4,000 nodes busy for a week."""
    rows = []
    for trace in (KTH, NASA):
        with gzip.open(trace, "rt") as lines:
            rows += [line.split() for line in lines if line.strip() and not line.startswith(";")]
    with path.open("w") as swf:
        for number, submitted, *rest in rows[:LARGE_JOBS]:
            print(number, int(submitted) % WEEK, *rest, file=swf)


def on_a_large_cluster(jobs: int) -> bool:
    print(f"{LARGE_JOBS:,} jobs in one week, on {LARGE_NODES:,} nodes")
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "large.swf")
        write_large_trace(trace)
        policies = ("timer", "fixed", "auto", "power saving")
        times = [replay(release.CHECKOUT, trace, LARGE_NODES, policy, jobs) for policy in policies]
    return max(times) < LARGE_TARGET_SECONDS


def sweep() -> bool:
    def cpu_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    began, cpu_before = time.monotonic(), cpu_seconds()
    release.run_python(release.CHECKOUT, "-m", "nodeops", "simulate", str(NASA), "--sweep", "1m,30m")
    seconds, cores = time.monotonic() - began, len(os.sched_getaffinity(0))
    used = (cpu_seconds() - cpu_before) / seconds
    print(f"A sweep of {NASA.name} took {seconds:.0f} s, and used {used:.2f} of {cores} cores")
    return used >= TARGET_CORES_USED * cores


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--jobs", type=int, default=LARGE_JOBS, help="replay only the first N of each trace")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    if not (KTH.exists() and NASA.exists()):
        print(f"skipped: {TRACES} lacks the traces; the Parallel Workloads Archive has them")
        return 0
    runs = {
        "nasa": lambda: against_the_release(NASA, 800, options.jobs),
        "kth": lambda: against_the_release(KTH, 1300, options.jobs),
        "crowded": lambda: against_the_release(KTH, 100, options.jobs),
        "large": lambda: on_a_large_cluster(options.jobs),
        "sweep": sweep,
    }
    missed = [name for name in options.cases if not runs[name]()]
    if missed:
        print(f"MISSED the target: {', '.join(missed)}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
