"""The processes, memory and CPU of `nodeops up` on 10 nodes of a real Slurm, for the release and for this checkout.

python -m benchmarks.footprint [--providers command ec2] [--seconds 30]

The two run in turn, with the default intervals. Each is left alone for SECONDS and then sampled for as long: once
after its start, and again after a job has taken a node from off to off. Memory is PSS, and includes Redis.
"""

import argparse
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks import release
from benchmarks.service_processes import cpu_seconds, pss_mb, service_processes, total
from tests.fakes import CLOUDS
from tests.system.clouds.rig import cloud_cluster
from tests.system.cluster import Cluster

TARGET = 0.6
NODES = ["NodeName=n[1-10] CPUs=1 RealMemory=1000"]
SAMPLE_SECONDS = 0.5
LONGEST_JOB_SECONDS = 180


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    has_target: bool = False


def site(provider: str) -> AbstractContextManager[Cluster]:
    defaults = {"poll_interval": None, "lease": None}
    if provider == "command":
        defaults |= {"providers.switch.poll_interval": None, "providers.switch.list_lag": None}
        return Cluster(NODES, settings=defaults, start=False)

    def settings(cloud):
        pool = {"pools.main.provider": "cloud", "pools.main.launch": cloud.launch_settings()}
        return defaults | pool | {"providers.cloud": cloud.provider_settings()}

    return cloud_cluster(provider, NODES, settings, start=False)


def start(cluster: Cluster, tree: Path) -> psutil.Process:
    cluster.env.pop("PYTHONDONTWRITEBYTECODE", None)
    cluster.process = cluster.spawn(tree / ".venv/bin/nodeops", "up")
    cluster.wait(lambda: cluster.process.poll() is not None or cluster.healthy(), 120)
    if cluster.process.poll() is not None:
        sys.exit(cluster.output.read_text())
    return psutil.Process(cluster.process.pid)


def sample_until(up: psutil.Process, is_done: Callable[[], bool]) -> tuple[list[int], list[float]]:
    """The number of processes, and their memory."""
    counts, sizes = [], []
    while not (counts and is_done()):
        processes = service_processes(up)
        counts.append(len(processes))
        sizes.append(total(pss_mb, processes))
        time.sleep(SAMPLE_SECONDS)
    return counts, sizes


def at_rest(up: psutil.Process, when: str, seconds: float) -> list[Figure]:
    time.sleep(seconds)
    began, cpu_before = time.monotonic(), total(cpu_seconds, service_processes(up))
    counts, sizes = sample_until(up, lambda: time.monotonic() > began + seconds)
    cpu = total(cpu_seconds, service_processes(up)) - cpu_before
    return [
        Figure(f"{when}: processes, median", statistics.median(counts), has_target=True),
        Figure(f"{when}: processes, most", max(counts)),
        Figure(f"{when}: MB, median", statistics.median(sizes), has_target=True),
        Figure(f"{when}: MB, most", max(sizes)),
        Figure(f"{when}: % of a core", 100 * cpu / (time.monotonic() - began)),
    ]


def during_a_job(up: psutil.Process, cluster: Cluster) -> list[Figure]:
    job, deadline = cluster.slurm.submit("sleep 5", "-w", "n1"), time.monotonic() + LONGEST_JOB_SECONDS

    def is_over() -> bool:
        assert time.monotonic() < deadline, f"n1 has not gone from off to off\n{cluster.dump()}"
        return cluster.slurm.job_state(job) == "COMPLETED" and cluster.is_parked("n1")

    counts, sizes = sample_until(up, is_over)
    return [
        Figure("during a job: processes, most", max(counts)),
        Figure("during a job: MB, most", max(sizes)),
    ]


def measure(tree: Path, provider: str, seconds: float) -> list[Figure]:
    with site(provider) as cluster:
        start(cluster, tree)  # Python compiles each library when it is first imported
        cluster.down()
    with site(provider) as cluster:
        up = start(cluster, tree)
        return [
            Figure("CPU seconds until healthy", total(cpu_seconds, service_processes(up))),
            *at_rest(up, "idle", seconds),
            *during_a_job(up, cluster),
            *at_rest(up, "after it", seconds),
        ]


def report(provider: str, before: list[Figure], now: list[Figure]) -> bool:
    print(f"\n{provider:32}{release.COMMIT:>9}{'now':>9}{'ratio':>9}")
    all_met = True
    for old, new in zip(before, now, strict=True):
        ratio, verdict = new.value / old.value, ""
        if new.has_target:
            verdict = f"   at most {TARGET:.0%}: {'met' if ratio <= TARGET else 'MISSED'}"
            all_met = all_met and ratio <= TARGET
        print(f"{new.name:32}{old.value:9.1f}{new.value:9.1f}{ratio:9.0%}{verdict}", flush=True)
    return all_met


def main() -> int:
    parser = argparse.ArgumentParser(description="The size of the idle service, beside the release's.")
    parser.add_argument("--providers", nargs="+", choices=["command", *CLOUDS], default=["command", "ec2"])
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    if options.seconds < 5:
        parser.error("--seconds must be at least 5")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that Slurm and the service are stopped
    print(f"{os.cpu_count()} cores at load {os.getloadavg()[0]:.1f}")
    met = []
    for provider in options.providers:
        before = measure(release.installed(), provider, options.seconds)
        met.append(report(provider, before, measure(release.CHECKOUT, provider, options.seconds)))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
