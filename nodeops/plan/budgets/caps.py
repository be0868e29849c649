"""The budgets with `action = "stop"`, as the rules that boot nodes see them. A node may be under several."""

import copy
from collections.abc import Collection

from msgspec import Struct

from nodeops.plan.budgets.balance import Balance, Cost
from nodeops.plan.state.boot_times import lead_time
from nodeops.plan.state.cluster import Cluster


class Refusal(Struct, frozen=True, gc=False):
    cap: Balance
    reason: str


class Caps:
    def __init__(self, cluster: Cluster, balances: Collection[Balance]) -> None:
        self._cluster = cluster
        self.all = [each for each in balances if each.budget.is_a_cap and each.price_of_pool]
        # Slurm would also start a job that is longer by this much; see `time_limits`.
        self._slack = cluster.settings.stale_after

    def __bool__(self) -> bool:
        return bool(self.all)

    def of_pool(self, pool: str) -> list[Balance]:
        return [cap for cap in self.all if pool in cap.price_of_pool]

    def for_a_trial(self) -> "Caps":
        """A copy, in which things can be committed without effect."""
        copies = [copy.copy(cap) for cap in self.all]
        for cap in copies:
            cap.paid_until, cap.until_a_limit = dict(cap.paid_until), set(cap.until_a_limit)
        return Caps(self._cluster, copies)

    def keep(self, trial: "Caps") -> None:
        """Make what a trial has committed count."""
        for cap, tried in zip(self.all, trial.all, strict=True):
            cap.committed = tried.committed
            cap.paid_until, cap.until_a_limit = tried.paid_until, tried.until_a_limit

    def commit_job(self, nodes: Collection[str], limit: float, wait: float = 0) -> Refusal | None:
        """Count a job with this time limit against the budgets, unless one of them does not allow it.

        `wait` is the seconds until the nodes are empty. Those that are off boot only then.
        """
        if not self.all:
            return None
        now, records, pool_of = self._cluster.now, self._cluster.records, self._cluster.settings.pool_of
        up_at = now
        now_on: list[str] = []
        later: list[str] = []
        for name in nodes:
            if name in pool_of:
                up_at = max(up_at, self.all[0].up_at(records[name]))
                (later if wait and records[name].machine is None else now_on).append(name)
        boot = up_at - now

        charges = []
        for cap in self.all:
            starts_at = now + (max(boot, cap.counted(wait)) if wait else boot)
            until = cap.end_of_job(starts_at + self._slack, limit)
            cost = cap.cost_to_keep(now_on, until)
            if later:
                cost = cost.plus(cap.cost_of((cap.price_of(name), starts_at - boot, until) for name in later))
            if not cap.allows(cost):
                return Refusal(cap, cap.why_not(cost))
            charges.append((cap, until, cost))
        for cap, until, cost in charges:
            cap.commit(now_on, until, cost)
        return None

    def refusal_in_pool(self, pool: str, nodes: int, limit: float) -> Refusal | None:
        """If a job could not have so many of the pool's machines that are not paid for yet."""
        now = self._cluster.now
        for cap in self.of_pool(pool):
            cost = cap.cost_of(
                [(nodes * cap.price_of_pool[pool], now, cap.end_of_job(now + self._slack, limit))]
            )
            if not cap.allows(cost):
                return Refusal(cap, cap.why_not(cost))
        return None

    def forbidding_at_price(self, pool: str, price_per_hour: float, limit: float) -> Balance | None:
        """The budget that could not pay for new machines of that price in all, for a job with this time limit."""
        now = self._cluster.now
        starts_at = now + lead_time(self._cluster, pool) + self._slack
        for cap in self.of_pool(pool):
            if not cap.allows(cap.cost_of([(price_per_hour / 3600, now, cap.end_of_job(starts_at, limit))])):
                return cap
        return None

    def commit_boots(self, nodes: Collection[str]) -> None:
        for cap in self.all:
            for node in nodes:
                until = cap.end_of_job(cap.up_at(self._cluster.records[node]), 0)
                if cap.paid_until.get(node, 0) < until:
                    cap.commit([node], until, cap.cost_to_keep([node], until))

    def forbidding_a_boot(self, pool: str) -> Balance | None:
        """The budget that has too little left even to boot one of the pool's machines and stop it again."""
        caps = self.of_pool(pool)
        return next((cap for cap in caps if not cap.allows(cost_of_a_boot(self._cluster, cap, pool))), None)

    def is_low(self, pool: str) -> bool:
        """Whether what is left is for pending jobs alone.

        The last pass's answer counts too, since `min_nodes` has its turn before the pending jobs are committed.
        """
        were_low = self._cluster.snapshot.planner_state.low_budgets
        return any(cap.is_low or cap.name in were_low for cap in self.of_pool(pool))

    def allow_a_spare_boot(self, pool: str) -> bool:
        """Or any other that is for no job. Not if it would itself make a budget low, and be stopped again for that."""
        return not self.is_low(pool) and not any(
            cap.is_low_after(cost_of_a_boot(self._cluster, cap, pool)) for cap in self.of_pool(pool)
        )


def cost_of_a_boot(cluster: Cluster, cap: Balance, pool: str) -> Cost:
    until = cap.end_of_job(cluster.now + lead_time(cluster, pool), 0)
    return cap.cost_of([(cap.price_of_pool[pool], cluster.now, until)])
