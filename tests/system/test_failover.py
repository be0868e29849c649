"""Redis Sentinel replaces the primary under a running service. `make outages` has more of these."""

from contextlib import ExitStack

from tests.deploy.sentinels import SentinelGroup
from tests.system.failover import sentinel_cluster, work_under_way


def test_work_under_way_ends_well_when_a_replica_that_lags_takes_over():
    with SentinelGroup() as group, sentinel_cluster(group) as cluster, ExitStack() as lag:
        primary, replica = group.servers
        # The replica hears of none of the work.
        lag.enter_context(replica.frozen())
        primary.admin.client_kill_filter(_type="replica")
        with work_under_way(cluster):
            cluster.cli("hold", "working", "--note", "kept")
            cluster.wait_passes(1)
            primary.kill()
            lag.close()
            group.set_down_after(2)
            cluster.wait(lambda: group.primary() is replica)
            cluster.wait(
                lambda: "Redis" in cluster.health().text and "only observes" in cluster.health().text
            )
            assert any("out of date" in event.reason for event in cluster.events())
            assert cluster.record("working").hold.note == "kept"
            cluster.cli("release", "working")
