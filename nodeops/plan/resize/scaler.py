"""The only way in which a resize rule adds or removes a node. It keeps count of the room under the limits."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence, Set

from nodeops.model import Cause, NodeRecord, Queue
from nodeops.packing.interface import Offer
from nodeops.plan.budgets.caps import Caps, Refusal
from nodeops.plan.resize.new_boots import Boot, booting_records
from nodeops.plan.resize.offers import make_offers, make_offers_for
from nodeops.plan.resize.pool_nodes import SHUTTING_DOWN, nodes_by_pool
from nodeops.plan.state import pool_health
from nodeops.plan.state.cluster import Cluster
from nodeops.plan.state.limits import PoolUsage, find_headroom, headroom_under_max_nodes
from nodeops.rules import shutdowns
from nodeops.rules.modes.replacements import timeout_factor


class Scaler:
    def __init__(
        self, cluster: Cluster, usage: dict[str, PoolUsage], failed_boots: Set[str], caps: Caps
    ) -> None:
        self.cluster, self.caps = cluster, caps
        self.headroom = find_headroom(cluster, usage, failed_boots)
        self.pools = nodes_by_pool(cluster, failed_boots)
        # The nodes that this pass has booted, or whose shutdown it has cancelled -> the job that it did so for.
        self.added: dict[str, str] = {}
        self.over_budget: dict[str, Refusal] = {}  # by job; these get no node
        self._booted: list[str] = []
        self._usage = usage

    # Questions

    def is_off(self, name: str) -> bool:
        """Off, and free to boot."""
        pool = self.cluster.settings.pool_of.get(name)
        return pool is not None and name in self.pools[pool].off

    def is_on(self, name: str) -> bool:
        """In service or booting."""
        pool = self.cluster.settings.pool_of.get(name)
        if pool is None:
            return False
        nodes = self.pools[pool]
        return name in nodes.idle or name in nodes.busy or name in nodes.booting

    def breaker_allows(self, pool: str) -> bool:
        """A tripped breaker tries one node, however many a job wants. The others follow once that has joined."""
        return not (self.pools[pool].booting and pool_health.is_tripped(self.cluster, pool))

    def may_boot_in(self, pool: str) -> bool:
        return (
            self.headroom.room(pool) > 0
            and self.breaker_allows(pool)
            and not self.caps.forbidding_a_boot(pool)
        )

    def unreserved_off_nodes(self, pool: str) -> Iterator[str]:
        return (name for name in self.pools[pool].off if not self.cluster.nodes[name].reservations)

    def toward_min_nodes(self, pool: str) -> int:
        """How many nodes count toward `min_nodes`."""
        return self.pools[pool].on - self.pools[pool].reserved_on

    def above_min_nodes(self, pool: str) -> int:
        """How many nodes `min_nodes` would let go. A boot with an untried `launch` may fail, so it replaces none."""
        min_nodes, roll_out = self.cluster.settings.pools[pool].min_nodes, self.cluster.roll_outs.get(pool)
        if not min_nodes:
            return self.pools[pool].on
        count = self.toward_min_nodes(pool)
        if roll_out and not roll_out.is_proven(self.cluster.health[pool]):
            count -= len(self.pools[pool].booting)
        return max(count - min_nodes, 0)

    def bootable(self, pool: str) -> int:
        """How many more of its nodes could boot now."""
        return min(len(self.pools[pool].off), self.headroom.room(pool))

    def room_for_new_jobs(self, pool: str) -> int:
        """How many of its nodes are empty and not booting for a job, or could boot."""
        nodes = self.pools[pool]
        return len(nodes.idle) + len(nodes.draining) + self.booting_for_no_job(pool) + self.bootable(pool)

    def booting_for_no_job(self, pool: str) -> int:
        machines = (self.cluster.records[name].machine for name in self.pools[pool].booting)
        return sum(machine is not None and not machine.job for machine in machines)

    def configured_limit_on(self, boots: Mapping[str, int]) -> str | None:
        """The limit in the settings that forbids so many more machines in each pool, or None.

        Unlike `headroom`, this ignores a pause, a backoff, a quota and a breaker.
        """
        headroom = self.headroom.copy()
        headroom.pools = {
            pool: headroom_under_max_nodes(self.cluster, pool, self._usage[pool]) for pool in boots
        }
        shortage = headroom.first_shortage(boots)
        return shortage.limit if shortage else None

    def offers(self, queue: Queue | None = None) -> list[Offer]:
        """The nodes to place jobs on. If they are only for this queue, those that it cannot need are left out."""
        if queue is None:
            return make_offers(self.cluster, self.pools)
        return make_offers_for(queue, self.cluster, self.pools, self.headroom)

    # Changes that check the limits and the breaker first

    def add_any_node(
        self, pool: str, reason: str, among: Container[str] | None = None, may_be_reserved: bool = False
    ) -> str | None:
        """Add one node to a pool: a draining one if there is one, or else a boot. Returns its name, or None."""
        if self.caps.is_low(pool):
            return None  # what is left is for pending jobs, which name their nodes
        nodes = self.pools[pool]

        def first_of(names: Iterable[str]) -> str | None:
            usable = (name for name in names if may_be_reserved or not self.cluster.nodes[name].reservations)
            return next((name for name in usable if among is None or name in among), None)

        if (name := first_of(nodes.draining)) and not self.headroom.is_exceeded(pool):
            self.cancel_shutdown(name, reason)
            return name
        # Slurm's own idle timer would only power such a node down again.
        would_stay_on = (each for each in nodes.off if not self.cluster.nodes[each].has_idle_timer)
        may_boot = self.may_boot_in(pool) and self.caps.allow_a_spare_boot(pool)
        if may_boot and (name := first_of(would_stay_on)):
            self.boot(name, reason)
            return name
        return None

    def add_node(self, name: str, reason: str, job: str = "", together: bool = False) -> bool:
        """Have one particular node on. False if a limit, a budget, the breaker or its state forbids that."""
        if job in self.over_budget:
            return self.is_on(name)
        pool = self.cluster.records[name].pool
        if name in self.pools[pool].draining and not self.headroom.is_exceeded(pool):
            self.cancel_shutdown(name, reason, job)
        elif name in self.pools[pool].off and self.may_boot_in(pool):
            self.boot(name, reason, job, together)
        return self.is_on(name)

    # Changes that check nothing

    def boot(self, name: str, reason: str, job: str = "", together: bool = False) -> None:
        self.boot_all(self.cluster.records[name].pool, [Boot(name, reason, job, together)])

    def boot_all(self, pool: str, boots: Sequence[Boot]) -> None:
        """Boot off nodes of one pool, and count them against the limits."""
        for record in booting_records(self.cluster, pool, boots):
            self.cluster.put(record)
        nodes, jobs = self.pools[pool], {boot.name: boot.job for boot in boots}
        for name in jobs:
            nodes.off.pop(name, None)
            nodes.unavailable.pop(name, None)  # as a node is that Slurm is powering up
            nodes.booting[name] = None
        nodes.reserved_on += len(nodes.reserved.intersection(jobs))
        self.headroom.take(pool, len(boots))
        self.caps.commit_boots(jobs)
        self._booted += jobs
        self.added |= jobs

    def cancel_shutdown(self, name: str, reason: str, job: str = "") -> None:
        cluster, record = self.cluster, self.cluster.records[name]
        pool = cluster.settings.pools[record.pool]
        cluster.put(shutdowns.cancelled(record, pool, cluster.now, f"shutdown cancelled: {reason}"))
        nodes = self.pools[record.pool]
        del nodes.draining[name]
        nodes.idle[name] = None
        nodes.reserved_on += name in nodes.reserved
        self.added[name] = job

    def shut_down(self, record: NodeRecord, cause: Cause, reason: str, by_idle_timer: bool = False) -> None:
        """For an idle or busy node. It counts against the limits until its machine is gone."""
        self.cluster.shut_down(record, cause, reason, by_idle_timer)
        nodes = self.pools[record.pool]
        nodes.idle.pop(record.name, None)
        nodes.busy.pop(record.name, None)
        nodes.unavailable[record.name] = SHUTTING_DOWN
        nodes.reserved_on -= record.name in nodes.reserved

    def drop_boot(self, record: NodeRecord, reason: str) -> None:
        """For a boot that has not been sent to the provider."""
        self.cluster.move_to_off(record, reason)
        nodes = self.pools[record.pool]
        del nodes.booting[record.name]
        nodes.reserved_on -= record.name in nodes.reserved

    def set_boot_deadlines(self) -> None:
        """`boot_timeout` may grow with the number of nodes that boot at once, which is known only after the last."""
        if not self._booted:
            return
        cluster = self.cluster
        booting = sum(len(nodes.booting) for nodes in self.pools.values())
        timeouts = {
            name: pool.boot_timeout.for_count(booting) for name, pool in cluster.settings.pools.items()
        }
        for name in self._booted:
            record = cluster.records[name]
            timeout = timeouts[record.pool]
            if record.replacements:
                timeout *= timeout_factor(record, cluster.nodes[name])
            if record.deadline != cluster.now + timeout:
                cluster.put(record.with_machine(boot_timeout=timeout).but(deadline=cluster.now + timeout))
