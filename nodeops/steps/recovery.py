"""Keeps the mirror of the operator's wishes, and brings them back when Redis has lost them."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from nodeops.errors import StoreError
from nodeops.lifecycle import State
from nodeops.model import BlacklistKind, Cause, Event, Hold, Life, Memory, Move, NodeRecord, Shutdown
from nodeops.steps.context import Context
from nodeops.store import Wishes
from nodeops.store.mirror import Lineage

Entry = TypeVar("Entry")
_NO_MEMORY = Memory()


def mirror(
    context: Context,
    records: Iterable[NodeRecord],
    pauses: Mapping[str, Hold],
    fence: str = "",
    memory: Memory = _NO_MEMORY,
) -> None:
    """A pass that has lost its lock writes nothing: its records may be old, or those of an emptied Redis."""
    store = context.store
    lineage = store.lineage.get() or Lineage()
    marked = [each for each in records if each.hold or each.reprieve or each.blacklist or each.claim]
    wishes = Wishes(
        pauses=dict(pauses),
        holds={record.name: record.hold for record in marked if record.hold},
        reprieves={record.name: record.reprieve for record in marked if record.reprieve},
        blacklist={record.name: record.blacklist for record in marked if record.blacklist},
        claims={record.name: record.claim for record in marked if record.claim},
        at=lineage.current.at if lineage.current else 0,
        # The like jobs that wait change with every pass, and the next pass finds them again.
        unused_boots={key: replace(each, waiting={}) for key, each in memory.unused_boots.items()},
    )
    if wishes != lineage.current:
        wishes = replace(wishes, at=store.now())
    if store.lineage.put(replace(lineage, current=wishes), fence):
        store.mirror.write(wishes)


def recover(context: Context, fence: str = "") -> None:
    """Before each pass. A mirror from before this Redis's first pass shows that data was lost.

    Each host has a mirror, and the first to make a pass may have an old one or none. So the newest wins.
    """
    store, now = context.store, context.store.now()
    lost_at, stored = store.passes.lost_at(), store.lineage.get()
    try:
        mine = store.mirror.read()
    except StoreError:
        if lost_at is None:
            raise
        return
    # A release that kept no lineage dated no mirror either.
    is_upgrade = lost_at is not None and not (mine and mine.at)
    lineage = stored or Lineage(began_at=0 if is_upgrade else now)
    if mine and mine.at < lineage.began_at and (not lineage.restored or mine.at > lineage.restored.at):
        _restore(context, lineage.restored or Wishes(), mine, now)
        _restore_unused_boots(context, mine, fence)
        if not lineage.restored:
            store.passes.begin(lost_at=lineage.began_at)
            store.events.add(
                [Event(now, "Redis has lost its data; rebuilding from the providers and the scheduler")]
            )
        store.lineage.put(replace(lineage, restored=mine), fence)
    elif lost_at is None:
        store.lineage.put(lineage, fence)
        store.passes.begin(lost_at=lineage.began_at if lineage.restored else 0)


def _restore(context: Context, older: Wishes, newer: Wishes, now: float) -> None:
    store, pool_of = context.store, context.settings.pool_of
    pauses = dict(store.passes.pauses())
    for pool in {**older.pauses, **newer.pauses}:
        if pause := _merged(pauses.get(pool), older.pauses.get(pool), newer.pauses.get(pool)):
            store.passes.pause(pool, pause)
        elif pool in pauses:
            store.passes.resume([pool], now)
    names = {name for each in (older, newer) for name in (*each.holds, *each.reprieves, *each.blacklist)}
    names.update(newer.claims)
    store.records.update(
        sorted(names & pool_of.keys()),
        lambda old: Move(old, _restored(old, older, newer, now)),
        lambda name: NodeRecord(name, pool_of[name], since=now),
    )


def _restore_unused_boots(context: Context, wishes: Wishes, fence: str) -> None:
    if wishes.unused_boots:
        memory = context.store.passes.memory()
        restored = replace(memory, unused_boots=wishes.unused_boots | memory.unused_boots)
        context.store.passes.put_memory(restored, fence)


def _merged(present: Entry | None, older: Entry | None, newer: Entry | None) -> Entry | None:
    """What an operator has changed since the loss stands."""
    return newer if present == older else present


def _restored(record: NodeRecord, older: Wishes, newer: Wishes, now: float) -> NodeRecord:
    name = record.name
    record = record.but(
        hold=_merged(record.hold, older.holds.get(name), newer.holds.get(name)),
        reprieve=_merged(record.reprieve, older.reprieves.get(name), newer.reprieves.get(name)),
        claim=record.claim or newer.claims.get(name, ""),
    )
    entry = _merged(record.blacklist, older.blacklist.get(name), newer.blacklist.get(name))
    if record.state is State.BLACKLISTED and entry != record.blacklist:
        reason = "a newer mirror does not have it on the blacklist"
        record = record.moved(State.OFF, now, reason, life=None, shutdown=None, blacklist=None)
    if entry is None or record.state is not State.OFF:
        return record
    record = record.moved(State.BLACKLISTED, entry.since, entry.reason, blacklist=entry)
    if entry.kind is BlacklistKind.WONT_START:
        return record
    return record.but(
        life=Life(now, accepted=True, listed=True), shutdown=Shutdown(Cause.RECYCLE, State.IDLE)
    )
