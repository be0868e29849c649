"""What the hooks cost: the time of a call, and the memory and Slurm calls of many waiting prologs.

python -m benchmarks.hooks [--waiting 200]
"""

import argparse
import os
import statistics
import subprocess
import sys
import time

import psutil

from nodeops.host.programs import find_program
from nodeops.sandbox import PrivateRedis
from nodeops.store.triggers import TriggerPipe
from tests.hooks.rig import hooked_cluster, waiting_prologs, write_script
from tests.system.cluster import NODEOPS, Cluster

TARGET_MS = 150
CALLS = 30
WATCH_SECONDS = 10


def call_ms(cluster: Cluster, what: str) -> float:
    argv = [*NODEOPS, "--config", str(cluster.config), "hook", "resume", "c1"]
    took = []
    for _ in range(CALLS):
        began = time.perf_counter()
        subprocess.run(argv, env={"NODEOPS_HOOK_LOG": str(cluster.dir / "timed.log")}, check=True)
        took.append(1000 * (time.perf_counter() - began))
    median = statistics.median(took)
    verdict = "met" if median < TARGET_MS else "MISSED"
    print(f"resume, {what:16}median {median:.0f} ms, most {max(took):.0f}; under {TARGET_MS}: {verdict}")
    return median


def measure_waiting_prologs(cluster: Cluster, count: int) -> None:
    calls = cluster.dir / "calls"
    for client in ("sinfo", "squeue"):
        # Its parent is timeout(1), whose own parent is the poller.
        note_poller = f"cut -d ' ' -f 4 /proc/$PPID/stat >> {calls}"
        write_script(cluster.dir / client, f'{note_poller}; exec {find_program(client)} "$@"')
    cluster.configure({"scheduler.bin_dir": cluster.dir})
    cluster.slurm.submit("true", f"--array=1-{count}")
    while len(waiting := waiting_prologs(cluster.config)) < count:
        cluster.wait(lambda: len(waiting_prologs(cluster.config)) > len(waiting), 120)
    before = len(calls.read_text().split())
    time.sleep(WATCH_SECONDS)
    askers = calls.read_text().split()[before:]
    pollers = [psutil.Process(int(pid)) for pid in set(askers)]
    for what, processes in (("waiting prologs", list(waiting.values())), ("poller", pollers)):
        sizes = [process.memory_full_info() for process in processes]
        pss, rss = (statistics.mean(getattr(size, kind) for size in sizes) / 1e6 for kind in ("pss", "rss"))
        print(f"{len(sizes)} {what}: PSS {pss:.2f} MB, RSS {rss:.2f} MB each")
    print(f"{len(askers) / WATCH_SECONDS:.1f} calls to Slurm a second in all")
    cluster.slurm.run("scancel", "--partition=main")
    cluster.wait(lambda: not waiting_prologs(cluster.config))


def main() -> int:
    parser = argparse.ArgumentParser(description="What the hooks cost.")
    parser.add_argument("--waiting", type=int, default=200)
    if not 1 <= (count := parser.parse_args().waiting) <= 1000:
        parser.error("--waiting must be from 1 to 1000")
    nodes = [f"NodeName=c[1-{count}] CPUs=1 RealMemory=1000 State=CLOUD"]
    conf = ["PartitionName=main Nodes=ALL Default=YES SuspendTime=INFINITE", "ResumeRate=0"]
    settings, hooks = {"pools.main.demand": "scheduler"}, ("resume", "suspend", "prolog")
    with hooked_cluster(nodes, conf, settings, hooks) as cluster, PrivateRedis() as redis:
        print(f"{os.cpu_count()} cores at load {os.getloadavg()[0]:.1f}")
        cluster.settings.state_dir.mkdir()
        pipe = TriggerPipe(cluster.settings.state_dir)
        pipe.take_trigger()
        medians = [call_ms(cluster, "by the pipe")]
        cluster.configure({"redis_url": redis.url})
        medians.append(call_ms(cluster, "by redis_url"))
        if (log := cluster.dir / "timed.log").exists():
            raise SystemExit(log.read_text())
        cluster.configure({"redis_url": None})
        measure_waiting_prologs(cluster, count)
    return 0 if max(medians) < TARGET_MS else 1


if __name__ == "__main__":
    sys.exit(main())
