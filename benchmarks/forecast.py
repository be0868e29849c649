"""What `idle_timeout = "auto"` adds to a whole pass through a real Redis, on a large cluster.

python -m benchmarks.forecast [--nodes 10000] [--repeats 7]
"""

import argparse
import gc
import random
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace

from benchmarks.large_cluster import JOBS_PER_NODE, make_queue, make_settings, make_snapshot
from nodeops.host.garbage_collector import collect_less_often
from nodeops.model import SCHEDULER, Move, NodeRecord, Poll, Queue, RecentJob, RecentJobs, provider_poll
from nodeops.model.lifecycle import State
from nodeops.sandbox import PrivateRedis
from nodeops.settings import Settings
from nodeops.simulate.pools import with_each_pool
from nodeops.steps.context import Context
from nodeops.steps.reconcile import reconcile

TARGET = 0.1
JOBS_PER_SECOND = 10  # so a read has 3,000 recent jobs, of which 50 are new
RECENT_SECONDS, POLL_SECONDS = 300, 5


class Site:
    """All its nodes are busy, so a pass moves none, and the forecast's share of its time is at its highest."""

    def __init__(self, settings: Settings, queue: Queue) -> None:
        self._context = Context(settings)
        self._snapshot = make_snapshot(settings, queue, [State.BUSY])
        self._shapes = [group.parts[0] for group in make_queue(10_000).groups]
        self._dice, self._passes = random.Random(0), 0
        store = self._context.store
        store.passes.begin(lost_at=0)
        store.records.commit(
            [Move(NodeRecord(name, ""), new) for name, new in self._snapshot.records.items()]
        )
        self._began_at = int(store.now()) - 1000

    def seconds_of_a_pass(self) -> float:
        """CPU time, on a view that differs from the last."""
        store = self._context.store
        self._passes += 1
        view = replace(self._snapshot.scheduler, restarted_at=self._passes, recent_jobs=self._recent_jobs())
        fresh = Poll(store.now(), store.now())
        store.views.put(SCHEDULER, fresh, view)
        store.views.put(provider_poll("any"), fresh, self._snapshot.machines["any"])
        gc.collect()
        began = time.process_time()
        decided = reconcile(self._context).plan
        seconds = time.process_time() - began
        assert bool(view.recent_jobs) == any(each.arrived for each in decided.summary.forecasts.values())
        return seconds

    def _recent_jobs(self) -> tuple[RecentJobs, ...]:
        settings = self._context.settings
        if not any(pool.has_forecast for pool in settings.pools.values()):
            return ()
        until, nodes = self._began_at + POLL_SECONDS * self._passes, list(settings.pool_of)
        by_shape = defaultdict(list)
        for second in range(until - RECENT_SECONDS, until):
            for number in range(JOBS_PER_SECOND):
                shape = self._dice.choice(self._shapes)
                on = tuple(self._dice.sample(nodes, shape.nodes))
                by_shape[shape].append(RecentJob(f"{second}{number}", second, second, second, on))
        return tuple(RecentJobs(tuple(jobs), shape) for shape, jobs in by_shape.items())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    collect_less_often()  # as the service does
    queues = {"5 pending jobs a node": make_queue(options.nodes * JOBS_PER_NODE), "no pending job": Queue()}
    met = True
    for name, queue in queues.items():
        with PrivateRedis() as server, tempfile.TemporaryDirectory() as folder:
            settings = make_settings(options.nodes, {})
            sites = []
            for cluster, idle_timeout in (("fixed", 300), ("auto", "auto")):
                own = {"cluster": cluster, "redis_url": server.url, "state_dir": Path(folder)}
                sites.append(
                    Site(with_each_pool(settings.model_copy(update=own), idle_timeout=idle_timeout), queue)
                )
            runs = [[site.seconds_of_a_pass() for site in sites] for _ in range(options.repeats)]
        fixed, auto = map(min, zip(*runs, strict=True))
        is_met = auto / fixed - 1 < TARGET
        met &= is_met
        print(
            f"{name:22} fixed {fixed:.3f} s, auto {auto:.3f} s: {auto / fixed - 1:+.0%} {'ok' if is_met else 'MISSED'}"
        )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
