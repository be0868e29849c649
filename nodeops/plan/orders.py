"""Says what a worker must do next for each node, and sends it again when a lease runs out."""

from nodeops.lifecycle import JOINED, State
from nodeops.model import SCHEDULER, Life, NodeRecord, SchedulerNode, Status, Work, provider_poll
from nodeops.plan import parking
from nodeops.plan.boots import has_registered
from nodeops.plan.draft import Draft
from nodeops.plan.machines import loss
from nodeops.settings import Pool

_LONGEST_STOP_RETRY = 60
# Work waits while a command that would undo it is still out. The chain's last link waits for a start by itself.
_OPPOSED = {
    Work.START: tuple(Work),
    Work.ADMIT: (Work.PARK, Work.WITHHOLD),
    Work.SHUT_DOWN: (Work.ADMIT,),
    Work.PARK: (Work.ADMIT,),
    Work.WITHHOLD: (Work.ADMIT, Work.PARK),
}


def give_orders(draft: Draft) -> frozenset[str]:
    """Returns the polls that are worth hurrying."""
    now, lease = draft.now, draft.settings.lease
    watched_pools, watch = set(), set()
    for record, node, pool in draft.managed():
        life = record.life
        if life and record.has_machine and _awaits_list(record, life):
            watched_pools.add(record.pool)
        if record.work and now < record.lease_until:
            continue
        if draft.read_at <= record.written_at:
            watch.add(SCHEDULER)
            continue
        work = _needed(draft, record, node, pool)
        if work and record.pool in draft.blind and work is not Work.ADMIT:
            continue
        if work and not _must_wait(record, work, now):
            draft.put(record.ordered(work, now + lease))
        elif record.work:
            draft.put(record.ordered(None))
    pools = draft.settings.pools
    return frozenset(
        watch | {provider_poll(pools[name].provider) for name in watched_pools & draft.listed_at.keys()}
    )


def _awaits_list(record: NodeRecord, life: Life) -> bool:
    if record.state is State.BOOTING:
        return life.accepted and not (life.listed and life.machine and life.machine.status is Status.RUNNING)
    return record.state is State.STOPPING or bool(life.missing_since and record.state in JOINED)


def _must_wait(record: NodeRecord, work: Work, now: float) -> bool:
    return bool(record.rests) and any(rest.work in _OPPOSED.get(work, ()) for rest in record.resting(now))


def _needed(draft: Draft, record: NodeRecord, node: SchedulerNode, pool: Pool) -> Work | None:
    life = record.life
    if life is None:
        if node.busy and parking.runs_unknown_machine(record, node):
            draft.notes[record.name] = "it runs jobs, although the provider lists no machine for it"
            return None
        return parking.needed(record, node, pool)
    if record.state is State.DRAINING:
        return Work.SHUT_DOWN
    if record.shutdown:
        return _to_finish_stop(draft, record, node, pool)
    if not life.accepted:
        return _to_start(record, life, node, pool)
    if life.machine and life.machine.address and life.machine.address != node.address:
        return Work.SET_ADDRESS
    if record.state is State.BOOTING:
        if not (node.ours and has_registered(record, node)) or life.failure:
            return None
        return Work.CHECK_READY if pool.ready and not life.ready else Work.ADMIT
    if loss(draft, record):
        return Work.PROBE if node.up and not life.silent else None
    return Work.ADMIT if node.ours else None


def _to_start(record: NodeRecord, life: Life, node: SchedulerNode, pool: Pool) -> Work | None:
    if life.failure:
        return None
    if not life.launch and (node.up or (pool.ready and not node.drained)):
        return parking.needed(record, node, pool)
    return Work.START


def _to_finish_stop(draft: Draft, record: NodeRecord, node: SchedulerNode, pool: Pool) -> Work | None:
    life, shutdown = record.life, record.shutdown
    assert life is not None and shutdown is not None
    if shutdown.gone_at:
        return parking.needed(record, node, pool) if parking.has_settled(draft, record) else None
    pause = (
        pool.stop_timeout
        if record.state is State.BLACKLISTED
        else min(pool.stop_timeout / 3, _LONGEST_STOP_RETRY)
    )
    dying = life.machine and life.machine.status is Status.DYING and record.state is State.STOPPING
    # Work that is still on the record was never finished.
    if (
        record.work is Work.SHUT_DOWN
        or not (node.drained or node.claim)
        or (draft.now > record.called_at + pause and not dying)
    ):
        return Work.SHUT_DOWN
    return Work.PROBE if shutdown.stop_sent_at and record.pool not in draft.listed_at else None
