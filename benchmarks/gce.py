"""Destroying GCE machines through the real chain: real workers, Redis and Slurm, and the fake cloud.

python -m benchmarks.gce [--machines 5000]

The machines run no slurmd, so they are still booting when the operator's shutdown arrives.
"""

import argparse
import os
import sys
import time
from collections import Counter

import psutil

from benchmarks.large_slurm import nodes_without_slurmd
from benchmarks.service_processes import cpu_seconds, service_processes, total
from nodeops.requests.nodes import Requests
from tests.fakes import fake_cloud
from tests.system.cluster import Cluster

TARGET_SECONDS, TARGET_CALLS = 15, 60
THROTTLED_MACHINES, THROTTLED_SECONDS = 10, 3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", type=int, default=5000)
    count = parser.parse_args().machines
    names = [f"n{number}" for number in range(1, count + THROTTLED_MACHINES + 1)]
    many, few = names[:count], names[count:]
    with (
        Cluster(
            ["NodeName=spare"], [nodes_without_slurmd(f"n[1-{len(names)}]"), "MessageTimeout=10"], start=False
        ) as cluster,
        fake_cloud("gce", cluster.dir) as cloud,
    ):
        cloud.address = "127.0.0.1"
        cluster.env |= cloud.environment()
        pool = {"provider": "gce", "nodes": f"n[1-{len(names)}]", "launch": cloud.launch_settings()}
        defaults = {"lease": None, "poll_interval": None, "scheduler.bin_dir": None}
        cluster.configure(
            {"providers": {"gce": cloud.provider_settings()}, "pools": {"main": pool}, **defaults}
        )
        cluster.up()
        requests = Requests(cluster.settings, cluster.store, "benchmark")

        def records():
            return cluster.store.records.all().values()

        def service_cpu():
            return total(cpu_seconds, service_processes(psutil.Process(cluster.process.pid)))

        cluster.wait(lambda: all(record.written_at and not record.work for record in records()), 300)
        requests.start(names)
        cluster.wait(lambda: all(record.machine and record.machine.listed for record in records()), 300)

        cpu_began = service_cpu()
        began, fake_began, calls_began = time.monotonic(), cloud.busy_seconds, len(cloud.calls)
        requests.shut_down(many)
        cluster.wait(lambda: len(cloud.instances) == len(few), 300)
        seconds, fake_seconds = time.monotonic() - began, cloud.busy_seconds - fake_began
        cpu = service_cpu() - cpu_began
        deletes = cloud.calls[calls_began:].count("destroy")
        cluster.wait(lambda: cluster.store.passes.summary().nodes["draining"] == 0)
        cluster.wait(lambda: sum(record.has_machine for record in records()) == len(few), 300)
        confirmed = time.monotonic() - began
        others = Counter(call for call in cloud.calls[calls_began:] if call != "destroy")

        calls_began = len(cloud.calls)
        cloud.refuse("destroy", "throttled", seconds=THROTTLED_SECONDS + 1)
        requests.shut_down(few)
        cluster.wait(lambda: not cloud.instances, 120)
        throttled = cloud.calls[calls_began:].count("destroy")
        cluster.down()

    print(f"load average {os.getloadavg()[0]:.1f}")
    print(f"{count} machines destroyed in {seconds:.1f} s (target {TARGET_SECONDS}), with {deletes} deletes")
    print(f"  CPU time of the service, with its Redis and Slurm's commands: {cpu:.1f} s")
    print(f"  the fake's own share: {fake_seconds:.1f} s; all confirmed gone after {confirmed:.1f} s")
    print(
        f"  other calls until then: {', '.join(f'{number} {call}' for call, number in sorted(others.items()))}"
    )
    print(
        f"{len(few)} deletes throttled for at least {THROTTLED_SECONDS} s: {throttled} calls (target {TARGET_CALLS})"
    )
    return 0 if seconds < TARGET_SECONDS and throttled < TARGET_CALLS else 1


if __name__ == "__main__":
    sys.exit(main())
