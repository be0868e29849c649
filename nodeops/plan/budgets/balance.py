"""One budget in one pass: what is spent, what is committed, and what is left."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime

from msgspec import Struct

from nodeops.formats.currency import in_currency
from nodeops.model import NodeRecord, SchedulerNode, Spent
from nodeops.model.lifecycle import State
from nodeops.plan.state.boot_times import lead_times_by_pool
from nodeops.plan.state.cluster import Cluster

LOW_SHARE = 0.8
NO_LIMIT = math.inf  # the seconds of a job without a time limit
_POLLS_TO_STOP = 3  # to see that a node is empty, to drain it, and to stop its machine
_BOOTING = State.BOOTING  # Looking up a member of an enum is too slow to do for every job.

Span = tuple[float, float, float]  # a price per second, a start and an end


class Cost(Struct, frozen=True, gc=False):
    """A job that starts just before a budget renews is paid for from the next period's amount."""

    this_period: float = 0
    next_period: float = 0

    def plus(self, other: "Cost") -> "Cost":
        return Cost(self.this_period + other.this_period, self.next_period + other.next_period)


class Balance:
    def __init__(self, cluster: Cluster, name: str) -> None:
        settings, self._now = cluster.settings, cluster.now
        self.name, self.budget = name, settings.budgets[name]
        self.period = self.budget.period_at(cluster.now, settings.zone)
        following = self.budget.period_at(self.period.end, settings.zone)
        after_that = self.budget.period_at(following.end, settings.zone)
        # A job may outlast February, and must then fit in March too.
        self._next_period_end = self.period.end + max(
            each.end - each.start for each in (following, after_that)
        )
        renews_on = datetime.fromtimestamp(self.period.end, settings.zone).date()
        self.in_words = f"budget {name}, which renews on {renews_on}"
        self.too_little_left = f"too little is left of {self.in_words}"

        self.spent = _spent(cluster, name, self.period.start)  # None if that is not known
        self.committed = Cost()
        self.stop_seconds = _POLLS_TO_STOP * settings.poll_interval
        # By node: the time up to which its machine is counted in `committed`.
        self.paid_until: dict[str, float] = {}
        # The nodes for which that is a running job's limit. For all others it moves on with the clock.
        self.until_a_limit: set[str] = set()
        # Of a machine that boots now. A pool is left out if none of its machines can cost anything.
        self.price_of_pool = {
            pool: cluster.boot_price(pool) / 3600
            for pool in settings.pools
            if self.budget.covers(pool) and cluster.prices.highest(pool)
        }
        # By node, for the machines that are on in the pools with several types.
        self._price_of_machine = {
            name: cluster.prices.of_node(record) / 3600
            for pool in cluster.prices.with_several_types & self.price_of_pool.keys()
            for name in settings.pools[pool].nodes
            if (record := cluster.records[name]).has_machine
        }
        self._lead_times = lead_times_by_pool(cluster)
        # By a cost and what was committed; many jobs share one.
        self._reasons: dict[tuple[Cost, Cost], str] = {}
        self._pool_of, self._currency = settings.pool_of, settings.currency
        if self.budget.accounts:
            self.committed = self.cost_of(self._shares_of_running_jobs(cluster, self.budget.accounts))
        else:
            self._commit_machines(cluster)

    @property
    def left(self) -> float:
        """In this period. It is negative if more is committed than the amount."""
        if self.spent is None:
            return 0
        return self.budget.amount - self.spent.in_period - self.committed.this_period

    @property
    def is_low(self) -> bool:
        return self.is_low_after(Cost())

    def is_low_after(self, cost: Cost) -> bool:
        used = self.budget.amount - self.left + cost.this_period + cost.next_period
        return self.spent is not None and used >= LOW_SHARE * self.budget.amount

    def price_of(self, node: str) -> float:
        """Per second, of its machine or else of a boot. It is 0 for a node that this budget does not cover."""
        if node in self._price_of_machine:
            return self._price_of_machine[node]
        return self.price_of_pool.get(self._pool_of.get(node, ""), 0)

    def up_at(self, record: NodeRecord) -> float:
        """When a node could start a job, if it is on or were booted now."""
        if record.machine is None:
            return self._now + self._lead_times[record.pool]
        if record.state is not _BOOTING:
            return self._now
        return max(record.machine.started_at + self._lead_times[record.pool], self._now)

    def counted(self, seconds: float) -> float:
        return self.budget.assumed_time_limit if seconds == NO_LIMIT else seconds

    def end_of_job(self, starts_at: float, seconds: float) -> float:
        """When a machine would at last be gone that ran such a job."""
        return starts_at + self.counted(seconds) + self.stop_seconds

    def cost_to_keep(self, nodes: Iterable[str], until: float) -> Cost:
        """What that would add to `committed`."""
        now, paid_until = self._now, self.paid_until
        return self.cost_of([(self.price_of(node), paid_until.get(node, now), until) for node in nodes])

    def cost_of(self, spans: Iterable[Span]) -> Cost:
        this_period = next_period = 0.0
        renews_at = self.period.end
        for price, start, end in spans:
            if start < end <= renews_at:
                this_period += price * (end - start)
            elif start < end:
                this_period += price * max(renews_at - start, 0)
                next_period += price * max(min(end, self._next_period_end) - max(start, renews_at), 0)
        return Cost(this_period, next_period)

    def allows(self, cost: Cost) -> bool:
        """What costs nothing is allowed, even where too much is committed."""
        if cost.this_period > 0 and cost.this_period > self.left:
            return False
        return cost.next_period <= 0 or cost.next_period <= self.budget.amount - self.committed.next_period

    def commit(self, nodes: Iterable[str], until: float, cost: Cost) -> None:
        """`cost` is what it takes to keep the nodes until then, with any other cost of their job."""
        self.committed = self.committed.plus(cost)
        for node in nodes:
            if self.paid_until.get(node, 0) < until and self.price_of(node):
                self.paid_until[node] = until
                self.until_a_limit.discard(node)

    def why_not(self, cost: Cost) -> str:
        """For a job whose cost it does not allow."""
        key = (cost, self.committed)
        if key not in self._reasons:
            self._reasons[key] = self._describe_shortage(cost)
        return self._reasons[key]

    def _describe_shortage(self, cost: Cost) -> str:
        if self.spent is None:
            return f"waits for {self.in_words}: the ledger has not yet said what is spent"
        if cost.this_period > max(self.left, 0):
            sums = f"it may cost {self.money(cost.this_period)}, and {self.money(max(self.left, 0))} is left"
        else:
            left_next = max(self.budget.amount - self.committed.next_period, 0)
            sums = f"it may cost {self.money(cost.next_period)} after that, and {self.money(left_next)} would be left"
        return f"waits for {self.in_words}: {sums}"

    def money(self, amount: float) -> str:
        return in_currency(f"{amount:,.2f}", self._currency)

    def _shares_of_running_jobs(self, cluster: Cluster, accounts: list[str]) -> Iterator[Span]:
        spending, now = cluster.snapshot.spending, self._now
        for run in spending.running if spending else ():
            for name in run.nodes if run.account in accounts else ():
                node = cluster.nodes.get(name)
                if node and (job := next((each for each in node.jobs if each.id == run.id), None)):
                    yield (
                        run.share * self.price_of(name),
                        now,
                        job.ends_at or now + self.budget.assumed_time_limit,
                    )

    def _commit_machines(self, cluster: Cluster) -> None:
        for pool in self.price_of_pool:
            for name in cluster.settings.pools[pool].nodes:
                record = cluster.records[name]
                if record.has_machine and self._price_of_machine.get(name) != 0:
                    self.paid_until[name] = self._must_stay_until(cluster, record, cluster.nodes.get(name))
        now = self._now
        self.committed = self.cost_of(
            (self.price_of(name), now, end) for name, end in self.paid_until.items()
        )

    def _must_stay_until(self, cluster: Cluster, record: NodeRecord, node: SchedulerNode | None) -> float:
        now, up = self._now, self.up_at(record)
        end = self.end_of_job(max(up, record.kept_until), 0)
        if hold := record.hold_in_force(now):
            end = max(end, self.end_of_job(now, hold.until - now if hold.until else NO_LIMIT))
        if node and (node.jobs or node.planned_for):
            limits = seconds_left(node, now)
            if record.state is not State.BOOTING and not hold and all(0 < each < NO_LIMIT for each in limits):
                self.until_a_limit.add(record.name)
            # A time limit counts from the end of the boot.
            end = max(end, *(self.end_of_job(up, each) for each in limits))
        return end


def seconds_left(node: SchedulerNode, now: float) -> list[float]:
    """For how long each of a node's jobs may still run, or else the one that OAR has planned there."""
    if not node.jobs:
        return [node.planned_seconds]
    return [max(job.ends_at - now, 0) if job.ends_at else NO_LIMIT for job in node.jobs]


def _spent(cluster: Cluster, name: str, period_start: float) -> Spent | None:
    spending = cluster.snapshot.spending
    if spending is None or name not in spending.by_budget:
        return None
    spent = spending.by_budget[name]
    # The period may have ended between the read and the pass.
    return spent if spending.at >= period_start else Spent(0, spent.usual_per_hour)
