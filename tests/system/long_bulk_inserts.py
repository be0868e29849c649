"""Many multi-node jobs at once on a fake GCE, whose bulk inserts take time and can be rolled back."""

from contextlib import contextmanager

from tests.fakes import fake_cloud
from tests.system.cluster import Cluster

JOBS = 12
MACHINES = 2 * JOBS


@contextmanager
def burst():
    """The machines run no slurmd. Lists are frequent, so they show each bulk insert before it is rolled back."""
    names = f"n[1-{MACHINES}]"
    nodes = [
        f"NodeName=n{n} NodeHostname=n{n} NodeAddr=127.0.0.1 Port=1 RealMemory=1000 State=DOWN"
        for n in range(1, MACHINES + 1)
    ]
    conf = [*nodes, f"PartitionName=mpi Nodes={names}"]
    with Cluster(["NodeName=spare"], conf, start=False) as cluster, fake_cloud("gce", cluster.dir) as cloud:
        cloud.address, cloud.holding, cloud.runs_out_late = "127.0.0.1", True, True
        cluster.env |= cloud.environment()
        provider = cloud.provider_settings() | {"poll_interval": 1}
        pool = {"provider": "gce", "nodes": names, "launch": cloud.launch_settings(), "boot_timeout": 600}
        cluster.configure({"providers": {"gce": provider}, "pools": {"main": pool}})
        for _ in range(JOBS):
            cluster.slurm.submit("sleep 600", "-p", "mpi", "-N2", "--exclusive")
        yield cluster, cloud


def finish_once_listed(cluster, cloud, inserts):
    """Waits for so many bulk inserts in all, and for a list that shows them. Later ones are held in their turn."""
    cluster.wait(lambda: len(cloud.inserts) >= inserts)
    lists = cloud.calls.count("list")
    cluster.wait(lambda: cloud.calls.count("list") > lists + 1)
    with cloud.lock:
        cloud.release()
        cloud.holding = True


def sizes_of_inserts_once_all_have_booted(cluster, cloud):
    cloud.release()
    cluster.wait(lambda: len(cloud.instances) == MACHINES, 180)
    ended = [event.reason for event in cluster.events() if event.old == "booting" and event.new != "booting"]
    cluster.down()
    assert (cloud.struck["refused"], ended) == (0, [])
    return [int(insert["count"]) for insert in cloud.inserts]


def test_the_jobs_of_a_burst_share_one_bulk_insert_a_zone_though_the_first_zone_fails_late():
    with burst() as (cluster, cloud):
        cloud.out_of_stock = {cloud.zones[0]}
        cluster.up()
        finish_once_listed(cluster, cloud, 1)
        assert sizes_of_inserts_once_all_have_booted(cluster, cloud) == [MACHINES] * 2


def test_more_jobs_than_bulk_operations_all_get_machines_though_no_zone_can_hold_them_together():
    with burst() as (cluster, cloud):
        zones = len(cloud.zones)
        cloud.room = dict.fromkeys(cloud.zones, MACHINES - 2)
        cluster.up()
        for inserts in (*range(1, zones + 1), zones + 9):
            finish_once_listed(cluster, cloud, inserts)
        sizes = sizes_of_inserts_once_all_have_booted(cluster, cloud)
    assert sizes == [MACHINES] * zones + [2] * (JOBS + 1)  # the last job tries two zones
