"""One whole pass through a real Redis, from the views to the committed moves, and one ten times that size.

python -m benchmarks.passes [--nodes 10000] [--scale 10] [--repeats 3]

Each runs in a new process, so nothing is cached, and collects garbage and logs as a worker does. Growth is judged by
the CPU time of that process and Redis together, which other work on the machine disturbs least.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import psutil
import redis
from redis.connection import AbstractConnection

from benchmarks.large_cluster import JOBS_PER_NODE, make_queue, make_settings, make_snapshot
from benchmarks.plan import size_parser
from nodeops.host import logs
from nodeops.host.garbage_collector import collect_less_often
from nodeops.model import SCHEDULER, Move, NodeRecord, Poll, provider_poll
from nodeops.model.lifecycle import State
from nodeops.sandbox import PrivateRedis
from nodeops.settings import Settings
from nodeops.steps.context import Context
from nodeops.steps.reconcile import reconcile
from nodeops.store import Store

TARGET_SECONDS, TARGET_GROWTH = 1, 1.2
CASES = {"all off": State.OFF, "all busy": State.BUSY}


@dataclass(frozen=True)
class Cost:
    seconds: float  # until the last move was committed
    with_logging: float
    cpu_seconds: float  # of the whole pass, with Redis's
    moves: int
    round_trips: int
    megabytes: float  # that the process grew by

    def __str__(self) -> str:
        time = f"{self.seconds:.2f} s ({self.with_logging:.2f} logged, {self.cpu_seconds:.2f} of CPU)"
        return f"{time}, {self.moves} moves, {self.round_trips} round trips, {self.megabytes:.0f} MB"


def cost_of_pass(settings: Settings) -> Cost:
    """In a new process."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_timed_pass, (settings,))


def _timed_pass(settings: Settings) -> Cost:
    collect_less_often()
    handler = logs.configure("text", file=os.devnull)
    context, before = Context(settings), psutil.Process().memory_info().rss
    context.store.now()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    send = AbstractConnection.send_packed_command
    logged_at: list[float] = []
    handler.addFilter(lambda _: logged_at.append(time.monotonic()) or True)
    cpu_before = _cpu_seconds(settings)
    with patch.object(AbstractConnection, send.__name__, autospec=True, side_effect=send) as sent:
        began = time.monotonic()
        moves = len(reconcile(context).plan.moves)
        ended = time.monotonic()
    megabytes = (peak_bytes(os.getpid()) - before) / 1e6
    seconds, cpu_seconds = min(logged_at, default=ended) - began, _cpu_seconds(settings) - cpu_before
    return Cost(seconds, ended - began, cpu_seconds, moves, sent.call_count, megabytes)


def _cpu_seconds(settings: Settings) -> float:
    """Of this process and of Redis, so far."""
    with redis.Redis.from_url(settings.redis_url) as client:
        used = client.info("cpu")
    return time.process_time() + used["used_cpu_user"] + used["used_cpu_sys"]


def peak_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM"))


def _fill(settings: Settings, state: State) -> None:
    with redis.Redis.from_url(settings.redis_url) as client:
        client.flushall()
    store = Store(settings)
    snapshot = make_snapshot(settings, make_queue(len(settings.pool_of) * JOBS_PER_NODE), [state])
    store.passes.begin(lost_at=0)
    store.records.commit([Move(NodeRecord(name, ""), new) for name, new in snapshot.records.items()])
    fresh = Poll(store.now(), store.now())
    store.views.put(SCHEDULER, fresh, snapshot.scheduler)
    store.views.put(provider_poll("any"), fresh, snapshot.machines["any"])


def main() -> int:
    options = size_parser(__doc__, repeats=3).parse_args()
    most, met = TARGET_GROWTH * options.scale, True
    print(
        f"targets: {TARGET_SECONDS} s; {most:g} times the time and memory at {options.scale} times the size"
    )
    with PrivateRedis() as server, tempfile.TemporaryDirectory() as folder:

        def measure(nodes: int, state: State) -> Cost:
            # Beside an earlier mirror, an empty Redis would be a loss of data, and the pass would only observe.
            own = {"redis_url": server.url, "state_dir": Path(tempfile.mkdtemp(dir=folder))}
            settings = make_settings(nodes, {}).model_copy(update=own)
            _fill(settings, state)
            cost = cost_of_pass(settings)
            assert cost.moves or state is not State.OFF, "the pass started nothing"
            return cost

        for name, state in CASES.items():
            sizes = (options.nodes, options.nodes * options.scale)
            runs = [[measure(nodes, state) for nodes in sizes] for _ in range(options.repeats)]
            small, large = (min(each, key=lambda cost: cost.cpu_seconds) for each in zip(*runs, strict=True))
            slower, larger = large.cpu_seconds / small.cpu_seconds, large.megabytes / small.megabytes
            good = small.seconds < TARGET_SECONDS and slower <= most and larger <= most
            met &= good
            print(f"{name:9} {small} | {large} (x{slower:.1f}, x{larger:.1f}) {'ok' if good else 'MISSED'}")
    print(f"load average {os.getloadavg()[0]:.1f}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
