"""Copies holds, the blacklist and administrators' reasons out of the node records, and puts them back."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from nodeops.model import (
    BlacklistEntry,
    BlacklistKind,
    Cause,
    Hold,
    MachineRecord,
    NodeRecord,
    PlannerState,
    Shutdown,
)
from nodeops.model.lifecycle import State
from nodeops.model.planner_state import UnusedBoots
from nodeops.rules import shutdowns
from nodeops.settings import Settings
from nodeops.store import OperatorState

Entry = TypeVar("Entry")
NO_PLANNER_STATE = PlannerState()


def operator_state_of(
    records: Iterable[NodeRecord], pauses: Mapping[str, Hold], planner_state: PlannerState = NO_PLANNER_STATE
) -> OperatorState:
    # The similar jobs that wait change with every pass, and the next pass finds them again.
    unused_boots = {key: replace(count, waiting={}) for key, count in planner_state.unused_boots.items()}
    found = OperatorState(pauses=dict(pauses), unused_boots=unused_boots)
    for record in records:
        if record.hold:
            found.holds[record.name] = record.hold
        if record.cancel_hold:
            found.cancel_holds[record.name] = record.cancel_hold
        if record.lifted_hold:
            found.lifted_holds[record.name] = record.lifted_hold
        if record.blacklist:
            found.blacklist[record.name] = record.blacklist
        if record.admin_reason:
            found.admin_reasons[record.name] = record.admin_reason
    return found


def with_operator_state(
    record: NodeRecord, older: OperatorState, newer: OperatorState, settings: Settings, now: float
) -> NodeRecord:
    """The record with what has changed from `older`, which it was last given, to `newer`."""
    name = record.name
    record = record.but(
        hold=merged(record.hold, older.holds.get(name), newer.holds.get(name)),
        cancel_hold=merged(record.cancel_hold, older.cancel_holds.get(name), newer.cancel_holds.get(name)),
        lifted_hold=merged(record.lifted_hold, older.lifted_holds.get(name), newer.lifted_holds.get(name)),
        admin_reason=record.admin_reason or newer.admin_reasons.get(name, ""),
    )
    entry = merged(record.blacklist, older.blacklist.get(name), newer.blacklist.get(name))
    if entry == record.blacklist:
        return record
    return _with_blacklist_entry(record, entry, settings, now)


def _with_blacklist_entry(
    record: NodeRecord, entry: BlacklistEntry | None, settings: Settings, now: float
) -> NodeRecord:
    """Take the node off the blacklist, and then put it on again with this entry, if that still applies."""
    if record.state is State.BLACKLISTED:
        reason = "a newer mirror does not have it on the blacklist"
        record = record.moved(State.OFF, now, reason, machine=None, shutdown=None)
    record = record.but(blacklist=None)
    if entry is None:
        return record
    # Without a pool, a machine would have no provider to ask about it.
    if record.state is State.OFF and entry.kind is BlacklistKind.WONT_STOP and record.pool:
        return _with_machine_that_will_not_stop(record, entry, now)
    is_on_and_held = record.state is not State.OFF and record.hold_in_force(now)
    if entry.kind is BlacklistKind.WONT_START and not is_on_and_held:
        return blacklisted(record, entry, settings, now)
    return record


def blacklisted(record: NodeRecord, entry: BlacklistEntry, settings: Settings, now: float) -> NodeRecord:
    """A node that is on is drained first, and its jobs end in their own time."""
    record = record.but(blacklist=entry, start_asked_by="")
    if record.state is State.OFF:
        return record.moved(State.BLACKLISTED, entry.since, entry.reason)
    if record.name not in settings.pool_of:
        return record  # its machine is left alone
    earlier = record.shutdown
    if earlier and (earlier.was_asked_for or record.state is not State.DRAINING):
        return record  # it stops anyway, and then goes on the blacklist
    shutdown = Shutdown(Cause.OPERATOR, earlier.previous if earlier else record.state, entry.by)
    pool = settings.pools[settings.pool_of[record.name]]
    return shutdowns.begun(record, pool, now, entry.reason, shutdown)


def _with_machine_that_will_not_stop(record: NodeRecord, entry: BlacklistEntry, now: float) -> NodeRecord:
    """It counts toward the cost, and its stop is tried again, until a list shows that it is gone."""
    machine = MachineRecord(now, accepted=True, listed=True)
    shutdown = Shutdown(Cause.LEFT_OVER, State.IDLE)
    return record.moved(
        State.BLACKLISTED, entry.since, entry.reason, blacklist=entry, machine=machine, shutdown=shutdown
    )


def merged(present: Entry | None, older: Entry | None, newer: Entry | None) -> Entry | None:
    """`newer`, unless an operator has changed the entry since `older` was restored. That change stands."""
    return newer if present == older else present


def with_unused_boots(planner_state: PlannerState, saved: Mapping[str, UnusedBoots]) -> PlannerState:
    """Of two counts for the same jobs, the one with the later failure is kept."""
    counts = dict(planner_state.unused_boots)
    for key, count in saved.items():
        if key not in counts or count.tries.last_at > counts[key].tries.last_at:
            counts[key] = count
    return replace(planner_state, unused_boots=counts)
