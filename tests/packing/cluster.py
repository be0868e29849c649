"""Small clusters and queues for the tests of the packing."""

from collections import Counter

from msgspec.structs import replace

from nodeops.model import (
    NO_TIME_LIMIT,
    Gres,
    Hardware,
    Job,
    JobGroup,
    Processors,
    Queue,
    RunningJob,
    SchedulerNode,
    Shape,
)
from nodeops.packing import place_jobs
from nodeops.packing.headroom import Headroom, PoolHeadroom
from nodeops.packing.interface import JobOverrides, Offer, Tier

HAS_ROOM = "has room; waits for the scheduler to start it"
THREADED = {"cpus": 8, "cpu_step": 2, "memory_mb": 8000, "processors": Processors(2, 2, 2)}
GPUS_AND_SHARDS = (Gres("gpu", 2), Gres("shard", 8, part_of="gpu"))


def gpus(count, model=""):
    return (Gres("gpu", count, model),)


def job(*parts, count=1, licences=(), limit=NO_TIME_LIMIT, **shape):
    if "nodes" in shape:
        shape.setdefault("max_nodes", shape["nodes"])
    if "cpus" in shape:
        shape["cpus_per_task"] = shape.pop("cpus")
    return parts or (Shape(**shape),), licences, count, limit


def queue_of(jobs, free_licences=None):
    """Jobs are named j0, j1, ... in rank order."""
    groups = {}
    for rank, (parts, licences, count, limit) in enumerate(jobs):
        groups.setdefault((parts, licences), []).append(Job(f"j{rank}", rank, count, count, time_limit=limit))
    return Queue(
        tuple(JobGroup(parts, tuple(similar), licences) for (parts, licences), similar in groups.items()),
        free_licences=free_licences or {},
    )


class Cluster:
    def __init__(self, max_nodes=None, max_price=None):
        self.max_nodes, self.max_price = max_nodes, max_price
        self.offers = {}
        self.pools = {}

    def pool(self, name, size, price=1, max_nodes=None, backing_off=False, **hardware):
        """Nodes NAME0, NAME1, ..., all off; with no price they are not ours, and on."""
        managed = price is not None
        if managed:
            self.pools[name] = (price, size if max_nodes is None else max_nodes, backing_off)
        for number in range(size):
            node = SchedulerNode(f"{name}{number}", Hardware(**hardware))
            self.offers[node.name] = Offer(node, name, Tier.OFF) if managed else Offer(node, None, Tier.ON)
        return self

    def set(self, names, tier, booted_for="", why_not="", **state):
        for name in names.split():
            old = self.offers[name]
            busy = {"allocated": True, "jobs": (RunningJob("running"),)} if state.get("used_cpus") else {}
            node = SchedulerNode(name, old.node.hardware, **(busy | state))
            self.offers[name] = Offer(node, old.pool, tier, why_not, booted_for)
        return self

    def headroom(self):
        live = Counter(offer.pool for offer in self.offers.values() if offer.pool and offer.tier < Tier.OFF)
        pools = {
            name: PoolHeadroom(price, most, 0, f"the backoff of pool {name}", eased_by_stopping=False)
            if backing_off
            else PoolHeadroom(price, most, most - live[name], f"max_nodes {most} of pool {name}")
            for name, (price, most, backing_off) in self.pools.items()
        }
        spend = sum(pools[name].price * count for name, count in live.items())
        return Headroom(pools, self.max_nodes, self.max_price, live.total(), spend)

    def place_jobs(self, *jobs, free_licences=None, **overrides):
        queue = queue_of(jobs, free_licences)
        return place_jobs(queue, list(self.offers.values()), self.headroom(), JobOverrides(**overrides))

    def boots(self, *jobs, **options):
        return self.booted(self.place_jobs(*jobs, **options))

    def booted(self, result):
        offers = [self.offers[name] for name in result.used]
        return dict(Counter(offer.pool for offer in offers if offer.tier is Tier.OFF))

    def carry_out(self, result):
        """Boot nodes and cancel shutdowns, as the planner would."""
        for name, assignment in result.used.items():
            offer = self.offers[name]
            if offer.tier is Tier.OFF:
                self.offers[name] = replace(offer, tier=Tier.BOOTING, booted_for=assignment.job)
            elif offer.tier is Tier.DRAINING:
                self.offers[name] = replace(offer, tier=Tier.ON)

    def arrive(self, names):
        for name in names:
            self.offers[name] = replace(self.offers[name], tier=Tier.ON)


def reasons(waits):
    return {job: wait.reason for wait in waits for job in wait.jobs}


def change_nodes(cluster, names, **changes):
    for name in names.split():
        offer = cluster.offers[name]
        cluster.offers[name] = replace(offer, node=replace(offer.node, **changes))
    return cluster
