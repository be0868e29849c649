"""Sums up a pass for `nodeops status`, the dashboard and the metrics."""

import math
from collections.abc import Collection

from nodeops.model import PoolSummary, Summary, Wait
from nodeops.model.lifecycle import State
from nodeops.plan.state.cluster import Cluster
from nodeops.plan.state.limits import PoolUsage, price_per_hour
from nodeops.plan.state.machine_types import type_prices_to_remember
from nodeops.rules.recycling import is_outdated
from nodeops.settings import Pool

_STATES = tuple(State)


def summarise(
    cluster: Cluster,
    usage: dict[str, PoolUsage],
    waiting: tuple[Wait, ...],
    for_jobs: Collection[str] = (),
    next_change_at: float = 0,
) -> Summary:
    """`for_jobs` are the nodes on which the pass means the waiting jobs to run."""
    prices = {name: price_per_hour(cluster, name, each) for name, each in usage.items()}
    pools = {
        name: PoolSummary(
            nodes=usage[name].states,
            max_nodes=pool.effective_max_nodes,
            min_nodes=pool.min_nodes,
            spare_nodes=pool.spare_nodes,
            price_per_hour=round(prices[name], 6),
            paused=cluster.why_paused(name) is not None,
            health=cluster.health[name],
            machines=usage[name].paid,
            watts_saved=pool.watts * _nodes_kept_off(cluster, pool) if pool.watts else 0,
            outdated=_outdated(cluster, pool) if name in cluster.roll_outs else (),
            roll_out_waits_for=cluster.messages.roll_outs.get(name, ""),
            types=usage[name].types,
        )
        for name, pool in cluster.settings.pools.items()
    }
    return Summary(
        at=cluster.now,
        nodes={state: sum(each.states[state] for each in usage.values()) for state in _STATES},
        pools=pools,
        price_per_hour=round(sum(prices.values()), 6),
        waiting_jobs=sum(len(wait.jobs) for wait in waiting),
        more_tasks=sum(tasks - 1 for tasks in cluster.snapshot.scheduler.queue.array_tasks.values()),
        alerts=tuple(cluster.messages.alerts),
        nodes_wanted=_nodes_wanted(cluster, for_jobs),
        next_change_at=None if next_change_at == math.inf else next_change_at,
        type_prices=type_prices_to_remember(cluster, {name: each.types for name, each in usage.items()}),
    )


def _nodes_wanted(cluster: Cluster, for_jobs: Collection[str]) -> int:
    """Where the scheduler chooses, what it wants shows as the nodes that are booting."""
    settings = cluster.settings
    chosen = settings.scheduler_chosen.intersection(cluster.steady.others())
    requested = {name for name in chosen if cluster.records[name].state is State.BOOTING}
    return len(requested.union(filter(settings.pool_of.__contains__, for_jobs)))


def _nodes_kept_off(cluster: Cluster, pool: Pool) -> int:
    """The nodes that would be on without nodeops. That leaves out the blacklisted, and an administrator's."""
    count = 0
    for name in pool.nodes:
        node = cluster.nodes.get(name)
        if node is None or node.up or node.admin_action:
            continue
        if cluster.records[name].state is State.OFF and name not in cluster.lists.by_node:
            count += 1
    return count


def _outdated(cluster: Cluster, pool: Pool) -> tuple[str, ...]:
    return tuple(name for name in pool.nodes if is_outdated(cluster.records[name], pool))
