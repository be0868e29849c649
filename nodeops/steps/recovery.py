"""Keeps a mirror of the operator state in `state_dir`, and restores it when Redis has lost it.

Node records can be rebuilt from the scheduler and the providers. Holds, pauses and the blacklist cannot. So each
pass copies them to a file on its own host. Redis can lose them in two ways:

- It comes back empty. The first pass on the new data finds a mirror that is older than that data, and restores it.
- It comes back out of date. `out_of_date` discards the records, and the same restore follows.

With several hosts, each has a mirror of its own, and they differ in age. Redis keeps a `MirrorHistory`, by which a
host tells whether its mirror is newer than the one that has been restored so far.
"""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from nodeops.errors import StoreError
from nodeops.model import Event, Hold, Move, NodeRecord, PlannerState
from nodeops.steps.context import Context
from nodeops.steps.operator_state import (
    NO_PLANNER_STATE,
    merged,
    operator_state_of,
    with_operator_state,
    with_unused_boots,
)
from nodeops.steps.out_of_date import discard_stale_state
from nodeops.store import OperatorState
from nodeops.store.mirror import MirrorHistory

_REBUILDING = "Redis has lost its data; rebuilding from the providers and the scheduler"


def write_mirror(
    context: Context,
    records: Iterable[NodeRecord],
    pauses: Mapping[str, Hold],
    fence: str,
    planner_state: PlannerState = NO_PLANNER_STATE,
) -> None:
    """A pass that has lost its lock writes nothing: its records may be old, or those of an emptied Redis."""
    store = context.store
    mirror_history = store.mirror_history.get() or MirrorHistory()
    last_changed_at = mirror_history.current.at if mirror_history.current else 0
    operator_state = replace(operator_state_of(records, pauses, planner_state), at=last_changed_at)
    if operator_state != mirror_history.current:
        changed_at = _now_but_after(context, max(last_changed_at, mirror_history.began_at))
        operator_state = replace(operator_state, at=changed_at)
    if store.mirror_history.put(replace(mirror_history, current=operator_state), fence):
        store.mirror.write(operator_state)


def recover(context: Context, fence: str) -> None:
    """Before each pass, and before a restore: deal with a Redis that has come back empty, or out of date."""
    store = context.store
    try:
        own_mirror = store.mirror.read()
    except StoreError:
        # An unreadable mirror is only an alert, unless it is needed now.
        if store.passes.lost_at() is None or store.last_write.flag_if_out_of_date():
            raise
        return
    mirror_history = _restore_if_lost(context, own_mirror, fence)
    # Redis gets each mirror before the file does. So a newer file shows a loss, even without a last write.
    mirror_is_newer = own_mirror and mirror_history.current and own_mirror.at > mirror_history.current.at
    if store.last_write.flag_if_out_of_date() or mirror_is_newer:
        mirrored_at = own_mirror.at if own_mirror else 0
        discard_stale_state(context, mirrored_at, _now_but_after(context, mirrored_at), fence)
        _restore_if_lost(context, own_mirror, fence)


def _restore_if_lost(context: Context, own_mirror: OperatorState | None, fence: str) -> MirrorHistory:
    """Restore this host's mirror, if it is from before the first pass on the data that Redis has now."""
    store = context.store
    now = _now_but_after(context, own_mirror.at if own_mirror else 0)
    lost_at = store.passes.lost_at()
    # Redis has had a pass, yet may have no history: an older release kept none, and did not date its mirror.
    # That is an upgrade and not a loss, so the data must not look newer than the mirror.
    is_upgrade = lost_at is not None and not (own_mirror and own_mirror.at)
    mirror_history = store.mirror_history.get() or MirrorHistory(began_at=0 if is_upgrade else now)
    if own_mirror and _is_to_be_restored(own_mirror, mirror_history):
        _restore(context, mirror_history.restored or OperatorState(), own_mirror, now, fence)
        if not mirror_history.restored:
            # This covers every host's lost writes, so none of them is to begin a second recovery.
            store.last_write.end_recovery(fence)
            store.passes.begin(lost_at=mirror_history.began_at)
            store.events.add([Event(now, _REBUILDING)])
        store.mirror_history.put(replace(mirror_history, restored=own_mirror), fence)
    elif lost_at is None:  # the first pass on this data, with nothing to restore
        store.mirror_history.put(mirror_history, fence)
        store.passes.begin(lost_at=mirror_history.began_at if mirror_history.restored else 0)
    return mirror_history


def _is_to_be_restored(own_mirror: OperatorState, mirror_history: MirrorHistory) -> bool:
    """Each host has a mirror, and the first to make a pass may have an old one or none. So the newest wins."""
    is_from_before_the_loss = own_mirror.at < mirror_history.began_at
    is_newest = mirror_history.restored is None or own_mirror.at > mirror_history.restored.at
    return is_from_before_the_loss and is_newest


def _restore(context: Context, older: OperatorState, newer: OperatorState, now: float, fence: str) -> None:
    """`older` is the mirror that has been restored so far, or an empty one."""
    store, pool_of = context.store, context.settings.pool_of
    _restore_pauses(context, older, newer, now)
    names = set(newer.admin_reasons)
    for each in (older, newer):
        names.update(each.holds, each.cancel_holds, each.lifted_holds, each.blacklist)
    # Also those that are in no pool now: their holds and blacklist entries must be there if they are put back.
    store.records.update(
        sorted(names),
        lambda old: Move(old, with_operator_state(old, older, newer, context.settings, now)),
        lambda name: NodeRecord(name, pool_of.get(name, ""), since=now),
        fence,
    )
    store.passes.put_planner_state(with_unused_boots(store.passes.planner_state(), newer.unused_boots), fence)


def _restore_pauses(context: Context, older: OperatorState, newer: OperatorState, now: float) -> None:
    passes = context.store.passes
    present = dict(passes.pauses())
    for pool in older.pauses | newer.pauses:
        if pause := merged(present.get(pool), older.pauses.get(pool), newer.pauses.get(pool)):
            passes.pause(pool, pause)
        elif pool in present:
            passes.resume([pool], now)


def _now_but_after(context: Context, earlier: float) -> float:
    """Mirrors are ordered by their times, and after a fail-over Redis's clock may be behind the last one."""
    return max(context.store.now(), earlier + 0.001)
