"""More fail-overs than `make test` has time for. `make outages` runs them."""

import time
from contextlib import ExitStack

import pytest

from tests.deploy.sentinels import SentinelGroup
from tests.hooks.rig import hooked_cluster
from tests.system.failover import sentinel_cluster, work_under_way
from tests.waiting import wait_for


@pytest.fixture
def group():
    with SentinelGroup(replicas=2) as running:
        yield running


def test_the_tests_sentinels_promote_a_replica_although_a_crowded_host_has_stalled_them(group):
    old = group.primary()
    old.kill()
    with ExitStack() as stack:
        for sentinel in group.sentinels:
            stack.enter_context(sentinel.frozen())
        time.sleep(3)  # the stall itself
    group.set_down_after(2)
    wait_for(lambda: group.primary() is not old, 60)


def test_work_under_way_ends_well_when_the_primary_is_killed(group):
    with sentinel_cluster(group) as cluster, work_under_way(cluster):
        old = group.primary()
        old.kill()
        group.set_down_after(2)
        cluster.wait(lambda: group.primary() is not old)


def test_work_under_way_ends_well_when_a_frozen_primary_thaws_after_its_replacement(group):
    with sentinel_cluster(group) as cluster, work_under_way(cluster):
        old = group.primary()
        with old.frozen():
            group.set_down_after(2)
            cluster.wait(lambda: group.primary() is not old)


def test_work_under_way_ends_well_when_a_deposed_primary_goes_on_taking_writes(group):
    with sentinel_cluster(group) as cluster:
        old = group.primary()
        old.ignore_the_sentinels()
        with work_under_way(cluster):
            group.fail_over()
        assert old.admin.info("replication")["role"] == "master"
        assert not [
            each for each in old.admin.client_list() if each["user"] == "lab" and int(each["idle"]) < 5
        ]


def test_the_service_waits_for_sentinels_that_are_all_away(group):
    with sentinel_cluster(group) as cluster, work_under_way(cluster), ExitStack() as stack:
        for sentinel in group.sentinels:
            sentinel.kill()
            stack.callback(sentinel.start)
        cluster.wait(lambda: "no sentinel answers" in cluster.health().text)


def test_slurms_hooks_send_their_triggers_to_the_new_primary(group):
    """nodeops polls only every five minutes here."""
    settings = {
        "redis_url": group.url(),
        "poll_interval": 300,
        "stale_after": 600,
        "pools.main": {"provider": "switch", "nodes": "c1", "demand": "scheduler"},
    }
    nodes = ["NodeName=c1 CPUs=1 RealMemory=1000 State=CLOUD"]
    with hooked_cluster(nodes, ["PartitionName=main Nodes=c1 Default=YES"], settings) as cluster:
        cluster.expect_traceback(r"(redis|kombu)\.exceptions\.|NoPrimary")
        cluster.up()
        old = group.primary()
        old.kill()
        group.set_down_after(2)
        cluster.wait(lambda: group.primary() is not old)
        cluster.wait(
            lambda: all(
                cluster.logs()[f"{each}.log"].count("Connected to") > 1 for each in ("planner", "providers")
            )
        )
        with group.primary().admin.monitor() as commands:
            job = cluster.occupy("c1", wait=False)
            wait_for(lambda: commands.next_command()["command"].endswith(":bell LT 0 scheduler"), interval=0)
        cluster.wait_job(job, "RUNNING")
        assert not (cluster.dir / "hooks.log").exists()
