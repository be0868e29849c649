"""Whether a service that is kept busy levels off in memory, keys, descriptors, threads and files.

python -m benchmarks.churn [--minutes 60] [--leak]

A real Slurm and `nodeops up`, with a fake EC2; `churn_load` has the work. A launch's key lasts for 10 minutes, so a
run needs 30 or more to pass. With `--leak`, a pass in ten leaks 100 kB, a key and a descriptor, and the run fails.

An hour would fill neither the event log nor a log's files. So the run begins with the event log full, and with the
planner's logs nearly so, to see that those are trimmed. The ledger is meant to grow with each job, for 400 days.
"""

import argparse
import os
import signal
import sys
import time
from collections import defaultdict

import psutil
from redis import Redis

from benchmarks import churn_samples as samples
from benchmarks.churn_load import Load, site
from benchmarks.churn_samples import Reading
from benchmarks.service_processes import cpu_seconds, service_processes, total
from nodeops.formats.redis_keys import key_name
from nodeops.model import Event
from nodeops.store.events import EVENTS_KEPT
from tests.system.cluster import NODEOPS, Cluster

SAMPLE_SECONDS = 7  # so that the samples fall on every second of the load's minute
ROOM_IN_THE_LOG = 20_000

LEAKING_NODEOPS = """
import os, random, uuid
from redis import Redis
from nodeops.__main__ import main
from nodeops.steps import reconcile

def leaking(context, real=reconcile.reconcile, kept=[]):
    if random.random() < 0.1:
        kept.append((os.urandom(100_000), open(os.devnull)))
        with Redis.from_url(context.settings.redis_address) as client:
            client.set(uuid.uuid4().hex, "x" * 1000)
    return real(context)

reconcile.reconcile = leaking
main()
"""


def start_with_full_logs(cluster: Cluster, leak: bool) -> psutil.Process:
    logs = cluster.settings.state_dir / "logs"
    logs.mkdir(parents=True)
    (logs / "planner.log").write_bytes(b"\n" * (samples.LOG_FILE_BYTES - ROOM_IN_THE_LOG))
    for number in range(1, samples.LOG_FILES):
        (logs / f"planner.log.{number}").write_bytes(b"\n" * samples.LOG_FILE_BYTES)
    cluster.env.pop("PYTHONDONTWRITEBYTECODE", None)
    cluster.process = cluster.spawn(*((sys.executable, "-c", LEAKING_NODEOPS) if leak else NODEOPS), "up")
    cluster.wait(cluster.healthy, 120)
    filler = Event(cluster.store.now(), "about as long as a real event ".ljust(130, "."))
    for _ in range(EVENTS_KEPT // 1000):
        cluster.store.events.add([filler] * 1000)
    return psutil.Process(cluster.process.pid)


def measure(minutes: float, leak: bool) -> tuple[dict[str, list[Reading]], dict[str, int]]:
    """Each series by its name, and how much work was done."""
    series = defaultdict(list)
    with site() as cluster, Redis.from_url(cluster.settings.redis_address) as client:
        up, load, settings = start_with_full_logs(cluster, leak), Load(cluster), cluster.settings
        lasting = samples.lasting_processes(up)
        cluster.wait(lambda: len(service_processes(up)) == len(lasting))
        began = time.monotonic()
        for second in range(int(minutes * 60)):
            time.sleep(max(began + second - time.monotonic(), 0))
            load.act(second)
            if second % SAMPLE_SECONDS == 0:
                for reading in (
                    *samples.of_processes(lasting),
                    *samples.of_redis(client, key_name(settings.namespace, "")),
                    *samples.of_files(settings.state_dir, settings.ledger_file, load.sent["jobs"]),
                ):
                    series[reading.name].append(reading)
        return series, load.done() | {"CPU seconds": int(total(cpu_seconds, service_processes(up)))}


def report(series: dict[str, list[Reading]]) -> bool:
    print(f"{'median in each third':36}{'first':>10}{'second':>10}{'last':>10}{'most':>10}")
    all_passed = True
    for name, readings in sorted(series.items()):
        passed, words = samples.verdict(readings)
        figures = (*samples.thirds(readings), max(each.value for each in readings))
        print(f"{name:36}{''.join(f'{each:10.1f}' for each in figures)}   {words}")
        all_passed = all_passed and passed
    return all_passed


def main() -> int:
    parser = argparse.ArgumentParser(description="Whether a busy service levels off.")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--leak", action="store_true", help="plant leaks, to see the run fail")
    options = parser.parse_args()
    if options.minutes < 1:
        parser.error("--minutes must be at least 1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that Slurm and the service are stopped
    series, done = measure(options.minutes, options.leak)
    print(f"{options.minutes:g} minutes; {os.cpu_count()} cores at load {os.getloadavg()[2]:.1f}")
    print(", ".join(f"{count:,} {what}" for what, count in done.items()))
    if len(series.get("MB (PSS): up", ())) < 3:
        sys.exit(
            "The workers nearly always had extra children, so their memory cannot be judged. Run it for longer."
        )
    is_level = report(series)
    if lacking := [what for what, count in done.items() if not count]:
        print(f"This proves too little: there were no {' and no '.join(lacking)}.")
    return 0 if is_level and not lacking else 1


if __name__ == "__main__":
    sys.exit(main())
