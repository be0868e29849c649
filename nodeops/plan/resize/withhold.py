"""Where the scheduler chooses the nodes: leaves it only as many off nodes as the limits would let us boot.

It knows nothing of our limits. Given a free choice, Slurm would allocate a job to a node that we cannot boot, and
the job would wait there until ResumeTimeout. A withheld node is drained, so the job stays pending instead.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from nodeops.model.lifecycle import State
from nodeops.plan.resize.result import Needed
from nodeops.plan.resize.scaler import Scaler
from nodeops.plan.state import pool_health
from nodeops.plan.state.pools_for_users import why_closed_for_users
from nodeops.rules.modes import mode_of


def withhold_beyond_limits(scaler: Scaler, needed: Needed) -> dict[str, str]:
    """Returns the nodes to withhold, each with the cause in words that anyone may read."""
    cluster, withheld = scaler.cluster, {}
    for pool, settings in cluster.settings.pools.items():
        if not settings.scheduler_chooses:
            continue
        room, limit = _room(scaler, pool)
        room = max(room - _about_to_be_requested(scaler, pool), 0)
        off = scaler.pools[pool].off
        if cap := scaler.caps.forbidding_a_boot(pool):
            paid_for = len(needed.keys() & off.keys())
            room, limit = min((room, limit), (paid_for, cap.in_words))
        if room >= len(off):
            continue
        # Those that a waiting job needs stay free, and after them those that are free already.
        ranked = sorted(off, key=lambda name: (name not in needed, cluster.nodes[name].drained))
        cause = why_closed_for_users(cluster, pool) or limit.removesuffix(scaler.headroom.price_note)
        for name in ranked[room:]:
            withheld[name] = cause
            cluster.steady.remove(name)  # it needs an order
            cluster.messages.note_unless_noted(name, f"withheld from the scheduler by {limit}")
    return withheld


@contextmanager
def room_kept_for_scheduler(scaler: Scaler, needed: Needed) -> Iterator[None]:
    """Within the block, the boots that the scheduler is about to ask for count against the limits.

    Say that a job needs 2 nodes, and max_nodes is 2. A spare in another pool is shut down to make room. The job's nodes
    boot only once Slurm has chosen them, and a new spare would take the room before that, over and over.
    """
    counts = {
        name: _about_to_be_requested(scaler, name) + len(needed.keys() & scaler.pools[name].off.keys())
        for name, pool in scaler.cluster.settings.pools.items()
        if pool.scheduler_chooses
    }
    for pool, count in counts.items():
        scaler.headroom.take(pool, count)
    yield
    for pool, count in counts.items():
        scaler.headroom.take(pool, -count)


def _room(scaler: Scaler, pool: str) -> tuple[int, str]:
    cluster = scaler.cluster
    room, limit = scaler.headroom.tightest(pool)
    if room and pool_health.is_tripped(cluster, pool):
        # OAR needs one node to plan on, or it would never ask for the breaker's trial boot.
        needs_one = any(mode_of(cluster.nodes[name]).plans_before_boot for name in scaler.pools[pool].off)
        return 1 if needs_one and scaler.breaker_allows(pool) else 0, f"the breaker of pool {pool}"
    return room, limit


def _about_to_be_requested(scaler: Scaler, pool: str) -> int:
    cluster = scaler.cluster
    nodes = [
        cluster.nodes[name]
        for name in scaler.pools[pool].unavailable
        if cluster.records[name].state is State.OFF
    ]
    return sum(mode_of(node).is_allocated_while_off(node) for node in nodes)
