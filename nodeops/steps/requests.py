"""The operator's requests. Each is a compare-and-set on the node's record, and is safe to repeat."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from nodeops.durations import duration
from nodeops.errors import Refused, UnknownName
from nodeops.lifecycle import ON, State
from nodeops.model import (
    ALL_POOLS,
    SCHEDULER,
    US,
    BlacklistEntry,
    BlacklistKind,
    Cause,
    Event,
    Hold,
    Move,
    NodeRecord,
    PlacedJob,
    Shutdown,
    Wish,
)
from nodeops.plan import shutdowns
from nodeops.settings import Settings
from nodeops.settings.mistakes import unknown
from nodeops.steps.health import restraint
from nodeops.store import PASS, Store

# OAR repeats a request at least once a minute, for as long as it stands.
_WISH_SECONDS = 75
_SETBACKS = ("breaker", "capacity", "quota", "stuck", "unused boots")  # the alerts that a resume clears


@dataclass(frozen=True)
class Answer:
    record: NodeRecord  # after the request
    accepted: bool  # false: refused, and nothing changed
    message: str
    jobs: tuple[PlacedJob, ...] = ()  # on the node, at the last poll


# Given a record and the time: the new record, or the same one if there is nothing to do, and what to say.
_Change = Callable[[NodeRecord, float], tuple[NodeRecord, str]]


@dataclass(frozen=True)
class Requests:
    """What `by` asks for. A name outside the pools raises UnknownName before anything changes."""

    settings: Settings
    store: Store
    by: str

    def shut_down(self, names: Sequence[str], force: bool = False) -> list[Answer]:
        def change(record: NodeRecord, now: float) -> tuple[NodeRecord, str]:
            if record.state is State.OFF and record.start_asked_by:
                return record.but(start_asked_by=""), "it will not be started"
            return self._shut_down(record.but(start_asked_by=""), now, force)

        nodes = self.store.views.scheduler().nodes
        return [
            Answer(each.record, each.accepted, each.message, nodes[name].jobs if name in nodes else ())
            for name, each in zip(names, self._apply(names, change), strict=True)
        ]

    def cancel(self, names: Sequence[str]) -> list[Answer]:
        message = f"shutdown cancelled; kept for {duration(shutdowns.REPRIEVE_SECONDS)}"
        cancelled = self._canceller(kept_by=self.by)

        def change(record: NodeRecord, now: float) -> tuple[NodeRecord, str]:
            if record.state is State.DRAINING:
                return cancelled(record, now), message
            if record.state in ON and record.reprieve and record.reprieve.in_force(now):
                return record, "its shutdown is already cancelled"
            _refuse_if_too_late(record)
            raise Refused(f"{record.name} is {record.state}; there is no shutdown to cancel")

        return self._apply(names, change)

    def hold(self, names: Sequence[str], note: str = "", seconds: float | None = None) -> list[Answer]:
        cancelled = self._canceller()

        def change(record: NodeRecord, now: float) -> tuple[NodeRecord, str]:
            _refuse_if_too_late(record)
            if record.state is State.DRAINING and record.blacklist and record.blacklist.by != US:
                raise Refused(f"{record.name} is going on the blacklist; cancel that shutdown first")
            if record.state is State.DRAINING:
                record = cancelled(record, now)
            message = "held" + ("" if seconds is None else f" for {duration(seconds)}")
            message += ("" if record.state in ON else ", once it is on") + (f": {note}" if note else "")
            until = None if seconds is None else now + seconds
            return record.but(hold=Hold(self.by, note, until, seconds)), message

        return self._apply(names, change)

    def release(self, names: Sequence[str]) -> list[Answer]:
        return self._apply(names, lambda record, now: (record.but(hold=None, reprieve=None), "released"))

    def start(self, names: Sequence[str]) -> list[Answer]:
        cancelled = self._canceller()

        def change(record: NodeRecord, now: float) -> tuple[NodeRecord, str]:
            if record.blacklist:
                raise Refused(f"{record.name} is blacklisted; remove it from the blacklist first")
            if record.state is State.DRAINING:
                return cancelled(record, now), "shutdown cancelled"
            if record.state in ON:
                return record, f"already {record.state}"
            return record.but(start_asked_by=self.by), "to be started, within the limits"

        return self._apply(names, change)

    def recycle(self, names: Sequence[str]) -> list[Answer]:
        def change(record: NodeRecord, now: float) -> tuple[NodeRecord, str]:
            if record.state not in ON and record.state is not State.DRAINING:
                return record, f"{record.state}; its next machine will be new"
            return record.but(recycle=f"recycled by {self.by}"), "to be replaced once idle"

        return self._apply(names, change)

    def blacklist(self, names: Sequence[str], note: str = "") -> list[Answer]:
        """Stop nodes once their jobs end, and use them no more."""

        def change(record: NodeRecord, now: float) -> tuple[NodeRecord, str]:
            # An entry of the other kind would clear itself.
            if record.blacklist and record.blacklist.kind is BlacklistKind.WONT_START:
                return record, "already blacklisted"
            reason = f"blacklisted by {self.by}" + (f": {note}" if note else "")
            record = record.but(blacklist=BlacklistEntry(BlacklistKind.WONT_START, now, reason, by=self.by))
            if record.state is State.OFF:
                return record.moved(State.BLACKLISTED, now, reason, start_asked_by=""), reason
            return self._shut_down(record, now, force=False)[0], reason

        return self._apply(names, change)

    def unblacklist(self, names: Sequence[str]) -> list[Answer]:
        def change(record: NodeRecord, now: float) -> tuple[NodeRecord, str]:
            if not record.blacklist:
                return record, "not on the blacklist"
            message = f"taken off the blacklist by {self.by}"
            if record.state is State.BLACKLISTED:
                # A machine that is still there is then adopted, as any other would be.
                record = record.moved(State.OFF, now, message, life=None, shutdown=None, failed_at=0)
            return record.but(blacklist=None), message

        return self._apply(names, change)

    def wish(self, names: Sequence[str], on: bool) -> None:
        """Pass on the scheduler's request to wake or halt nodes. The planner grants it if and when it can."""
        pool_of, now = self.settings.pool_of, self.store.now()
        wish = Wish(on, now + _WISH_SECONDS, now)
        self.store.records.update(
            names,
            lambda old: Move(old, old.but(wish=wish)),
            lambda name: NodeRecord(name, pool_of[name], since=now),
        )
        self.store.bell.ring(SCHEDULER, PASS)

    def pause(self, pool: str | None = None, note: str = "") -> None:
        """Start and stop nothing, except on request."""
        now = self._now_for(pool)
        if self.store.passes.pause(pool or ALL_POOLS, Hold(self.by, note)):
            self._announce(pool, "paused" + (f": {note}" if note else ""), now)

    def resume(self, pool: str | None = None) -> None:
        """Lift a pause, or all of them, and forget rests, quotas, breakers, stuck jobs and unused boots."""
        now = self._now_for(pool)
        if pool and ALL_POOLS in self.store.passes.pauses():
            raise Refused("the whole cluster is paused; resume it without naming a pool")
        forgives = self._has_setback(pool)
        lifted = self.store.passes.resume([pool] if pool else [ALL_POOLS, *self.store.passes.pauses()], now)
        if lifted or forgives:
            self._announce(pool, "resumed", now)
        else:
            self.store.bell.ring(PASS)

    def _has_setback(self, pool: str | None) -> bool:
        """Whether the last pass held something against the pool that no resume has yet answered."""
        summary = self.store.passes.summary()
        if summary is None or self.store.passes.resets().get(pool or ALL_POOLS, 0) > summary.at:
            return False
        return any(
            each.kind in _SETBACKS and (not pool or each.pool in (pool, "")) for each in summary.alerts
        )

    def _shut_down(self, record: NodeRecord, now: float, force: bool) -> tuple[NodeRecord, str]:
        earlier = record.shutdown
        if record.state not in ON and record.state is not State.DRAINING:
            return record, f"already {record.state}"
        if earlier and earlier.cause is Cause.OPERATOR and earlier.force >= force:
            return record, "already shutting down"
        reason = f"{'forced shutdown' if force else 'shutdown'} asked by {self.by}"
        shutdown = Shutdown(Cause.OPERATOR, earlier.previous if earlier else record.state, self.by, force)
        record = record.but(hold=None, reprieve=None)
        return shutdowns.begun(record, self.settings.pools[record.pool], now, reason, shutdown), reason

    def _canceller(self, kept_by: str = "") -> Callable[[NodeRecord, float], NodeRecord]:
        """For one request. It reads the scheduler's view at most once, however many nodes there are."""
        view = cache(self.store.views.scheduler)

        def cancelled(record: NodeRecord, now: float) -> NodeRecord:
            _refuse_if_too_late(record)
            pool = self.settings.pools[record.pool]
            node = view().nodes.get(record.name) if pool.demand == "scheduler" else None
            if node and shutdowns.is_halted(record, node):
                raise Refused(f"too late: the scheduler has powered {record.name} down")
            return shutdowns.cancelled(record, pool, now, f"shutdown cancelled by {self.by}", kept_by)

        return cancelled

    def _apply(self, names: Sequence[str], change: _Change) -> list[Answer]:
        pool_of = self.settings.pool_of
        self.settings.require_nodes(names)
        self._refuse_if_restrained()
        now = self.store.now()
        answers: dict[str, Answer] = {}

        def move(old: NodeRecord) -> Move | None:
            current = old.but(pool=pool_of[old.name])
            try:
                new, message = change(current, now)
            except Refused as refusal:
                answers[old.name] = Answer(old, False, str(refusal))
                return None
            answers[old.name] = Answer(new, True, message)
            if new == current:
                return None
            if _only_renews_hold(current, new, now):
                return Move(old, new)
            return Move.between(old, new, now, message, self.by)

        if self.store.records.update(
            dict.fromkeys(names), move, lambda name: NodeRecord(name, pool_of[name], since=now)
        ):
            self.store.bell.ring(PASS)
        return [answers[name] for name in names]

    def _now_for(self, pool: str | None) -> float:
        if pool and pool not in self.settings.pools:
            raise UnknownName(unknown("pool", pool, self.settings.pools))
        self._refuse_if_restrained()
        return self.store.now()

    def _refuse_if_restrained(self) -> None:
        if why := restraint(self.settings, self.store):
            raise Refused(why)

    def _announce(self, pool: str | None, reason: str, now: float) -> None:
        self.store.events.add([Event(now, reason, pool=pool or "", who=self.by)])
        self.store.bell.ring(PASS)


def _only_renews_hold(old: NodeRecord, new: NodeRecord, now: float) -> bool:
    """A repeated hold starts its time again, which is no news for the log."""
    held = old.hold_in_force(now)
    return bool(held and new.hold and new == old.but(hold=replace(held, until=new.hold.until)))


def _refuse_if_too_late(record: NodeRecord) -> None:
    if record.shutdown and record.shutdown.cause is Cause.SCHEDULER:
        raise Refused(f"too late: the scheduler has powered {record.name} down")
    if record.state in (State.STOPPING, State.BLACKLISTED) and record.shutdown:
        raise Refused(f"too late: {record.name} is past the point of no return, and is {record.state}")
