"""Boots the nodes that an operator, `min_nodes` and the pending jobs ask for."""

from collections import defaultdict

from nodeops.model import AlertKind
from nodeops.model.lifecycle import State
from nodeops.packing.interface import Placement
from nodeops.plan.resize.new_boots import Boot
from nodeops.plan.resize.result import Needed
from nodeops.plan.resize.scaler import Scaler
from nodeops.plan.resize.why_no_boot import why_no_spare_boots
from nodeops.plan.state import pool_health


def boot_for_operators(scaler: Scaler) -> Needed:
    """`nodeops start` obeys the limits and budgets in the settings, but not a pause, a backoff or a breaker."""
    cluster, needed = scaler.cluster, {}
    for record in [each for each in cluster.records_except_steady() if each.start_asked_by]:
        if record.pool not in scaler.pools or record.pool in cluster.stale_pools:
            continue
        nodes, reason = scaler.pools[record.pool], f"started by {record.start_asked_by}"
        if record.state is State.OFF:
            if record.name not in nodes.off:
                cluster.messages.note(record.name, "asked to start, but it is not free in the scheduler")
            elif limit := scaler.configured_limit_on({record.pool: 1}):
                cluster.messages.note(record.name, f"asked to start, but {limit} leaves no room")
            elif cap := scaler.caps.forbidding_a_boot(record.pool):
                cluster.messages.note(record.name, f"asked to start, but {cap.too_little_left}")
            else:
                scaler.boot(record.name, reason)
        if record.name in nodes.booting:
            needed[record.name] = reason
    return needed


def boot_for_min_nodes(scaler: Scaler) -> None:
    """No particular node is needed for this. `scale_down` keeps the count."""
    for name, pool in scaler.cluster.settings.pools.items():
        reason = f"min_nodes is {pool.min_nodes}{pool.schedule_note('min_nodes')}"
        for has in range(scaler.toward_min_nodes(name), pool.min_nodes):
            if not scaler.add_any_node(name, reason, may_be_reserved=not pool.stop_when_reserved):
                alert_too_few_nodes(scaler, name, reason, has)
                break


def alert_too_few_nodes(scaler: Scaler, pool: str, wanted: str, has: int) -> None:
    # A pause, a backoff, a breaker and stale data are each reported already.
    if not scaler.headroom.pools[pool].eased_by_stopping or not scaler.breaker_allows(pool):
        return
    text = f"{wanted} in pool {pool}, but it has {has}: {why_no_spare_boots(scaler, pool)}"
    scaler.cluster.messages.alert(AlertKind.TOO_FEW_NODES, text, pool)


def boot_for_jobs(scaler: Scaler, placement: Placement) -> Needed:
    pool_of, needed = scaler.cluster.settings.pool_of, {}
    by_pool: dict[str, list[Boot]] = defaultdict(list)
    for name, assignment in placement.used.items():
        pool = pool_of.get(name)
        if pool is None:
            continue
        reason = needed[name] = f"needed for job {assignment.job}"
        nodes = scaler.pools[pool]
        if name in nodes.off:
            by_pool[pool].append(Boot(name, reason, assignment.job, assignment.together, assignment.task))
        elif name in nodes.draining:
            scaler.cancel_shutdown(name, reason, assignment.job)
    for pool, boots in by_pool.items():
        if scaler.breaker_allows(pool) and not _is_left_to_scheduler(scaler, pool):
            # A tripped breaker tries one node.
            scaler.boot_all(pool, boots[:1] if pool_health.is_tripped(scaler.cluster, pool) else boots)
    return needed


def _is_left_to_scheduler(scaler: Scaler, pool: str) -> bool:
    """Where the scheduler chooses the nodes, we wait for it to ask.

    But a tripped breaker withholds all the pool's nodes, so it never would. We then make the trial boot ourselves.
    """
    cluster = scaler.cluster
    return cluster.settings.pools[pool].scheduler_chooses and not pool_health.is_tripped(cluster, pool)
