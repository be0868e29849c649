"""The multi-node jobs of a long queue are placed many at a time."""

from nodeops.packing.classify.inventory import Inventory
from nodeops.packing.classify.job_classes import classify_jobs
from nodeops.packing.interface import JobOverrides, Tier
from nodeops.packing.pack.search import best_attempt
from tests.packing.cluster import Cluster, job, queue_of

# With the one share on a0, the 1,602 shares of these need 401 new nodes, and leave room for 3.
JOBS = [job(nodes=2, tasks=2, cpus=2)] * 801


def with_room_for_one_share():
    return Cluster().pool("a", 500, cpus=8).set("a0", Tier.ON, used_cpus=6)


def test_a_node_with_a_little_room_does_not_make_a_step_of_each_boot():
    cluster, queue = with_room_for_one_share(), queue_of(JOBS)
    inventory = Inventory(list(cluster.offers.values()), queue, cluster.headroom(), {})
    job_classes, _ = classify_jobs(queue, inventory.node_classes, JobOverrides())
    assert len(best_attempt(job_classes, inventory, cluster.headroom(), {}).steps) < 10


def test_that_room_is_used_all_the_same_and_the_next_pass_agrees():
    cluster = with_room_for_one_share()
    first = cluster.place_jobs(*JOBS)
    assert cluster.booted(first) == {"a": 401} and "a0" in first.used
    cluster.carry_out(first)
    assert cluster.place_jobs(*JOBS).used == first.used
