"""The ledger at size, on SQLite and a real Redis.

python -m benchmarks.ledger [--jobs 5000000] [--nodes 10000] [--only history|booking] [--backup]

history: a month's report out of a year of jobs, and a pass with that history against one with a tenth of it.
booking: what the ledger adds to a poll and a pass, and what a booking takes, with five jobs on each node.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import redis
from msgspec.structs import replace
from sqlalchemy import text

from benchmarks.large_cluster import JOBS_PER_NODE, SIZES, make_settings, make_snapshot
from nodeops.admin import backup, backup_file
from nodeops.host.garbage_collector import collect_less_often
from nodeops.ledger import copying, database, rows
from nodeops.model import SCHEDULER, JobRun, JobRuns, Move, NodeRecord, Poll, Queue, provider_poll
from nodeops.model.lifecycle import State
from nodeops.reports.cost.export import cost_json
from nodeops.reports.cost.query import GROUPINGS, CostQuery
from nodeops.reports.cost.reading import read_costs
from nodeops.reports.cost.table import cost_table
from nodeops.sandbox import PrivateRedis
from nodeops.settings import Settings
from nodeops.settings.budgets import Budget
from nodeops.steps.booking import budgets, redis_copy, schedule
from nodeops.steps.booking.book import book
from nodeops.steps.booking.facts import FactsOfPass, store_runs
from nodeops.steps.context import Context
from nodeops.steps.reconcile import reconcile
from nodeops.store import Store

TARGET_SECONDS, TARGET_GROWTH = 1, 1.1
USERS, ACCOUNTS = 500, 50
MEMORY_FOR_A_BACKUP = 300e6
BUDGETS = {"all": Budget(amount=1e12), "some": Budget(amount=1e12, accounts=["account1", "account2"])}
# One day's jobs. Each user has one account, and runs jobs in every pool.
_INSERT_DAY = text(f"""
WITH RECURSIVE numbers(n) AS (SELECT :first UNION ALL SELECT n + 1 FROM numbers WHERE n < :last)
INSERT INTO job_costs
SELECT :day, n, 'p' || (n / {USERS} % {len(SIZES)}), 'user' || (n % {USERS}), 'account' || (n % {ACCOUNTS}),
    'batch', 'simulation-' || (n % 997), n % 89 / 30.0, n % 89 / 70.0, n % 89 / 110.0
FROM numbers
""")


class Site:
    """A cluster whose nodes are all busy."""

    def __init__(self, redis_url: str, folder: str, name: str, nodes: int) -> None:
        own = {"cluster": name, "redis_url": redis_url, "state_dir": Path(folder), "budgets": BUDGETS}
        self.settings = make_settings(nodes, {}).model_copy(update=own)
        self.context = Context(self.settings)
        self.context.scheduler = SimpleNamespace(past_runs=lambda start, end: None)  # so no Slurm is asked
        self.store = self.context.store
        self.snapshot = make_snapshot(self.settings, Queue(), [State.BUSY])
        self.store.passes.begin(lost_at=0)
        self.store.records.commit(
            [Move(NodeRecord(name, ""), new) for name, new in self.snapshot.records.items()]
        )
        self._began_at, self._polls = self.store.now(), 0

    def add_history(self, days: int, jobs_per_day: int) -> None:
        with database.writing(self.settings) as connection:
            for age in range(days, 0, -1):
                first, day = (days - age + 100) * jobs_per_day, date.today() - timedelta(days=age)
                connection.execute(
                    _INSERT_DAY, {"first": first, "last": first + jobs_per_day - 1, "day": str(day)}
                )
                copying.sum_up_owners(connection, day)
            rows.replace_usage(connection, copying.raised_to_jobs(connection, {}))
            since = self._began_at - days * 86400
            progress = replace(redis_copy.new_progress(self._began_at), began_at=since, usage_since=since)
            rows.write_progress(connection, progress, self.settings.cluster)

    def poll(self) -> float:
        """One job in a hundred has given way to another. Returns the CPU time of storing the runs."""
        self._polls += 1
        now, names = self.store.now(), list(self.settings.pool_of)
        runs = []
        for number in range(len(names) * JOBS_PER_NODE):
            id = f"{number}_{self._polls}" if number % 100 == 0 else str(number)
            owner = f"user{number % USERS}", f"account{number % ACCOUNTS}", "batch", "simulation"
            runs.append(JobRun(id, self._began_at, 0, (names[number // JOBS_PER_NODE],), 0.2, *owner))
        view = replace(self.snapshot.scheduler, job_runs=JobRuns(tuple(runs), remembered_seconds=300))
        self.store.views.put(SCHEDULER, Poll(now, now), self.snapshot.scheduler)
        self.store.views.put(provider_poll("any"), Poll(now, now), self.snapshot.machines["any"])
        with self.store.lock(SCHEDULER) as fence:
            # Another process has made the last poll, so nothing is cached.
            return cpu_of(lambda: store_runs(Context(self.settings), view, now, fence))

    def start(self) -> None:
        self.poll(), reconcile(self.context), book(self.context)


def cpu_of(action: Callable[[], object]) -> float:
    began = time.process_time()
    action()
    return time.process_time() - began


def seconds_of(action: Callable[[], object]) -> float:
    began = time.monotonic()
    action()
    return time.monotonic() - began


def history(redis_url: str, folder: str, options: argparse.Namespace) -> bool:
    year, tenth = (Site(redis_url, folder, name, options.nodes // 10) for name in ("year", "tenth"))
    for site, days in ((year, 365), (tenth, 36)):
        site.add_history(days, options.jobs // 365)
        site.start()
    print(f"{options.jobs:,} jobs in a year: {year.settings.ledger_file.stat().st_size / 1e6:.0f} MB")
    met = _reports(year.settings)

    times = [[cpu_of(partial(reconcile, site.context)) for site in (tenth, year)] for _ in range(30)]
    small, large = map(min, zip(*times, strict=True))
    assert year.store.ledger.has_recent_costs() and tenth.store.ledger.has_recent_costs()
    print(
        f"a pass over {options.nodes // 10} nodes: {small * 1000:.1f} ms of CPU with a tenth of the history,",
        end="",
    )
    print(f" {large * 1000:.1f} ms with all (x{large / small:.2f})")
    if options.backup:
        _backup_and_restore(year.settings)
    return met and large / small <= TARGET_GROWTH


def _reports(settings: Settings) -> bool:
    def table(query: CostQuery) -> None:
        with read_costs(settings, query) as reading:
            assert not cost_table(reading).is_empty

    def json(query: CostQuery) -> None:
        assert sum(map(len, cost_json(settings, query)))

    met = True
    for by in GROUPINGS:
        query = CostQuery(by, date.today() - timedelta(days=31), date.today() - timedelta(days=1))
        seconds = min(seconds_of(partial(table, query)) for _ in range(3))
        cpu = min(cpu_of(partial(table, query)) for _ in range(2))
        met &= seconds < TARGET_SECONDS
        verdict = "ok" if seconds < TARGET_SECONDS else "MISSED"
        every_item = cpu_of(partial(json, query))
        print(
            f"31 days by {by:9} {seconds:.2f} s ({cpu:.2f} of CPU) {verdict}; all as JSON {every_item:.2f} of CPU"
        )
    return met


def _backup_and_restore(settings: Settings) -> None:
    file = settings.state_dir / "backup.json"
    for action in (_save, _restore):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            count, cpu = pool.apply(_with_little_memory, (action, settings, file))
        print(
            f"{action.__name__[1:]} {count:,} rows, {file.stat().st_size / 1e6:.0f} MB: {cpu:.0f} s of CPU",
            end="",
        )
        print(f" within {MEMORY_FOR_A_BACKUP / 1e6:.0f} MB of memory")


def _with_little_memory(action: Callable[..., int], settings: Settings, file: Path) -> tuple[int, float]:
    collect_less_often()
    resource.setrlimit(resource.RLIMIT_DATA, (int(MEMORY_FOR_A_BACKUP),) * 2)
    return action(settings, file), time.process_time()


def _save(settings: Settings, file: Path) -> int:
    return backup.save(settings, Store(settings), file).job_rows


def _restore(settings: Settings, file: Path) -> int:
    settings.ledger_file.unlink()
    with redis.Redis.from_url(settings.redis_url) as client:
        client.flushall()
    return backup.restore(
        settings, Store(settings), backup_file.read_backup(file, settings.cluster), ""
    ).job_rows


def booking(redis_url: str, folder: str, options: argparse.Namespace) -> bool:
    site = Site(redis_url, folder, "large", options.nodes)
    site.start()
    context, store, times = site.context, site.store, []

    def ledgers_part_of_pass() -> None:
        of_pass = FactsOfPass(context, snapshot, summary, now)
        assert budgets.spending(context, of_pass.facts(), now)
        of_pass.store(summary, fence)

    for _ in range(3):
        poll, whole_pass = site.poll(), cpu_of(partial(reconcile, context))
        snapshot, summary, now = store.snapshot(site.settings), store.passes.summary(), store.now()
        with store.lock("pass") as fence:
            times.append((poll, whole_pass, cpu_of(ledgers_part_of_pass), cpu_of(partial(book, context))))
        assert store.ledger.published().progress.booked_until == store.unbooked.last_read().at
    poll, whole_pass, part, booked = map(min, zip(*times, strict=True))
    print(
        f"{options.nodes:,} machines and {options.nodes * JOBS_PER_NODE:,} running jobs, in seconds of CPU:"
    )
    print(f"  storing a poll's runs {poll:.2f}; the ledger's part of a pass {part:.3f}, of {whole_pass:.3f}")
    print(f"  a booking {booked:.2f}, and so one every {booked + schedule.pause_after(booked):.0f} s")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--jobs", type=int, default=5_000_000)
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--only", choices=("history", "booking"))
    parser.add_argument("--backup", action="store_true", help="also save and restore the year")
    options = parser.parse_args()
    collect_less_often()
    print(
        f"targets: a report in {TARGET_SECONDS} s; a pass at most x{TARGET_GROWTH} with ten times the history"
    )
    met = True
    for part in (history, booking):
        if options.only in (None, part.__name__):
            with PrivateRedis() as server, tempfile.TemporaryDirectory() as folder:
                met &= part(server.url, folder, options)
    print(f"load average {os.getloadavg()[0]:.1f}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
