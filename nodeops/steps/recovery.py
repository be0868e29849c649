"""Keeps the mirror of the operator's wishes, and brings them back when Redis has lost them."""

from collections.abc import Iterable, Mapping

from nodeops.lifecycle import State
from nodeops.model import BlacklistKind, Cause, Event, Hold, Life, Move, NodeRecord, Shutdown
from nodeops.steps.context import Context
from nodeops.store import Wishes


def mirror(context: Context, records: Iterable[NodeRecord], pauses: Mapping[str, Hold]) -> None:
    marked = [record for record in records if record.hold or record.reprieve or record.blacklist]
    wishes = Wishes(
        pauses=dict(pauses),
        holds={record.name: record.hold for record in marked if record.hold},
        reprieves={record.name: record.reprieve for record in marked if record.reprieve},
        blacklist={record.name: record.blacklist for record in marked if record.blacklist},
    )
    context.store.mirror.write(wishes)


def recover(context: Context) -> None:
    """Before the first pass on an empty Redis. A mirror shows that it is not the cluster's first."""
    store, now = context.store, context.store.now()
    if store.passes.lost_at() is not None:
        return
    wishes = store.mirror.read()
    if wishes is not None:
        for pool, pause in wishes.pauses.items():
            store.passes.pause(pool, pause)
        pool_of = context.settings.pool_of
        names = [name for name in {**wishes.holds, **wishes.reprieves, **wishes.blacklist} if name in pool_of]
        store.records.update(
            names,
            lambda old: Move(old, _restored(old, wishes, now)),
            lambda name: NodeRecord(name, pool_of[name], since=now),
        )
        store.events.add(
            [Event(now, "Redis has lost its data; rebuilding from the providers and the scheduler")]
        )
    store.passes.begin(lost_at=0 if wishes is None else now)


def _restored(record: NodeRecord, wishes: Wishes, now: float) -> NodeRecord:
    name = record.name
    record = record.but(hold=record.hold or wishes.holds.get(name), reprieve=wishes.reprieves.get(name))
    entry = wishes.blacklist.get(name)
    if entry is None or record.state is not State.OFF:
        return record
    record = record.moved(State.BLACKLISTED, entry.since, entry.reason, blacklist=entry)
    if entry.kind is BlacklistKind.WONT_START:
        return record
    return record.but(
        life=Life(now, accepted=True, listed=True), shutdown=Shutdown(Cause.RECYCLE, State.IDLE)
    )
