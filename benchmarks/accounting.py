"""What accounting limits add to one read of Slurm, and to one `plan()`.

python -m benchmarks.accounting [--accounts 500] [--jobs 50000] [--nodes 10000]

A real Slurm with slurmdbd has five pending jobs in each account. Submitting many more would take too long, so
squeue's rows are repeated up to --jobs. Every account then has more jobs than its limits allow.
"""

import argparse
import os
import random
import subprocess
from itertools import cycle, islice
from unittest.mock import patch

from msgspec.structs import replace

from benchmarks.large_cluster import make_settings, make_snapshot
from benchmarks.plan import seconds_of
from nodeops.host.garbage_collector import collect_less_often
from nodeops.model import Queue
from nodeops.model.lifecycle import State
from nodeops.schedulers.slurm import Slurm, reader
from nodeops.schedulers.slurm.jobs.squeue import JobTable, read_all_jobs
from nodeops.settings.schedulers import SlurmSettings
from tests.accounting import USER, AccountedSlurm

JOBS_PER_ACCOUNT = 5
SHAPES = 200
REPEATS = 3
NODES = ["NodeName=n[1-4] CPUs=32 RealMemory=64000 State=DOWN"]
WITH_LIMITS = "AccountingStorageEnforce=associations,limits,qos"
WITHOUT_LIMITS = "AccountingStorageEnforce=associations,qos"
CONF = [WITH_LIMITS, "MessageTimeout=30", "SchedulerParameters=defer", "SlurmctldDebug=error"]


def fill(slurm: AccountedSlurm, count: int) -> None:
    accounts = [f"a{number}" for number in range(count)]
    names = ",".join(accounts)
    slurm.sacctmgr("add", "account", names, "MaxJobs=20", "GrpTRES=cpu=200")
    slurm.sacctmgr("add", "user", USER, f"Account={names}")
    slurm.sacctmgr_many(["modify qos normal set MaxTRESPerAccount=mem=1000G MaxWall=2-0"])
    dice = random.Random(0)
    shapes = [
        f"-N{dice.choice([1] * 18 + [2, 4])} -c{dice.choice([2, 4, 8, 16])} --mem={dice.randint(1, 64) * 512}"
        for _ in range(SHAPES)
    ]
    jobs = [
        f"-A {account} {shape}" for account in accounts for shape in dice.sample(shapes, JOBS_PER_ACCOUNT)
    ]
    dice.shuffle(jobs)
    subprocess.run(
        ["xargs", "-P3", "-L1", "sbatch", "--quiet", "--export=NONE", "--time=60", "--wrap=true"],
        input="\n".join(jobs),
        env=slurm.env,
        cwd=slurm.dir,
        text=True,
        check=True,
    )


def repeat_rows(table: JobTable, jobs: int) -> JobTable:
    if not table.has_pending:
        return table
    cells = list(islice(cycle(table.cells), jobs * table.width))
    cells[:: table.width] = map(str, range(1, jobs + 1))
    return JobTable(cells, table.width, table.separator)


def time_reads(slurm: AccountedSlurm, jobs: int) -> tuple[float, float, Queue]:
    """The best CPU time of a read in nodeops, the same in Slurm's commands, and the queue that was read."""
    adapter = Slurm(SlurmSettings(conf=slurm.conf_path))
    own, commands = [], []
    with patch.object(reader, "read_all_jobs", lambda *a, **k: repeat_rows(read_all_jobs(*a, **k), jobs)):
        queue = adapter.read().queue  # The first read also asks for what later ones remember.
        for _ in range(REPEATS):
            before = os.times()
            adapter.read()
            user, system, children_user, children_system, _ = (
                now - then for now, then in zip(os.times(), before, strict=True)
            )
            own.append(user + system)
            commands.append(children_user + children_system)
    return min(own), min(commands), queue


def time_plans(queue: Queue, nodes: int) -> float:
    """On the cluster of `benchmarks.large_cluster`, which has no partitions, with every node off."""
    groups = tuple(
        replace(group, parts=tuple(replace(shape, partitions=()) for shape in group.parts))
        for group in queue.groups
    )
    settings = make_settings(nodes, {})
    snapshot = make_snapshot(settings, replace(queue, groups=groups), [State.OFF])
    return min(seconds_of(snapshot, settings) for _ in range(REPEATS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accounts", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=50_000)
    parser.add_argument("--nodes", type=int, default=10_000)
    options = parser.parse_args()
    collect_less_often()  # as the service does
    print(
        f"{options.accounts} accounts, {options.jobs} jobs, {options.nodes} nodes; best CPU time of {REPEATS}"
    )
    with AccountedSlurm(NODES, CONF) as slurm:
        fill(slurm, options.accounts)
        with_limits = time_reads(slurm, options.jobs)
        slurm.stop_controller()
        slurm.conf_path.write_text(slurm.conf_path.read_text().replace(WITH_LIMITS, WITHOUT_LIMITS))
        slurm.start_controller()
        without_limits = time_reads(slurm, options.jobs)
    for name, (own, commands, queue) in (("no limits", without_limits), ("limits", with_limits)):
        print(
            f"{name:9} | read: {own:.2f} s in nodeops, {commands:.2f} s in Slurm's commands"
            f" | plan: {time_plans(queue, options.nodes):.2f} s"
            f" | {len(queue.groups)} groups of similar jobs, {len(queue.left_under_limits)} limits that bind"
        )


if __name__ == "__main__":
    main()
