"""The main job on each cloud, with real Slurm. The tests of one cloud share a cluster and run in order."""

import json
import re

import pytest

from tests.fakes import CLOUDS
from tests.system.clouds.launch_check import launch_check, results
from tests.system.clouds.rig import cloud_cluster

NODES = ["NodeName=spot[1-3],sure[1-2] CPUs=1 RealMemory=1000"]


def settings(cloud):
    pool = {"provider": "cloud", "idle_timeout": 1, "stop_timeout": 8}
    spot = {
        "nodes": "spot[1-3]",
        "price_per_hour": 1,
        "launch": cloud.launch_settings(cloud.types[0], spot=True),
    }
    sure = {"nodes": "sure[1-2]", "price_per_hour": 3, "launch": cloud.launch_settings(cloud.types[1])}
    return {"pools": {"spot": pool | spot, "sure": pool | sure | {"max_nodes": 1}}, "policy.pool_rest": 600}


@pytest.fixture(scope="module", params=CLOUDS)
def cluster(request):
    with cloud_cluster(request.param, NODES, settings) as cluster:
        yield cluster


def node_of(cluster, job):
    return cluster.slurm.run("squeue", "-h", "-j", job, "-o", "%N").stdout.strip()


def test_check_tries_the_cloud_and_creates_nothing(cluster):
    assert json.loads(cluster.cli("check", "--json").stdout)["ok"]
    assert cluster.cloud.made == []


def test_a_job_runs_in_spite_of_lost_replies_throttling_a_lagging_list_and_a_full_zone(cluster):
    cloud = cluster.cloud
    cloud.list_lag, cloud.out_of_stock = 2, {cloud.zones[0]}
    cloud.lose_reply("create", times=2)
    cloud.refuse("destroy", "throttled", times=2)
    # Slurm can reach these nodes only if it learns their addresses.
    cluster.slurm.run("scontrol", "update", "NodeName=spot[1-2]", "NodeAddr=127.0.0.[98-99]")
    cluster.power.delay_boot(5, "spot1", "spot2")

    job = cluster.slurm.submit("srun true", "-N2")
    cluster.wait_job(job, "COMPLETED")
    cluster.wait_parked("spot1", "spot2")

    assert sorted((each.node, each.zone) for each in cloud.made) == [
        ("spot1", cloud.zones[1]),
        ("spot2", cloud.zones[1]),
    ]
    assert cluster.restarts(job) == 0
    cloud.list_lag, cloud.out_of_stock = 0, set()


def test_a_preempted_job_is_requeued_and_falls_back_to_on_demand_when_spot_has_run_out(cluster):
    cloud = cluster.cloud
    job = cluster.occupy()
    victim = node_of(cluster, job)
    assert victim.startswith("spot")
    # A job that has only just started would wait for three times MessageTimeout, and sure1 might go idle meanwhile.
    message_timeout = re.search(
        r"MessageTimeout += (\d+)", cluster.slurm.run("scontrol", "show", "config").stdout
    )
    old_enough_at = cluster.store.now() + 3 * int(message_timeout[1])
    cluster.wait(lambda: cluster.store.now() > old_enough_at)

    cloud.out_of_stock = {cloud.types[0]}
    cloud.preempt(victim)
    cluster.wait(lambda: node_of(cluster, job) == "sure1")

    cluster.wait(lambda: cloud.nodes() == ["sure1"])
    assert "capacity" in {alert["kind"] for alert in cluster.get("/status")["alerts"]}
    cloud.undying = {"sure1"}
    cluster.finish(job)


def test_a_machine_that_will_not_die_is_blacklisted_replaced_and_cleared_once_gone(cluster):
    cloud = cluster.cloud
    cluster.wait_state("sure1", "blacklisted")
    assert cluster.get("/status")["price_per_hour"] == 3

    job = cluster.occupy()
    assert node_of(cluster, job) == "sure2"

    cloud.undying = set()
    cluster.finish(job)
    cluster.wait(lambda: not cloud.nodes() and not cloud.leftovers() and cluster.state("sure1") == "off")


def test_a_launch_check_makes_two_machines_in_one_launch_and_leaves_nothing(cluster):
    cloud, made_before = cluster.cloud, len(cluster.cloud.made)
    cloud.out_of_stock = set()
    code, report = launch_check(cluster, "spot", "--machines", "2")
    stages = ("service", "launch", "join", "step", "names", "network", "destroy", "leftovers")
    assert (code, results(report), report["left"]) == (0, dict.fromkeys(stages, "ok"), [])
    made = {each.node: each.id.removeprefix(f"{each.zone}/") for each in cloud.made[made_before:]}
    assert {each["node"]: each["id"] for each in report["machines"]} == made and len(made) == 2
    assert (cloud.nodes(), cloud.leftovers()) == ([], [])


def test_no_credential_reaches_the_logs_redis_or_the_pages(cluster):
    secrets = cluster.cloud.secrets()
    aof = b"".join(path.read_bytes() for path in (cluster.settings.state_dir / "redis").rglob("*.aof*"))
    assert b"sure1" in aof and len(secrets) > 1
    pages = [cluster.api("GET", path).text for path in ("/status", "/nodes", "/events")]
    everything = "".join([aof.decode(errors="replace"), *cluster.logs().values(), *pages])
    assert [secret for secret in secrets if secret in everything] == []
