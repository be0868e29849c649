"""What is on, what it costs, and how many more machines each pool may boot."""

from collections.abc import Set

from msgspec import Struct, field
from msgspec.structs import replace

from nodeops.formats import hostlist
from nodeops.model.lifecycle import State, StopPhase
from nodeops.packing.headroom import Headroom, PoolHeadroom
from nodeops.plan.state import pool_health
from nodeops.plan.state.cluster import Cluster
from nodeops.plan.state.machine_types import count_types

_NO_NODES = dict.fromkeys(State, 0)


class PoolUsage(Struct):
    states: dict[State, int] = field(default_factory=_NO_NODES.copy)  # how many nodes are in each
    paid: int = 0  # machines that are, or may be, costing money
    counted: int = 0  # those of them that count toward max_nodes: all but the blacklisted
    accepted: int = 0  # those of `paid` that the provider has agreed to
    kept: str = ""  # the node whose machine `keep_failed` leaves on
    # `paid` by instance type, if the pool has several; under "" if it is not known.
    types: dict[str, int] = {}


def count_usage(cluster: Cluster) -> dict[str, PoolUsage]:
    """By pool, including pools that have left the settings while their machines stay on."""
    usage = {name: _usage_of_steady_nodes(cluster, name) for name in cluster.settings.pools}
    pool_of = cluster.settings.pool_of
    blacklisted = State.BLACKLISTED
    for record in cluster.records_except_steady():
        name, machine = record.name, record.machine
        if machine is None and name not in pool_of:
            continue
        pool = usage.get(record.pool) or usage.setdefault(record.pool, PoolUsage())
        pool.states[record.state] += 1
        count = cluster.count_machines(record)
        pool.paid += count
        if record.shutdown and record.kept_until:
            pool.kept = name
        if machine is None or machine.accepted:
            pool.accepted += count
        if record.state is not blacklisted:
            pool.counted += count
    # By id, since two providers may list the same machine.
    others = {each.id: each for _, each in cluster.lists.unassigned if not _is_counted(cluster, each.node)}
    for other in others.values():
        usage.setdefault(other.pool, PoolUsage()).paid += 1
    for name in cluster.prices.with_several_types & usage.keys():
        usage[name].types = count_types(cluster, name, others.values())
    return usage


def _usage_of_steady_nodes(cluster: Cluster, pool: str) -> PoolUsage:
    steady = cluster.steady.pools[pool]
    states = _NO_NODES | {
        State.OFF: len(steady.off),
        State.IDLE: len(steady.idle),
        State.BUSY: len(steady.busy),
    }
    return PoolUsage(states, paid=steady.on, counted=steady.on, accepted=steady.on)


def _is_counted(cluster: Cluster, node: str) -> bool:
    return node in cluster.lists.by_node or (
        node in cluster.records and cluster.may_be_on(cluster.records[node])
    )


def price_per_hour(cluster: Cluster, pool: str, usage: PoolUsage) -> float:
    """Of all its machines."""
    if usage.types:
        return sum(count * cluster.prices.of_type(pool, type) for type, count in usage.types.items())
    return usage.paid * cluster.prices.of_pools.get(pool, 0)


def find_headroom(cluster: Cluster, usage: dict[str, PoolUsage], failed_boots: Set[str]) -> Headroom:
    limits = cluster.settings.limits
    return Headroom(
        pools={
            name: _pool_headroom(cluster, name, usage[name], failed_boots) for name in cluster.settings.pools
        },
        max_nodes=limits.max_nodes,
        max_price=limits.max_price_per_hour,
        nodes=sum(each.counted for each in usage.values()),
        spend=sum(price_per_hour(cluster, name, each) for name, each in usage.items()),
        price_note=_price_note(cluster) if limits.max_price_per_hour is not None else "",
    )


def _price_note(cluster: Cluster) -> str:
    """Such machines are easily overlooked, since they run no job and do not count toward max_nodes."""
    prices = {
        record.name: price
        for record, _, _ in cluster.managed_nodes_except_steady()
        if record.stop_phase is StopPhase.WONT_STOP and (price := cluster.prices.of_node(record))
    }
    if not prices:
        return ""
    names = hostlist.fold(prices)
    return f" (of which {sum(prices.values()):g} goes to {names}, which won't stop; see `nodeops blacklist`)"


def headroom_under_max_nodes(cluster: Cluster, name: str, usage: PoolUsage) -> PoolHeadroom:
    """What the pool's own `max_nodes` leaves, whatever else may hold the pool back."""
    pool = cluster.settings.pools[name]
    most_now, most_ever = pool.effective_max_nodes, pool.highest_max_nodes
    note = pool.schedule_note("max_nodes")
    if not note and most_ever > most_now:
        note = f" (its schedule allows {most_ever} at other times)"
    if usage.kept:
        note += f" ({usage.kept} is kept on after a failed boot)"
    limit = f"max_nodes {most_now} of pool {name}{note}"
    if pool.max_nodes is None:
        limit = f"the size of pool {name}{note}"
    headroom = PoolHeadroom(pool.price_per_hour, most_ever, most_now - usage.counted, limit)
    return _with_types(cluster, name, headroom) if name in cluster.prices.with_several_types else headroom


def _with_types(cluster: Cluster, pool: str, headroom: PoolHeadroom) -> PoolHeadroom:
    type, price = cluster.fallback_type(pool), cluster.boot_price(pool)
    return replace(
        headroom,
        price=price,
        surcharge=max(price - headroom.price, 0),
        price_note=f" (with fallback type {type}, at {price:g} an hour)" if type else "",
        has_priced_types=cluster.prices.highest(pool) > 0,
    )


def _pool_headroom(cluster: Cluster, name: str, usage: PoolUsage, failed_boots: Set[str]) -> PoolHeadroom:
    configured, health = headroom_under_max_nodes(cluster, name, usage), cluster.health[name]
    # Negative if max_nodes has been lowered below what is on. That is kept, so that idle nodes are stopped for it.
    no_room = min(configured.room, 0)
    if why := _why_closed(cluster, name, failed_boots):
        limit = f"pool {name} ({why})"
        return replace(configured, room=no_room, limit=limit, eased_by_stopping=False)
    if cluster.now < health.backoff_until and health.backoff_room < configured.room:
        limit = f"pool {name} (backing off; {health.backoff_reason})"
        return replace(configured, room=health.backoff_room, limit=limit, eased_by_stopping=False)
    # From `probe_at` on, the quota is ignored. The provider's answer then sets it again or clears it.
    if health.quota is not None and cluster.now < health.probe_at:
        under_quota = health.quota - usage.paid
        if under_quota < configured.room:
            limit = f"the quota of {health.quota} in pool {name}"
            return replace(configured, room=max(under_quota, no_room), limit=limit)
    return configured


def _why_closed(cluster: Cluster, pool: str, failed_boots: Set[str]) -> str | None:
    """What, other than a limit, keeps a pool from booting anything."""
    health = cluster.health[pool]
    if why := cluster.why_paused(pool) or cluster.stale_pools.get(pool):
        return why
    if cluster.now < health.backoff_until and not health.backoff_room:
        return f"backing off; {health.backoff_reason}"
    if not pool_health.is_tripped(cluster, pool):
        return None
    if cluster.now < health.retry_at or _has_trial_boot(cluster, pool, failed_boots):
        return f"its breaker is open after {health.boot_failures} failed boots; `nodeops resume {pool}` closes it"
    return None


def _has_trial_boot(cluster: Cluster, pool: str, failed_boots: Set[str]) -> bool:
    return any(
        cluster.records[name].state is State.BOOTING and name not in failed_boots
        for name in cluster.settings.pools[pool].nodes
    )
