"""Replaces machines of an expensive type, where their price keeps a wide job from fitting under the limit.

Say that max_price_per_hour is 4, and a job needs 4 nodes at 1. One node is on with a fallback type at 2, and small jobs
or `min_nodes` keep it on. The job could use that node, so nothing else would stop it, and yet it can never boot the
other three. So the node is drained, and later boots with the first type.
"""

from nodeops.model import Cause, NodeRecord
from nodeops.packing.interface import Candidates, Placement, Tier
from nodeops.plan.resize.scaler import Scaler
from nodeops.plan.state.cluster import Cluster
from nodeops.plan.state.replaceable import is_left_alone

# If the first type is still short, a small job gets the fallback again. That machine must not be drained at once.
_SECONDS_AFTER_A_FALLBACK = 15 * 60


def may_have_expensive_machines(cluster: Cluster) -> bool:
    return bool(cluster.prices.with_several_types) and cluster.settings.limits.max_price_per_hour is not None


def replace_expensive_machines(scaler: Scaler, placement: Placement) -> None:
    """For the first waiting job that this would help. The placement must have its `candidates`."""
    cluster = scaler.cluster
    if not may_have_expensive_machines(cluster):
        return
    never_run = {job for wait in placement.impossible for job in wait.jobs} | scaler.over_budget.keys()
    waiting = [
        (each.jobs[each.placed], each)
        for each in placement.candidates
        if each.width > 1 and each.placed < len(each.jobs) and each.jobs[each.placed].id not in never_run
    ]
    savings = _savings_by_node(scaler) if waiting else {}
    for job, candidates in sorted(waiting, key=lambda each: each[0].rank) if savings else ():
        excess = _price_over_limit(scaler, candidates)
        if 0 < excess <= round(sum(savings.values()), 6):
            _drain(
                scaler, savings, excess, f"at its price, max_price_per_hour leaves no room for job {job.id}"
            )
            return


def _savings_by_node(scaler: Scaler) -> dict[str, float]:
    """What a new machine would cost less, for each that is going or could be drained."""
    cluster, savings = scaler.cluster, {}
    for pool, nodes in scaler.pools.items():
        if pool not in cluster.prices.with_several_types or not _expects_first_type(scaler, pool):
            continue
        going = (*nodes.draining, *nodes.shutting_down)
        busy = list(nodes.busy)
        cluster.settings.sort_nodes(busy)
        staying = (name for name in (*nodes.idle, *busy) if _may_drain(cluster, cluster.records[name]))
        for record in (cluster.records[name] for name in (*going, *staying)):
            saving = cluster.prices.of_node(record) - cluster.boot_price(pool)
            if saving > 0 and record.has_machine:
                savings[record.name] = saving
    return savings


def _expects_first_type(scaler: Scaler, pool: str) -> bool:
    cluster = scaler.cluster
    fallback = cluster.health[pool].fallback
    if fallback and cluster.now < fallback.until + _SECONDS_AFTER_A_FALLBACK:
        cluster.look_again_at(fallback.until + _SECONDS_AFTER_A_FALLBACK)
        return False
    return scaler.headroom.pools[pool].eased_by_stopping


def _may_drain(cluster: Cluster, record: NodeRecord) -> bool:
    return record.is_shown_by_read(cluster.read_at) and not is_left_alone(cluster, record)


def _price_over_limit(scaler: Scaler, candidates: Candidates) -> float:
    """If the job had all the machines that fit it, and booted the cheapest for the rest. 0 if too few could boot."""
    headroom, records = scaler.headroom, scaler.cluster.records
    lacking, boot_prices = candidates.width, []
    for pool, classes in candidates.offers.items():
        for offer in (offer for offers in classes for offer in offers):
            if offer.tier is Tier.UNAVAILABLE and not offer.will_be_off:
                continue
            if pool and not records[offer.node.name].has_machine:
                boot_prices.append(headroom.pools[pool].price)
            else:
                lacking -= 1
    if headroom.max_price is None or not 0 < lacking <= len(boot_prices):
        return 0
    return round(headroom.spend + sum(sorted(boot_prices)[:lacking]) - headroom.max_price, 6)


def _drain(scaler: Scaler, savings: dict[str, float], excess: float, reason: str) -> None:
    """The fewest that save enough. Those that are going anyway count first."""
    records = scaler.cluster.records
    for name in sorted(savings, key=lambda name: (not records[name].shutdown, -savings[name])):
        if round(excess, 6) <= 0:
            return
        excess -= savings[name]
        if not records[name].shutdown:
            scaler.shut_down(records[name], Cause.PRICE, reason)
