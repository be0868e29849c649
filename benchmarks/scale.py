"""The whole service beside a real slurmctld of 10,000 nodes and 50,000 pending jobs, with a fake GCE.

python -m benchmarks.scale [--nodes 10000] [--jobs 50000] [--burst 5000] [--seconds 120]

Submitting the jobs takes several minutes.
"""

import argparse
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from unittest.mock import patch

import psutil
import requests

from benchmarks.large_slurm import large_cluster
from benchmarks.passes import cost_of_pass, peak_bytes
from nodeops.model import SCHEDULER
from nodeops.requests.nodes import Requests
from nodeops.sandbox import PrivateRedis
from nodeops.schedulers.slurm import commands
from nodeops.steps import poll
from nodeops.steps.context import Context
from nodeops.steps.reconcile import reconcile
from tests.system.cluster import Cluster
from tests.waiting import wait_for

# What is measured, the figure, and the most that it may be.
Figure = tuple[str, float, float]
_CANCELLED = "p0n1"
_READS = ("NODE_INFO", "JOB_INFO", "JOB_INFO_SINGLE", "PARTITION_INFO", "RESERVATION_INFO", "BUILD_INFO")


def idle(cluster: Cluster, seconds: float) -> Iterator[Figure]:
    cluster.up()
    wait_until_quiet(cluster)
    before = _cpu_seconds(cluster)
    time.sleep(seconds)
    yield (
        "idle: % of a core, Redis and Slurm's commands included",
        100 * (_cpu_seconds(cluster) - before) / seconds,
        3,
    )


def one_poll(context: Context) -> Iterator[Figure]:
    run, spent = commands.run, []

    def timed(*arguments, **options):
        began = time.monotonic()
        outcome = run(*arguments, **options)
        spent[-1] += time.monotonic() - began
        return outcome

    own = []
    with patch.object(commands, "run", timed):
        for _ in range(3):
            spent.append(0)
            began = time.monotonic()
            poll.poll_scheduler(context)
            own.append(time.monotonic() - began - spent[-1])
    yield "a poll: our own seconds, against those of Slurm's commands", *map(statistics.median, (own, spent))


def one_pass(context: Context) -> Iterator[Figure]:
    operator = Requests(context.settings, context.store, "benchmark")
    poll.poll_provider(context, "gce")
    operator.pause()
    reconcile(context)
    operator.resume()
    cost = cost_of_pass(context.settings)
    yield (
        f"seconds until a pass has committed {cost.moves} moves ({cost.with_logging:.2f} logged)",
        cost.seconds,
        1,
    )
    yield "its round trips to Redis", cost.round_trips, 40 + cost.moves / 500


def burst(cluster: Cluster, count: int) -> Iterator[Figure]:
    """The view already shows the jobs, and a resume lets the pass act on it."""
    operator = Requests(cluster.settings, cluster.store, "benchmark")
    operator.start([_CANCELLED])
    cluster.wait(lambda: cluster.cloud.made)
    with _cancelling(cluster) as cancels:
        began = time.monotonic()
        operator.resume()
        cluster.wait(lambda: len(cluster.cloud.made) >= count, 300)
    yield f"seconds until {count} machines were asked for", cluster.cloud.made[count - 1].born - began, 10
    yield f"the slowest of {len(cancels)} cancels meanwhile, in ms", 1000 * max(cancels), 100
    yield "their median", 1000 * statistics.median(cancels), 100


def steady(cluster: Cluster, seconds: float) -> Iterator[Figure]:
    wait_until_quiet(cluster)
    cluster.slurm.run("sdiag", "--reset")
    time.sleep(seconds)
    calls = re.findall(r"REQUEST_(\w+) .*total_time:(\d+)", cluster.slurm.run("sdiag").stdout)
    busy = sum(int(microseconds) for name, microseconds in calls if name in _READS) / 1e6
    yield "% of the time that slurmctld answered our polls, by sdiag", 100 * busy / seconds, 10
    yield (
        "seconds between polls",
        cluster.store.views.polls()[SCHEDULER].min_interval,
        cluster.settings.stale_after,
    )
    yield "the largest process's peak, in MB", max(peak_bytes(each.pid) for each in _ours(cluster)) / 1e6, 300


def figures(options: argparse.Namespace) -> Iterator[Figure]:
    with large_cluster(options.nodes, jobs=0) as cluster:
        yield from idle(cluster, options.seconds)
    with large_cluster(options.nodes, options.jobs) as cluster:
        yield from crowded(cluster, options.burst, options.seconds)


def crowded(cluster: Cluster, count: int, seconds: float) -> Iterator[Figure]:
    cluster.up()
    wait_until_quiet(cluster)
    Requests(cluster.settings, cluster.store, "benchmark").pause()
    cluster.down()
    # A little above the burst, since a job of several nodes may not fit in the room that is left.
    cluster.configure({"limits.max_nodes": count + 10})
    with PrivateRedis() as server, patch.dict(os.environ, cluster.env):
        own_store = {"state_dir": cluster.dir / "by-hand", "redis_url": server.url}
        by_hand = Context(cluster.settings.model_copy(update=own_store))
        yield from one_poll(by_hand)
        yield from one_pass(by_hand)
    cluster.up()
    yield from burst(cluster, count)
    yield from steady(cluster, seconds)


def wait_until_quiet(cluster: Cluster) -> None:
    def is_quiet() -> bool:
        snapshot = cluster.store.snapshot(cluster.settings)
        read_at, nodes = snapshot.polls[SCHEDULER].read_at, snapshot.scheduler.nodes
        return all(
            not record.work and 0 < record.written_at < read_at and nodes[name].weight > 1
            for name, record in snapshot.records.items()
        )

    wait_for(is_quiet, 900, interval=5)


def _ours(cluster: Cluster) -> list[psutil.Process]:
    """Redis too, but not the commands that happen to be running."""
    up = psutil.Process(cluster.process.pid)
    roles = up.children()
    return [up, *roles, *(each for role in roles for each in role.children())]


def _cpu_seconds(cluster: Cluster) -> float:
    return sum(sum(process.cpu_times()[:4]) for process in _ours(cluster))


@contextmanager
def _cancelling(cluster: Cluster) -> Iterator[list[float]]:
    """Gives the seconds of each cancel. They come from another process, since the fake cloud keeps this one busy."""
    spawning = multiprocessing.get_context("spawn")
    (ours, theirs), seconds = spawning.Pipe(), []
    url = f"{cluster.url}/api/v1/nodes/{_CANCELLED}/shutdown"
    token = cluster.settings.token_file.read_text().strip()
    spawning.Process(target=_keep_cancelling, args=(url, token, theirs), daemon=True).start()
    ours.recv()
    yield seconds
    ours.send("enough")
    seconds += ours.recv()


def _keep_cancelling(url: str, token: str, parent: Connection) -> None:
    seconds, headers = [], {"Authorization": f"Bearer {token}"}
    parent.send("ready")
    while not parent.poll(0.1):
        requests.post(url, headers=headers, timeout=15)
        reply = requests.delete(url, headers=headers, timeout=15)
        if reply.status_code == 200:
            seconds.append(reply.elapsed.total_seconds())
    parent.send(seconds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("nodes", 10_000), ("jobs", 50_000), ("burst", 5000), ("seconds", 120)):
        parser.add_argument(f"--{name}", type=int, default=default)
    met = True
    for what, figure, most in figures(parser.parse_args()):
        met &= figure <= most
        verdict = "" if figure <= most else " MISSED"
        print(
            f"{what}: {figure:.2f} (at most {most:.3g}; load {os.getloadavg()[0]:.1f}){verdict}", flush=True
        )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
