"""Keeps idle nodes ready: a pool's `spare_nodes`, and the scheduler's keep-alive rules, which may overlap."""

from collections.abc import Collection, Iterable

from nodeops.plan.demand import say_why_short
from nodeops.plan.fleet import Fleet


def keep_spares(fleet: Fleet, may_grow: bool) -> None:
    draft = fleet.draft
    for_work = set(fleet.kept)
    for name, pool in draft.settings.pools.items():
        if pool.spare_nodes:
            reason = f"spare_nodes is {pool.spare_nodes}"
            spares = _free(fleet, [name], for_work)[: pool.spare_nodes]
            while may_grow and len(spares) < pool.spare_nodes and (node := fleet.grow(name, reason)):
                spares.append(node)
            if may_grow and len(spares) < pool.spare_nodes:
                say_why_short(fleet, name, reason, len(spares))
            fleet.kept.update(dict.fromkeys(spares, reason))
    cheapest = sorted(draft.settings.pools, key=lambda name: draft.settings.pools[name].price_per_hour)
    for rule in draft.snapshot.scheduler.keep_alive:
        reason, members = f"keep-alive {rule.text}:{rule.count}", frozenset(rule.nodes)
        count = rule.count - _idle_outsiders(fleet, members)
        spares = [node for node in _free(fleet, cheapest, for_work) if node in members][: max(count, 0)]
        for name in cheapest if may_grow else ():
            while len(spares) < count and (node := fleet.grow(name, reason, among=members)):
                spares.append(node)
        if may_grow and len(spares) < count:
            draft.alert("short", f"{reason} lacks {count - len(spares)} idle nodes, and no more can boot")
        fleet.kept.update(dict.fromkeys(spares, reason))


def _free(fleet: Fleet, pools: Iterable[str], for_work: Collection[str]) -> list[str]:
    """Nodes that must stay anyway make the cheapest spares. The rest are in a fixed order, lest they take turns."""
    draft, rolls = fleet.draft, [fleet.rolls[name] for name in pools]
    idle = [node for roll in rolls for node in roll.idle]
    idle.sort(key=lambda node: not (node in fleet.kept or draft.stay_reason(draft.records[node])))
    booting = [node for roll in rolls for node in roll.booting]
    return [node for node in (*idle, *booting) if node not in for_work and not draft.nodes[node].reservations]


def _idle_outsiders(fleet: Fleet, members: Collection[str]) -> int:
    nodes, pool_of = fleet.draft.nodes, fleet.draft.settings.pool_of
    outsiders = [nodes[name] for name in members if name in nodes and name not in pool_of]
    return sum(node.up and not (node.busy or node.drained) for node in outsiders)
