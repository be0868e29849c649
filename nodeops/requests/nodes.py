"""The operator's requests. Each is a compare-and-set on the node's record, and is safe to repeat."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, partial

from msgspec.structs import replace

from nodeops.errors import Refused, UnknownName
from nodeops.health import why_read_only
from nodeops.model import (
    SCHEDULER,
    Move,
    NodeRecord,
    PowerRequest,
    RunningJob,
    SchedulerNode,
)
from nodeops.requests import shutdown_changes
from nodeops.requests.node_changes import Changed, NodeChanges
from nodeops.requests.pauses import PauseAnswer, Pauses
from nodeops.requests.unseen_changes import unseen_change
from nodeops.rules import shutdowns
from nodeops.rules.staleness import is_rebuilding
from nodeops.settings import Settings
from nodeops.settings.mistakes import unknown
from nodeops.store import PASS, Store

# OAR repeats a request at least once a minute, for as long as it stands.
_POWER_REQUEST_SECONDS = 75


@dataclass(frozen=True)
class Answer:
    record: NodeRecord  # after the request
    accepted: bool  # false: refused, and nothing changed
    message: str
    jobs: tuple[RunningJob, ...] = ()  # on the node, at the last poll
    spared: tuple[str, ...] = ()  # the ids of those that a force waits for all the same


_Change = Callable[[NodeRecord, float], Changed]  # of a record, at a time


@dataclass(frozen=True)
class Requests:
    """What `by` asks for. A name outside the pools raises UnknownName before anything changes.

    With `drawn_at`, the request comes from a page drawn at that time, and undoes nothing that is newer.
    """

    settings: Settings
    store: Store
    by: str
    drawn_at: float | None = None

    def shut_down(
        self, names: Sequence[str], force: bool = False, only_jobs: Collection[str] | None = None
    ) -> list[Answer]:
        """With `only_jobs`, a force ends no other job, and a node that is known to run another refuses it."""
        changes = self._changes()
        answers = self._apply(names, _shutdown(changes, names, force, only_jobs))
        return [_with_jobs(answer, changes.as_last_polled(answer.record.name)) for answer in answers]

    def refusals_of_force(self, names: Sequence[str], only_jobs: Collection[str]) -> list[Answer]:
        """The nodes that would refuse that force now. This changes nothing."""
        self.settings.require_nodes(names)
        change = _shutdown(self._changes(), names, True, only_jobs)
        now = self.store.now()
        answers = [self._answer(record, change, now)[0] for record in self.store.records.get(names).values()]
        return [answer for answer in answers if not answer.accepted]

    def cancel(self, names: Sequence[str]) -> list[Answer]:
        """Cancel shutdowns. Each node gets a cancel hold, or the next pass might shut it down again at once."""
        return self._apply(names, self._changes().cancel)

    def hold(
        self, names: Sequence[str], note: str | None = None, seconds: float | None = None
    ) -> list[Answer]:
        """Without a note, a node that is already held keeps the one that it has."""
        return self._apply(names, partial(self._changes().hold, note=note, seconds=seconds))

    def release(self, names: Sequence[str]) -> list[Answer]:
        return self._apply(names, self._changes().release)

    def start(self, names: Sequence[str]) -> list[Answer]:
        return self._apply(names, self._changes().start)

    def recycle(self, names: Sequence[str]) -> list[Answer]:
        return self._apply(names, self._changes().recycle)

    def blacklist(self, names: Sequence[str], note: str = "") -> list[Answer]:
        """Stop nodes once their jobs end, and use them no more."""
        return self._apply(names, partial(self._changes().blacklist, note=note))

    def unblacklist(self, names: Sequence[str]) -> list[Answer]:
        """A shutdown that is under way goes on, since it may have been asked for before the blacklisting."""
        return self._apply(names, self._changes().unblacklist)

    def request_power(self, names: Sequence[str], on: bool) -> None:
        """Pass on OAR's request to boot or shut down nodes. The planner grants it if and when it can."""
        pool_of, now = self.settings.pool_of, self.store.now()
        request = PowerRequest(on, now + _POWER_REQUEST_SECONDS, now)
        self.store.records.update(
            names,
            lambda old: Move(old, old.but(power_request=request)),
            lambda name: NodeRecord(name, pool_of[name], since=now),
        )
        self.store.triggers.request(SCHEDULER, PASS)

    def pause(self, pool: str | None = None, note: str | None = None) -> PauseAnswer:
        """Start and stop nothing, except on request. Without a note, an earlier pause's note stays."""
        return self._pauses(pool).pause(pool, note)

    def resume(self, pool: str | None = None, keep_pool_pauses: bool = False) -> PauseAnswer:
        """Lift a pause, or all of them, and forget backoffs, quotas, breakers, stuck jobs and unused boots."""
        answer = self._pauses(pool).resume(pool, keep_pool_pauses)
        self.store.refused_passwords.forget(
            [self.settings.pools[pool].provider] if pool else self.settings.providers
        )
        return answer

    def _pauses(self, pool: str | None) -> Pauses:
        if pool and pool not in self.settings.pools:
            raise UnknownName(unknown("pool", pool, self.settings.pools))
        self._refuse_unless_changes_allowed()
        return Pauses(self.store, self.by, self.store.now(), self.drawn_at)

    def _changes(self) -> NodeChanges:
        view = cache(self.store.views.scheduler)  # it may be large, and many requests do not need it

        def as_last_polled(name: str) -> SchedulerNode:
            """One that the poll did not see has no job."""
            return view().nodes.get(name) or SchedulerNode(name)

        polls, lost_at = self.store.views.polls(), self.store.passes.lost_at() or 0
        rebuilding_pools = {
            name
            for name, pool in self.settings.pools.items()
            if is_rebuilding(polls, lost_at, pool.provider, self.settings)
        }
        return NodeChanges(self.settings, self.by, as_last_polled, rebuilding_pools)

    def _apply(self, names: Sequence[str], change: _Change) -> list[Answer]:
        """Store the change for each node that accepts it. After a lost race, it is worked out again."""
        pool_of = self.settings.pool_of
        self.settings.require_nodes(names)
        self._refuse_unless_changes_allowed()
        now = self.store.now()
        answers: dict[str, Answer] = {}

        def move(old: NodeRecord) -> Move | None:
            answers[old.name], made = self._answer(old, change, now)
            return made

        def first_record(name: str) -> NodeRecord:
            return NodeRecord(name, pool_of[name], since=now)

        if self.store.records.update(dict.fromkeys(names), move, first_record):
            self.store.triggers.request(PASS)
        return [answers[name] for name in names]

    def _answer(self, old: NodeRecord, change: _Change, now: float) -> tuple[Answer, Move | None]:
        """What to tell the operator, and the move to store if there is one."""
        # The settings may be newer than the last pass.
        current = old.but(pool=self.settings.pool_of[old.name])
        try:
            new, message = change(current, now)
        except Refused as refusal:
            return Answer(old, False, str(refusal)), None
        answer = Answer(new, True, message)
        if new == current:
            return answer, None
        if _only_renews_hold(current, new, now):
            return answer, Move(old, new)
        if why := unseen_change(current, new, self.drawn_at, now):
            return Answer(old, False, why), None
        return answer, Move.between(old, new, now, message, self.by)

    def _refuse_unless_changes_allowed(self) -> None:
        if why := why_read_only(self.settings, self.store):
            raise Refused(why)
        # Old data may make it look as if there were nothing to release or resume.
        self.store.last_write.require_up_to_date()


def _shutdown(
    changes: NodeChanges, names: Sequence[str], force: bool, only_jobs: Collection[str] | None
) -> _Change:
    nodes = {name: changes.as_last_polled(name) for name in names}
    confirmed_jobs = {} if only_jobs is None else shutdown_changes.jobs_by_node(only_jobs, nodes)
    return partial(changes.shut_down, force=force, confirmed_jobs=confirmed_jobs)


def _with_jobs(answer: Answer, node: SchedulerNode) -> Answer:
    spared = tuple(shutdowns.spared_jobs(answer.record, node))
    return Answer(answer.record, answer.accepted, answer.message, node.jobs, spared)


def _only_renews_hold(old: NodeRecord, new: NodeRecord, now: float) -> bool:
    """A repeated hold starts its time again, which is not worth an event."""
    held = old.hold_in_force(now)
    return bool(held and new.hold and new == old.but(hold=replace(held, until=new.hold.until)))
