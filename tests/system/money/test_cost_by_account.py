"""`nodeops cost` against Slurm's own records of the same jobs."""

import json
import time

import pytest

from tests.accounting import AccountedSlurm
from tests.schedulers.slurm.runs.rig import after_seconds
from tests.system.cluster import Cluster
from tests.system.money import cost_by_hand
from tests.system.money.cost_by_hand import CPUS, MEGABYTES

NODES = [f"NodeName=cheap[1-2],expensive CPUs={CPUS} RealMemory={MEGABYTES}"]
PRICES = {"cheap1": 360, "cheap2": 360, "expensive": 3600}
POOL = {"provider": "switch", "idle_timeout": "1h", "min_nodes": 1}
SETTINGS = {
    "poll_interval": 3,
    "pools": {
        "cheap": POOL | {"nodes": "cheap[1-2]", "price_per_hour": PRICES["cheap1"], "min_nodes": 2},
        "expensive": POOL | {"nodes": "expensive", "price_per_hour": PRICES["expensive"]},
    },
}


def run_jobs(cluster):
    """Returns the job that was requeued."""
    slurm = cluster.slurm
    for node in PRICES:
        cluster.wait_state(node, "idle")
    # Slurm rounds a start down. That must not put it before its machine's, since such time is charged to nobody.
    after_seconds(1)
    # These two have more than the whole machine between them.
    sharing = [
        cluster.occupy("expensive", "-Aphysics", "-c6", wait=False),
        cluster.occupy("expensive", "-Abiology", "--mem=4000", wait=False),
    ]
    requeued = cluster.occupy("cheap1", "-Aphysics")
    # Each task is shorter than a poll.
    slurm.submit("sleep 1", "-Abiology", "--array=1-6", "-c4", "-wcheap2")
    slurm.submit("sleep 2", "-Achemistry", "-wcheap1", "-c2", ":", "-Achemistry", "-wcheap2", "--mem=6000")
    slurm.submit("sleep 2", "-Achemistry", "-wcheap1,expensive", "-N2")
    if isinstance(slurm, AccountedSlurm):
        # slurmctld sends starts to slurmdbd every few seconds. A requeue that crosses with that can erase the start.
        cluster.wait(lambda: "RUNNING" in slurm.run("sacct", "-Xn", "-j", requeued, "-o", "State").stdout)
    cluster.wait_passes(1)

    slurm.run("scontrol", "requeue", requeued)
    cluster.wait_job(requeued, "PENDING")
    cluster.wait_passes(1)
    slurm.run("scontrol", "update", f"JobId={requeued}", "StartTime=now")
    cluster.wait_job(requeued, "RUNNING")
    cluster.wait_passes(1)
    (cluster.dir / f"finish-{requeued}").touch()
    for job in sharing:
        (cluster.dir / f"finish-{job}").touch()
    wait_until_empty(cluster)
    return requeued


def wait_until_empty(cluster):
    cluster.wait(lambda: not cluster.slurm.run("squeue", "-h").stdout)


def assert_costs_agree(cluster, read_records, requeued):
    now = time.time()
    cluster.wait(lambda: (cluster.get("/cost")["booked_until"] or 0) > now)
    found, expected = {}, {}
    for by in ("account", "job"):
        report = json.loads(cluster.cli("cost", "--json", "--by", by, "--from", "2000-01-01").stdout)
        found[by] = {item["key"]: item["cost"] for item in report["items"]}
        expected[by] = cost_by_hand.costs(read_records(), PRICES, by)
    errors = {key: found["account"].get(key, 0) / each - 1 for key, each in expected["account"].items()}
    print(f"error by account: {errors}")
    assert found["account"] == pytest.approx(expected["account"], rel=0.01)

    # squeue dates a requeue by when the job had left its node, which on a busy host may be seconds after its end.
    cost_per_second = PRICES["cheap1"] / CPUS / 3600
    assert found["job"].pop(requeued) == pytest.approx(expected["job"].pop(requeued), abs=5 * cost_per_second)
    assert found["job"] == pytest.approx(expected["job"], abs=1e-5)


def test_with_slurmdbd_it_agrees_with_sacct_even_for_jobs_that_were_purged_while_nodeops_was_stopped():
    slurm = AccountedSlurm(NODES, ["MinJobAge=10"])
    with Cluster(slurm=slurm, settings=SETTINGS, start=False) as cluster:
        for account in ("physics", "biology", "chemistry"):
            slurm.add_account(account)
        cluster.up()
        requeued = run_jobs(cluster)

        ends_unseen = cluster.occupy("cheap1", "-Abiology", "-c4")
        goes_on = cluster.occupy("cheap2", "-Aphysics", "-c2")
        cluster.wait_passes(1)
        cluster.down()
        (cluster.dir / f"finish-{ends_unseen}").touch()
        slurm.submit("sleep 2", "-Achemistry", "--array=1-2", "-wexpensive", "-c3")
        cluster.wait(lambda: slurm.run("squeue", "-h", "-tall", "-o%i").stdout.split() == [goes_on], 120)
        cluster.up()
        (cluster.dir / f"finish-{goes_on}").touch()
        wait_until_empty(cluster)

        cluster.wait(lambda: all(record.end != "Unknown" for record in cost_by_hand.from_sacct(slurm)))
        assert_costs_agree(cluster, lambda: cost_by_hand.from_sacct(slurm), requeued)


def test_without_slurmdbd_it_agrees_with_slurms_log_of_completed_jobs():
    conf = ["JobCompType=jobcomp/filetxt", "JobCompLoc={dir}/completed"]
    with Cluster(NODES, conf, settings=SETTINGS) as cluster:
        requeued = run_jobs(cluster)
        log = cluster.slurm.dir / "completed"
        assert_costs_agree(cluster, lambda: cost_by_hand.from_completion_log(log), requeued)
