"""What each request makes of a node's record. Nothing here is stored."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from nodeops.errors import Refused
from nodeops.formats.durations import duration
from nodeops.model import (
    US,
    BlacklistEntry,
    BlacklistKind,
    Cause,
    Hold,
    NodeRecord,
    SchedulerNode,
)
from nodeops.model.lifecycle import ON, State, StopPhase
from nodeops.requests import shutdown_changes
from nodeops.requests import wording as words
from nodeops.rules import shutdowns
from nodeops.rules.modes import mode_of
from nodeops.rules.recycling import why_replace
from nodeops.settings import Settings

_REBUILDING = "nodeops is rebuilding its records after Redis lost data"

# The new record, or the same one if there is nothing to do, and what to tell the operator.
Changed = tuple[NodeRecord, str]


@dataclass(frozen=True)
class NodeChanges:
    """Each request may raise Refused."""

    settings: Settings
    by: str
    as_last_polled: Callable[[str], SchedulerNode]
    rebuilding_pools: Collection[str]  # whose records are still being rebuilt after Redis has lost data

    def shut_down(
        self, record: NodeRecord, now: float, force: bool, confirmed_jobs: Mapping[str, tuple[str, ...]]
    ) -> Changed:
        """`confirmed_jobs` is by node."""
        self._refuse_if_not_known_yet(record)
        node, pool = self.as_last_polled(record.name), self.settings.pools[record.pool]
        withdrawn = "it will not be started" if record.start_asked_by and record.state not in ON else ""
        record = record.but(start_asked_by="")
        if record.state is State.OFF and withdrawn:
            return record, withdrawn
        if force:
            new, done = shutdown_changes.force(
                record, node, pool, self.by, now, confirmed_jobs.get(node.name)
            )
        else:
            new, done = shutdown_changes.shut_down(record, node, pool, self.by, now)
        return new, words.sentence(done, withdrawn)

    def cancel(self, record: NodeRecord, now: float) -> Changed:
        kept = f"kept for {duration(shutdowns.CANCEL_HOLD_SECONDS)}"
        if record.state is State.DRAINING:
            new = self._cancelled(record, now, kept_by=self.by)
            stays = words.of_hold_put_back(new, now) or kept
            return new, words.sentence("shutdown cancelled", stays, words.of_blacklist_cleared(record))
        has_cancel_hold = record.cancel_hold and record.cancel_hold.in_force(now)
        if has_cancel_hold and (record.state in ON or self._may_be_on(record)):
            return record, "its shutdown is already cancelled"
        if self._may_be_on(record):
            # The rebuild resumes a shutdown whose drain it finds, unless the node has a cancel hold.
            cancel_hold = shutdowns.new_cancel_hold(self.by, now)
            return record.but(cancel_hold=cancel_hold), f"{kept} if it is still on; {_REBUILDING}"
        _refuse_if_too_late(record)
        raise Refused(f"{record.name} is {record.state}; there is no shutdown to cancel")

    def hold(self, record: NodeRecord, now: float, note: str | None, seconds: float | None) -> Changed:
        _refuse_if_too_late(record)
        effects = []
        if record.kept_until:
            effects.append("it stays drained, since its boot failed")
        elif record.state is State.DRAINING:
            if record.blacklist and record.blacklist.by != US:
                raise Refused(f"{record.name} is going on the blacklist; cancel that shutdown first")
            effects += ["its shutdown is cancelled", words.of_blacklist_cleared(record)]
            record = self._cancelled(record, now)

        earlier = words.hold_in_force(record, now)
        hold = _new_hold(earlier, self.by, note, seconds, now)
        if earlier and not _is_repeat(hold, earlier):
            effects.append(words.of_replacing(earlier, now))

        held = "held" if seconds is None else f"held for {duration(seconds)}"
        if record.state not in ON and not record.kept_until:
            held += ", once it is on"
        return record.but(hold=hold), words.sentence(words.with_note(held, hold.note), *effects)

    def release(self, record: NodeRecord, now: float) -> Changed:
        message = words.sentence("released", words.of_releasing(record, self.by, now))
        return record.but(hold=None, cancel_hold=None, lifted_hold=None), message

    def start(self, record: NodeRecord, now: float) -> Changed:
        if record.blacklist:
            raise Refused(f"{record.name} is blacklisted; remove it from the blacklist first")
        if record.state is State.DRAINING and why_replace(record, self.settings.pools[record.pool]):
            new = self._cancelled(record, now, kept_by=self.by)  # or the next pass would drain it again
            kept = f"its machine is to be replaced, but is kept for {duration(shutdowns.CANCEL_HOLD_SECONDS)}"
            return new, words.sentence("shutdown cancelled", kept)
        if record.state is State.DRAINING:
            new = self._cancelled(record, now)
            return new, words.sentence("shutdown cancelled", words.of_hold_put_back(new, now))
        if record.state in ON:
            return record, f"already {record.state}"
        return record.but(start_asked_by=self.by), words.of_starting(self.as_last_polled(record.name))

    def recycle(self, record: NodeRecord, now: float) -> Changed:
        self._refuse_if_not_known_yet(record)
        if record.state not in ON and record.state is not State.DRAINING:
            return record, f"{record.state}; its next machine will be new"
        message = "to be replaced once idle"
        if self.settings.pools[record.pool].replace == "drain":
            message = "to be drained, and replaced once idle"
        if record.hold_in_force(now):
            message += " and no longer held"
        return record.but(recycle=f"recycled by {self.by}"), message

    def blacklist(self, record: NodeRecord, now: float, note: str) -> Changed:
        # An entry for a machine that would not stop clears itself, so that one is replaced.
        # So is a failed boot's while the node drains, since a pass may yet cancel that shutdown.
        is_asked_for = record.shutdown is not None and record.shutdown.cause is Cause.OPERATOR
        may_be_cancelled = record.state is State.DRAINING and not is_asked_for
        if record.must_not_boot and not may_be_cancelled:
            return record, "already blacklisted"
        reason = words.with_note(f"blacklisted by {self.by}", note)
        record = record.but(blacklist=BlacklistEntry(BlacklistKind.WONT_START, now, reason, by=self.by))
        if record.state is State.OFF:
            return record.moved(State.BLACKLISTED, now, reason, start_asked_by=""), reason
        node, pool = self.as_last_polled(record.name), self.settings.pools[record.pool]
        new, _ = shutdown_changes.shut_down(record, node, pool, self.by, now)
        if new == record:
            return record, reason
        return new, words.sentence(reason, "it stops once its jobs end", words.of_lifting(record, now))

    def unblacklist(self, record: NodeRecord, now: float) -> Changed:
        if not record.blacklist:
            return record, "not on the blacklist"
        reason = f"taken off the blacklist by {self.by}"
        message = words.sentence(
            reason, words.of_leaving_the_blacklist(record, self.as_last_polled(record.name))
        )
        if record.state is State.BLACKLISTED:
            # A machine that is still there is then adopted, as any other would be.
            record = record.moved(State.OFF, now, reason, machine=None, shutdown=None)
            record = record.but(failed_at=0, lifted_hold=None)
        return record.but(blacklist=None), message

    def _cancelled(self, record: NodeRecord, now: float, kept_by: str = "") -> NodeRecord:
        _refuse_if_too_late(record)
        pool = self.settings.pools[record.pool]
        node = self.as_last_polled(record.name) if pool.scheduler_chooses else None
        if node and mode_of(node).has_powered_down(record, node):
            raise Refused(f"too late: the scheduler has powered {record.name} down")
        return shutdowns.cancelled(record, pool, now, f"shutdown cancelled by {self.by}", kept_by)

    def _may_be_on(self, record: NodeRecord) -> bool:
        """After Redis has lost data, every record says `off` until it has been rebuilt."""
        return record.state is State.OFF and record.pool in self.rebuilding_pools

    def _refuse_if_not_known_yet(self, record: NodeRecord) -> None:
        if self._may_be_on(record):
            raise Refused(f"{record.name} is in an unknown state: {_REBUILDING}; try again in a few minutes")


def _new_hold(earlier: Hold | None, by: str, note: str | None, seconds: float | None, now: float) -> Hold:
    if note is None:
        note = earlier.note if earlier else ""
    hold = Hold(by, note, None if seconds is None else now + seconds, seconds, since=now)
    if earlier and _is_repeat(hold, earlier):
        return replace(hold, since=earlier.since)
    return hold


def _is_repeat(hold: Hold, earlier: Hold) -> bool:
    return (hold.by, hold.note, hold.seconds) == (earlier.by, earlier.note, earlier.seconds)


def _refuse_if_too_late(record: NodeRecord) -> None:
    if record.shutdown and record.shutdown.cause is Cause.SCHEDULER:
        raise Refused(f"too late: the scheduler has powered {record.name} down")
    if record.stop_phase not in (None, StopPhase.DRAIN_UNSENT, StopPhase.DRAINED):
        raise Refused(f"too late: {record.name} is past the point of no return, and is {record.state}")
