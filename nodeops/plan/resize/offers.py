"""Offers the scheduler's nodes, ours or not, to the packing."""

import sys
from collections.abc import Mapping
from itertools import islice

from nodeops.model import Queue
from nodeops.model.lifecycle import State
from nodeops.packing.headroom import Headroom
from nodeops.packing.interface import Offer, Tier
from nodeops.plan.resize.pool_nodes import NOT_OURS, SHUTTING_DOWN, PoolNodes
from nodeops.plan.state.cluster import Cluster

_TIERS = {
    State.IDLE: Tier.ON,
    State.BUSY: Tier.ON,
    State.BOOTING: Tier.BOOTING,
    State.DRAINING: Tier.DRAINING,
}
_ALL = sys.maxsize
_MORE_THAN_NEEDED = 50  # for the extra nodes of `packing.finish.scheduler_order`


def make_offers(cluster: Cluster, pools: Mapping[str, PoolNodes]) -> list[Offer]:
    """Every node."""
    return _offers(cluster, pools, {}, {})


def make_offers_for(
    queue: Queue, cluster: Cluster, pools: Mapping[str, PoolNodes], headroom: Headroom
) -> list[Offer]:
    """Fewer offers that give these jobs the same nodes, so that a short queue is quick to place.

    A pool whose off nodes are alike offers just enough of them for the jobs. If all of those may boot, no job has to
    wait for a busy node of the same kind, so the full ones are left out too.
    """
    enough = _enough_off_nodes(queue, most=max((len(each.off) for each in pools.values()), default=0))
    most_boots = {pool: min(enough, headroom.room(pool)) for pool in pools}
    may_all_boot = not cluster.settings.budgets and headroom.first_shortage(most_boots) is None
    most_off, busy = {}, {}
    for pool, nodes in pools.items():
        if len(nodes.off) <= enough or not _are_alike(cluster, pool, nodes.off):
            continue
        most_off[pool] = enough
        kind = cluster.nodes[next(iter(nodes.off))].kind
        if may_all_boot and most_boots[pool] == enough and cluster.steady.pools[pool].kinds == {kind}:
            busy[pool] = _busy_nodes_to_offer(cluster, pool, nodes)
    return _offers(cluster, pools, most_off, busy)


def _busy_nodes_to_offer(cluster: Cluster, pool: str, nodes: PoolNodes) -> list[str]:
    """All but the steady ones that are full. One of those stays too: of two equal pools, the one in use boots."""
    names = (*islice(nodes.busy, 1), *cluster.steady.pools[pool].busy_with_room, *cluster.steady.others())
    return [name for name in dict.fromkeys(names) if name in nodes.busy]


def _offers(
    cluster: Cluster,
    pools: Mapping[str, PoolNodes],
    most_off: Mapping[str, int],
    busy: Mapping[str, list[str]],
) -> list[Offer]:
    """A pool that is in neither `most_off` nor `busy` offers all its nodes."""
    offers = _offers_that_are_not_off(cluster, pools, busy)
    nodes, off = cluster.nodes, Tier.OFF
    for pool, of_pool in pools.items():
        offers += [Offer(nodes[name], pool, off) for name in islice(of_pool.off, most_off.get(pool))]
    return offers


def _offers_that_are_not_off(
    cluster: Cluster, pools: Mapping[str, PoolNodes], busy: Mapping[str, list[str]]
) -> list[Offer]:
    nodes, records, pool_of = cluster.nodes, cluster.records, cluster.settings.pool_of
    unavailable = {name: why for each in pools.values() for name, why in each.unavailable.items()}
    names = [
        name
        for pool, each in pools.items()
        for name in (*busy.get(pool, each.busy), *each.idle, *each.booting, *each.draining)
    ]
    names += unavailable
    cluster.settings.sort_nodes(names)
    offers = []
    for name in (*filter(nodes.__contains__, cluster.names_in_no_pool), *names):
        node, pool, why_not = nodes[name], pool_of.get(name), unavailable.get(name)
        if pool is None or why_not == NOT_OURS:
            is_usable = node.up and not node.drained
            offers.append(
                Offer(node, None, Tier.ON) if is_usable else Offer(node, None, Tier.UNAVAILABLE, "down")
            )
        elif why_not:
            will_be_off = why_not == SHUTTING_DOWN and not records[name].must_not_boot
            is_gone = will_be_off and not records[name].has_machine
            offers.append(Offer(node, pool, Tier.UNAVAILABLE, why_not, "", will_be_off, is_gone))
        elif machine := (record := records[name]).machine:
            offers.append(Offer(node, pool, _TIERS[record.state], "", machine.job))
    # The pass leaves these alone, yet a job that only they fit is not impossible.
    all_nodes = cluster.snapshot.scheduler.nodes
    for name in sorted(all_nodes.keys() & cluster.lists.at_old_provider):
        offers.append(Offer(all_nodes[name], None, Tier.UNAVAILABLE, "left at an old provider"))
    return offers


def _enough_off_nodes(queue: Queue, most: int) -> int:
    """How many of one kind to offer. It stops counting at `most`, and then offers them all.

    The count is twice what the jobs could use at once, since later jobs may have to keep off the nodes of a wide one.
    """
    count = _MORE_THAN_NEEDED
    for group in queue.groups:
        shape = group.parts[0]
        # The parts of a job are placed in an order that depends on how many nodes fit each.
        if count >= most or len(group.parts) > 1 or shape.required or shape.excluded:
            return _ALL
        widest = max(shape.nodes, shape.max_nodes, shape.tasks, *(gres.count for gres in shape.gres_per_job))
        count += 2 * widest * sum([job.count for job in group.jobs])
    return count


def _are_alike(cluster: Cluster, pool: str, off: Mapping[str, None]) -> bool:
    nodes = cluster.nodes
    unsteady = {nodes[name].kind for name in cluster.steady.others() if name in off}
    if len(cluster.steady.pools[pool].kinds | unsteady) == 1:
        return True
    first = nodes[next(iter(off))].kind
    return all(nodes[name].kind == first for name in off)
