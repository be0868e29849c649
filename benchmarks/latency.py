"""How soon a real service reacts, on a real Slurm, with poll_interval = "1s".

python -m benchmarks.latency [--samples 20] [--seed 0]

Each sample has a node of its own, and ends at the time that the power switch wrote in its journal.
"""

import argparse
import os
import random
import statistics
import sys
import time
from dataclasses import dataclass

from tests.system.cluster import Cluster

START_TARGET, STOP_TARGET = 2.0, 3.0
IDLE_TIMEOUT = 3
# Between jobs. A few nodes are on at once; with many, this would measure the host.
PAUSE_SECONDS = (2.0, 4.0)


@dataclass(frozen=True)
class Sample:
    node: str
    job: str
    submitted_at: float


def submit(cluster: Cluster, node: str, chance: random.Random) -> Sample:
    """The job lasts a random time, so that its end too falls anywhere between two polls."""
    script = f"sleep {chance.uniform(1, 2):.3f}; date +%s.%N > {cluster.dir}/ended-{node}"
    submitted_at = time.time()
    return Sample(node, cluster.slurm.submit(script, "-w", node), submitted_at)


def measure(count: int, seed: int) -> tuple[list[float], list[float]]:
    """Seconds from sbatch to each start, and from each idle deadline to its stop."""
    chance = random.Random(seed)
    # The lease and the provider's timers are left at their defaults.
    settings = {
        "lease": None,
        "providers.switch.poll_interval": None,
        "providers.switch.list_lag": None,
        "pools.main.idle_timeout": IDLE_TIMEOUT,
    }
    with Cluster([f"NodeName=n[1-{count}] CPUs=1 RealMemory=1000"], settings=settings) as cluster:
        nodes = cluster.slurm.node_names
        cluster.wait_parked(*nodes)
        samples = []
        for node in nodes:
            time.sleep(chance.uniform(*PAUSE_SECONDS))
            samples.append(submit(cluster, node, chance))
        cluster.wait_off(*nodes)
        when = {(line.node, line.action): line.time for line in cluster.power.journal() if line.changed}
        starts, stops = [], []
        for sample in samples:
            cluster.wait_job(sample.job, "COMPLETED")
            # By the job's own clock, so the time that nodeops takes to see its end counts too.
            deadline = float((cluster.dir / f"ended-{sample.node}").read_text()) + IDLE_TIMEOUT
            starts.append(when[sample.node, "on"] - sample.submitted_at)
            stops.append(when[sample.node, "off"] - deadline)
    return starts, stops


def report(what: str, seconds: list[float], target: float) -> bool:
    low, median, high = statistics.quantiles(seconds, n=4, method="inclusive")
    figures = "".join(f"{each:8.2f}" for each in (min(seconds), low, median, high, max(seconds)))
    print(f"{what:22}{figures}   median under {target:g} s: {'met' if median < target else 'MISSED'}")
    return median < target


def main() -> int:
    parser = argparse.ArgumentParser(description="How soon a real service starts and stops a machine.")
    parser.add_argument("--samples", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.samples < 2:
        parser.error("--samples must be at least 2")
    starts, stops = measure(options.samples, options.seed)
    print(f"{options.samples} samples; {os.cpu_count()} cores at load {os.getloadavg()[0]:.1f}")
    print(f"{'seconds':22}" + "".join(f"{name:>8}" for name in ("least", "25%", "median", "75%", "most")))
    met = [
        report("sbatch to start", starts, START_TARGET),
        report("idle deadline to stop", stops, STOP_TARGET),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
