"""Slurm's own power saving against nodeops and its last release, each on a private Slurm with the same machines.

python -m benchmarks.power_saving [--cycles 6] [--short-jobs] [--each]

Each job has a node of its own, which boots in 1.1 s: Slurm ignores a node that is any quicker.

Slurm looks at configuring jobs every 30 s, so the time that a job takes to start depends on where in that cycle it
was submitted. The jobs are therefore spread evenly over the cycle. For example, 23 jobs come in 6 cycles, one every
7.8 s. Those two numbers have no common factor, so each job falls in another 23rd of the cycle.

Slurm also leaves `batch_sched_delay`, 3 s, between two rounds of scheduling, and the end of a job or the return of a
node brings a round. So that no job delays another, each runs until all have started. With --short-jobs they end
at once, and some wait for that delay.

Slurm allocates nodes in one loop and runs ResumeProgram in another, each once a second. How far apart the two loops
are is chance, and holds for the whole run of a slurmctld. So one cluster's jobs may all wait 0.1 s there, and another's
0.9 s. The "evened" figures count half a second in place of that wait, on every cluster.
"""

import argparse
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from benchmarks import release
from benchmarks.power_saving_clusters import STAGES, built_in, ends_of_stages, note, noted, with_nodeops
from nodeops.schedulers.slurm.slurm_conf.recommended import POWER_SAVE_INTERVAL
from tests.hooks.rig import PROGRAMS
from tests.system.cluster import Cluster

DEFAULT, TUNED, NO_PROLOG, NODEOPS = "built-in", "built-in, tuned", "nodeops, no prolog", "nodeops"
RELEASE, NODEOPS_TUNED = f"nodeops at {release.COMMIT}", "nodeops, tuned"
START, EVENED, REUSE = "sbatch to job start", "the same, evened", "stop to usable"
CYCLE_SECONDS = 30
RECOMMENDED = (
    f"SlurmctldParameters={POWER_SAVE_INTERVAL}"  # by `nodeops slurm-conf`, but not by the release's
)
NO_DELAY = "SchedulerParameters=batch_sched_delay=0"
LEAST_GAIN = {EVENED: 5, REUSE: 10}

Sample = dict[str, float]  # the seconds that one job spent in each stage, and in START, EVENED and REUSE


@dataclass(frozen=True)
class Result:
    samples: list[Sample]
    polls_a_minute: float

    def seconds(self, what: str) -> list[float]:
        return [sample[what] for sample in self.samples if what in sample]


def measure(cluster: Cluster, moments: list[float], job_ends: list[float]) -> Result:
    """Submit a job at each moment, and wait until every node has been stopped and is usable again."""
    names = cluster.slurm.node_names
    due = list(zip(moments, job_ends, names, strict=True))
    submitted: dict[str, float] = {}
    jobs: dict[str, str] = {}
    usable: dict[str, float] = {}
    while len(usable) < len(names):
        if time.time() > job_ends[-1] + 150:
            raise SystemExit(f"not usable again: {sorted(set(names) - usable.keys())}\n{cluster.dump()}")
        if due and time.time() >= due[0][0]:
            _, end, node = due.pop(0)
            submitted[node] = time.time()
            wait = f"left=$(({end:.0f} - $(date +%s))); sleep $((left > 0 ? left : 0))"
            jobs[node] = cluster.slurm.submit(f"{note(cluster, 'launch', node)}; {wait}", "-w", node)
        if stopped := switched_off(cluster).keys() - usable.keys():
            usable |= dict.fromkeys(stopped & allocatable(cluster), time.time())
        time.sleep(min(0.1, max(due[0][0] - time.time(), 0)) if due else 0.1)

    samples, off = [], switched_off(cluster)
    for node in names:
        ends = ends_of_stages(cluster, node, jobs[node])
        stages = durations(submitted[node], ends)
        start = ends["launch"] - submitted[node]
        evened = start - min(stages["resume"], 1) + 0.5
        samples.append(stages | {START: start, EVENED: evened, REUSE: usable[node] - off[node]})
    polls = sum(moments[0] <= when < moments[-1] for when, _ in noted(cluster, "tick"))
    return Result(samples, 60 * polls / (moments[-1] - moments[0]))


def durations(began: float, ends: dict[str, float]) -> Sample:
    """A stage that ended before an earlier one took no time: a regular poll can be quicker than the hook."""
    earliest_from_here = [min(list(ends.values())[index:]) for index in range(len(ends))]
    spans = pairwise([began, *earliest_from_here])
    return {stage: end - start for stage, (start, end) in zip(ends, spans, strict=True)}


def switched_off(cluster: Cluster) -> dict[str, float]:
    return {line.node: line.time for line in cluster.power.journal() if line.action == "off" and line.changed}


def allocatable(cluster: Cluster) -> set[str]:
    rows = cluster.slurm.run("sinfo", "-h", "-N", "-O", "NodeList: ,StateComplete: ").stdout.splitlines()
    states = {row.split()[0]: set(row.split()[1].split("+")) - {"not_responding"} for row in rows}
    return {node for node, flags in states.items() if flags == {"idle", "cloud", "powered_down"}}


def print_row(name: str, cells: list[str] | list[float | None]) -> None:
    texts = (f"{cell:.2f}" if isinstance(cell, float) else cell or "" for cell in cells)
    print(f"{name:26}" + "".join(f"{text:>10}" for text in texts))


def print_stages(results: dict[str, Result], each_job: bool) -> None:
    print("\nEach stage ends when:")
    for stage, end in STAGES.items():
        print(f"  {stage:11}{end}")
    for title, summarize in (("mean", statistics.mean), ("most", max)):
        print()
        print_row(f"stages, {title}, s", list(STAGES))
        for name, result in results.items():
            print_row(
                name, [summarize(seconds) if (seconds := result.seconds(each)) else None for each in STAGES]
            )
    if each_job:
        for name, result in results.items():
            print()
            print_row(name, [*STAGES, "all"])
            for number, sample in enumerate(result.samples, 1):
                print_row(f"job {number}", [sample.get(each) for each in (*STAGES, START)])


def report(results: dict[str, Result]) -> bool:
    def gain(name: str, what: str) -> float:
        return statistics.median(results[DEFAULT].seconds(what)) / statistics.median(
            results[name].seconds(what)
        )

    for what in (START, EVENED, REUSE):
        print()
        print_row(f"{what}, s", ["least", "median", "mean", "most", "gain"])
        for name, result in results.items():
            summary = [each(result.seconds(what)) for each in (min, statistics.median, statistics.mean, max)]
            print_row(name, [*summary, gain(name, what)])
    print("\nA gain is the built-in median over that row's.")
    for name in (RELEASE, NODEOPS):
        print(f"{name} polled Slurm {results[name].polls_a_minute:.0f} times a minute.")
    for what, least in LEAST_GAIN.items():
        verdict = "met" if gain(NODEOPS, what) >= least else "MISSED"
        print(f"{what}: {gain(NODEOPS, what):.1f} times sooner than built in; at least {least}: {verdict}")
    return all(gain(NODEOPS, what) >= least for what, least in LEAST_GAIN.items())


def main() -> int:
    parser = argparse.ArgumentParser(description="Slurm's own power saving against nodeops.")
    parser.add_argument(
        "--cycles", type=int, default=6, help="how many of Slurm's 30 s cycles to submit jobs for"
    )
    parser.add_argument(
        "--short-jobs", action="store_true", help="let each job end as soon as it has started"
    )
    parser.add_argument("--each", action="store_true", help="also print the stages of each job")
    options = parser.parse_args()
    if options.cycles < 1:
        parser.error("--cycles must be at least 1")
    count = 4 * options.cycles - 1
    gap = CYCLE_SECONDS * options.cycles / count
    python = Path(sys.executable)
    rigs = {
        DEFAULT: built_in(count),
        TUNED: built_in(count, RECOMMENDED, "SuspendTimeout=5", NO_DELAY),
        NO_PROLOG: with_nodeops(
            count, python, RECOMMENDED, hooks=[each for each in PROGRAMS if each != "prolog"]
        ),
        RELEASE: with_nodeops(count, release.installed() / ".venv/bin/python"),
        NODEOPS: with_nodeops(count, python, RECOMMENDED),
        NODEOPS_TUNED: with_nodeops(count, python, RECOMMENDED, NO_DELAY),
    }
    with ExitStack() as stack, ThreadPoolExecutor(len(rigs)) as threads:
        clusters = {name: stack.enter_context(rig) for name, rig in rigs.items()}
        version = clusters[DEFAULT].slurm.run("sinfo", "--version").stdout.strip()
        began, futures = time.time() + 1, {}
        for place, (name, cluster) in enumerate(clusters.items()):
            # The clusters take turns, so that they do not all want the cores at one moment.
            moments = [began + (index + place / len(clusters)) * gap for index in range(count)]
            all_started = moments[-1] + CYCLE_SECONDS + 5
            job_ends = (
                moments if options.short_jobs else [all_started + gap / 2 * index for index in range(count)]
            )
            futures[name] = threads.submit(measure, cluster, moments, job_ends)
        results = {name: future.result() for name, future in futures.items()}
    print(f"{version}; {count} jobs each; {os.cpu_count()} cores at load {os.getloadavg()[0]:.1f}")
    print_stages(results, options.each)
    return 0 if report(results) else 1


if __name__ == "__main__":
    sys.exit(main())
