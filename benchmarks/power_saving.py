"""Slurm's own power saving against nodeops, side by side, each on a private Slurm with the same machines.

python -m benchmarks.power_saving [--samples 20] [--seed 0]

Each job has a node of its own, which boots in 1.1 s: Slurm ignores a node that is any quicker.
"""

import argparse
import os
import random
import re
import shlex
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime

from tests.hooks.rig import BOOT_SECONDS, PROGRAMS, hooked_cluster, write_script
from tests.system.cluster import Cluster

DEFAULT, TUNED, NO_PROLOG, NODEOPS = "built-in", "built-in, tuned", "nodeops, no prolog", "nodeops"
START, REGISTERED, REUSE = "sbatch to job start", "registration to job start", "stop to usable"
IDLE_SECONDS = 5
# The sandbox schedules sooner than Slurm does by default. This undoes that, for all four.
SCHEDULING = "SchedulerParameters=batch_sched_delay=3"
# Four of Slurm's 30 s rounds. Each job falls at random in its own slice, so every phase is met alike.
SPAN_SECONDS = 120


def nodes(count: int) -> list[str]:
    return [f"NodeName=c[1-{count}] CPUs=1 RealMemory=1000 State=CLOUD"]


@contextmanager
def built_in(count: int, *conf: str) -> Iterator[Cluster]:
    lines = ["ResumeProgram={dir}/on", "SuspendProgram={dir}/off", f"SuspendTime={IDLE_SECONDS}"]
    files = {"on": "#!/bin/sh\n", "off": "#!/bin/sh\n"}
    with Cluster(
        nodes(count), [*lines, "PrivateData=cloud", SCHEDULING, *conf], files=files, start=False
    ) as cluster:
        for name, switch in (("on", cluster.power.start), ("off", cluster.power.stop)):
            write_script(
                cluster.slurm.dir / name,
                f"exec </dev/null >/dev/null 2>&1; PATH={shlex.quote(cluster.slurm.env['PATH'])}\n"
                f'for node in $(scontrol show hostnames "$1"); do {shlex.join(switch[:-1])} "$node"; done',
            )
        cluster.power.delay_boot(BOOT_SECONDS)
        yield cluster


@contextmanager
def with_nodeops(count: int, hooks: list[str]) -> Iterator[Cluster]:
    defaults = ("poll_interval", "lease", "providers.switch.poll_interval", "providers.switch.list_lag")
    settings = dict.fromkeys(defaults) | {
        "pools.main.demand": "scheduler",
        "pools.main.idle_timeout": IDLE_SECONDS,
    }
    partition = "PartitionName=main Nodes=ALL Default=YES SuspendTime=INFINITE"
    with hooked_cluster(nodes(count), [partition, SCHEDULING], settings, hooks) as cluster:
        cluster.up()
        yield cluster


def measure(cluster: Cluster, moments: list[float]) -> dict[str, list[float]]:
    names = cluster.slurm.node_names
    due = [(time.time() + moment, node) for moment, node in zip(moments, names, strict=True)]
    deadline = time.time() + SPAN_SECONDS + 150
    submitted: dict[str, float] = {}
    usable: dict[str, float] = {}
    while len(usable) < len(names):
        if time.time() > deadline:
            raise SystemExit(f"not usable again: {sorted(set(names) - usable.keys())}\n{cluster.dump()}")
        if due and time.time() >= due[0][0]:
            node = due.pop(0)[1]
            submitted[node] = time.time()
            cluster.slurm.submit(f"date +%s.%N > {cluster.dir}/began-{node}", "-w", node)
        if stopped := switched_off(cluster).keys() - usable.keys():
            usable |= dict.fromkeys(stopped & allocatable(cluster), time.time())
        time.sleep(0.1)
    began = {node: float((cluster.dir / f"began-{node}").read_text()) for node in names}
    registered, off = registrations(cluster), switched_off(cluster)
    return {
        START: [began[node] - submitted[node] for node in names],
        REGISTERED: [began[node] - registered[node] for node in names],
        REUSE: [usable[node] - off[node] for node in names],
    }


def switched_off(cluster: Cluster) -> dict[str, float]:
    return {line.node: line.time for line in cluster.power.journal() if line.action == "off" and line.changed}


def allocatable(cluster: Cluster) -> set[str]:
    rows = cluster.slurm.run("sinfo", "-h", "-N", "-O", "NodeList: ,StateComplete: ").stdout.splitlines()
    states = {row.split()[0]: set(row.split()[1].split("+")) - {"not_responding"} for row in rows}
    return {node for node, flags in states.items() if flags == {"idle", "cloud", "powered_down"}}


def registrations(cluster: Cluster) -> dict[str, float]:
    log = (cluster.slurm.dir / "slurmctld.log").read_text()
    found = re.findall(r"^\[(\S+)\] Node (\S+) now responding", log, re.MULTILINE)
    return {node: datetime.fromisoformat(when).timestamp() for when, node in reversed(found)}


def report(results: dict[str, dict[str, list[float]]]) -> bool:
    for what in (START, REGISTERED, REUSE):
        print(f"\n{what + ', s':30}" + "".join(f"{name:>8}" for name in ("least", "median", "mean", "most")))
        for name, figures in results.items():
            summary = (each(figures[what]) for each in (min, statistics.median, statistics.mean, max))
            print(f"{name:30}" + "".join(f"{each:8.2f}" for each in summary))

    def median(name: str, what: str) -> float:
        return statistics.median(results[name][what])

    gain, by_prolog = (median(name, START) - median(NODEOPS, START) for name in (DEFAULT, NO_PROLOG))
    print(f"\nA job starts {gain:.1f} s sooner, and the prolog accounts for {by_prolog:.1f} s.")
    targets = [
        (f"{START}, share of built-in", median(NODEOPS, START) / median(DEFAULT, START), 0.25),
        (f"{REUSE}, share of built-in", median(NODEOPS, REUSE) / median(DEFAULT, REUSE), 0.1),
        (f"{REGISTERED}, s", median(NODEOPS, REGISTERED), 1),
    ]
    for what, figure, most in targets:
        print(f"{what:42}{figure:6.3f}   at most {most:g}: {'met' if figure <= most else 'MISSED'}")
    return all(figure <= most for _, figure, most in targets)


def main() -> int:
    parser = argparse.ArgumentParser(description="Slurm's own power saving against nodeops.")
    parser.add_argument("--samples", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if (count := options.samples) < 2:
        parser.error("--samples must be at least 2")
    chance = random.Random(options.seed)
    moments = [(index + chance.random()) * SPAN_SECONDS / count for index in range(count)]
    with ExitStack() as stack:
        clusters = {
            DEFAULT: stack.enter_context(built_in(count)),
            TUNED: stack.enter_context(
                built_in(count, "SlurmctldParameters=power_save_interval=1", "SuspendTimeout=5")
            ),
            NO_PROLOG: stack.enter_context(
                with_nodeops(count, [each for each in PROGRAMS if each != "prolog"])
            ),
            NODEOPS: stack.enter_context(with_nodeops(count, list(PROGRAMS))),
        }
        with ThreadPoolExecutor(len(clusters)) as threads:
            results = list(threads.map(lambda cluster: measure(cluster, moments), clusters.values()))
    print(f"{count} jobs each; {os.cpu_count()} cores at load {os.getloadavg()[0]:.1f}")
    return 0 if report(dict(zip(clusters, results, strict=True))) else 1


if __name__ == "__main__":
    sys.exit(main())
