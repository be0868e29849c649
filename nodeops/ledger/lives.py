"""Follows each machine from its start to its end, by the node records and the providers' lists.

It runs before the planner, on the same snapshot. So it sees each record before a pass clears it.
"""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from nodeops.ledger.sightings import Sightings, stop_called_at
from nodeops.model import Machine, NodeRecord, Snapshot
from nodeops.model.ledger import Evidence, LastPass, Life
from nodeops.model.lifecycle import JOINED, State
from nodeops.settings import Settings


class Followed(NamedTuple):
    current: list[Life]  # on, or missing for too short a time to be sure
    ended: list[Life]  # since the last pass
    known_until: float
    listed_at: dict[str, float]


def follow_machines(
    earlier: Iterable[Life], last: LastPass | None, snapshot: Snapshot, settings: Settings, now: float
) -> Followed:
    """`earlier` are the current lives of the last pass."""
    return _Follower(earlier, Sightings(last, snapshot, settings, now)).follow()


class _Follower:
    def __init__(self, earlier: Iterable[Life], seen: Sightings) -> None:
        self._seen, self._now = seen, seen.now
        self._records, self._pool_of = seen.snapshot.records, seen.settings.pool_of
        self._earlier = {life.id: life for life in earlier}  # each is taken out once it has been dealt with
        self._current: dict[str, Life] = {}
        self._ended: list[Life] = []
        self._known_until = seen.lists_known_until()

    def follow(self) -> Followed:
        for provider, machine in self._seen.listed_as_on(self._earlier):
            self._follow_listed(provider, machine)
        for record in self._records.values():
            if record.name not in self._pool_of:
                self._note_start_in_no_pool(record)
            elif self._seen.may_be_on_unlisted(record):
                self._follow_unlisted(record)
        for life in self._earlier.values():
            if life.evidence is not Evidence.ASKED:
                self._follow_unseen(life)
            elif not life.provider or life.node not in self._pool_of:
                self._wait_for_any_list(life)
        return Followed(list(self._current.values()), self._ended, self._known_until, self._seen.listed_at)

    def _follow_listed(self, provider: str, machine: Machine) -> None:
        record = self._records.get(machine.node)
        life = self._take_earlier(machine.id, record)
        if life is None:
            started_at = self._seen.start_of_found(provider, machine, record)
            life = Life(machine.id, machine.node, self._seen.pool_of(machine), provider, started_at)
        elif life.evidence is not Evidence.LISTED:
            started_at = min(machine.created_at or life.started_at, self._now)
            life = Life(machine.id, machine.node, life.pool, provider, started_at, life.joined_at)
        elif life.ended_at or life.provider != provider:
            life = replace(life, provider=provider, ended_at=0, missing_since=0)
        type = machine.type or life.type or (record.machine.type if record and record.machine else "")
        if type != life.type:
            life = replace(life, type=type)
        self._keep(self._in_present_pool(life), record)

    def _follow_unlisted(self, record: NodeRecord) -> None:
        """No list shows it yet, or its provider has no list."""
        seen, machine = self._seen, record.machine
        pool = self._pool_of[record.name]
        provider = seen.settings.pools[pool].provider
        reported = machine.reported if machine else None
        id = reported.id if reported else record.name
        if id in self._current:
            return
        evidence = Evidence.ASKED if machine and not machine.accepted else Evidence.ACCEPTED
        started_at = seen.start_of_unlisted(record)
        if machine and seen.should_be_listed(provider, max(machine.sent_at, machine.started_at)):
            if reported or (evidence is Evidence.ACCEPTED and stop_called_at(record)):
                return
            evidence = Evidence.ASKED  # such as a server that ignores a power command that has exited with 0

        earlier = self._take_earlier(id, record)
        # A start that is repeated may have worked the first time, unless a list has shown that it did not.
        if earlier and not (reported and reported.created_at):
            is_disproved = earlier.evidence is Evidence.ASKED and seen.should_be_listed(
                provider, earlier.started_at
            )
            started_at = started_at if is_disproved else earlier.started_at
        life = Life(id, record.name, pool, provider, started_at, evidence=evidence)
        if earlier:
            life = replace(life, pool=earlier.pool, joined_at=earlier.joined_at)
        life = replace(life, stop_called_at=stop_called_at(record), type=machine.type if machine else "")

        if evidence is Evidence.ASKED or seen.can_list(provider):
            self._hold_back(min(started_at, machine.started_at) if machine else started_at)
        else:
            life = self._in_present_pool(life)
        if life.stop_called_at:
            self._hold_back(life.stop_called_at)
        self._keep(life, record)

    def _note_start_in_no_pool(self, record: NodeRecord) -> None:
        """Its node has left the settings just after its start. This pass may clear the record before a list has it."""
        machine = record.machine
        if machine and machine.sent_at and not machine.listed:
            id = machine.reported.id if machine.reported else record.name
            if id not in self._current and id not in self._earlier:
                self._earlier[id] = Life(
                    id, record.name, record.pool, "", machine.sent_at, evidence=Evidence.ASKED
                )

    def _wait_for_any_list(self, life: Life) -> None:
        """Nothing says any more which provider its pool had."""
        if not all(self._seen.should_be_listed(each, life.started_at) for each in self._seen.listed_at):
            self._current[life.id] = life
            self._hold_back(life.started_at)

    def _follow_unseen(self, life: Life) -> None:
        """The last pass had it as on or in doubt, and nothing shows it now."""
        seen, record = self._seen, self._records.get(life.node)
        if life.ended_at:
            self._doubt(life)
        elif not seen.would_be_listed(life):
            if life.node not in self._pool_of and record and record.has_machine:
                self._current[life.id] = life  # it has left the settings, and only the scheduler tells of it
            elif seen.is_up_without_a_list(life.node) and not life.stop_called_at:
                self._current[life.id] = life  # after a loss of data, this pass is about to adopt it
            else:
                self._end(life, life.stop_called_at or seen.sure_time(self._now))
        elif not seen.has_list_that_lacks(life):
            self._current[life.id] = life
        else:
            self._end_by_list(life, record)

    def _end_by_list(self, life: Life, record: NodeRecord | None) -> None:
        seen = self._seen
        listed_at = seen.listed_at[life.provider]
        last_seen_at = seen.last_seen_at(life)
        stopped_at = (stop_called_at(record) if record else 0) or life.stop_called_at
        if stopped_at > life.started_at:
            self._end(life, max(last_seen_at, min(stopped_at, listed_at)))
            return
        is_after_a_gap = listed_at - last_seen_at > seen.settings.stale_after
        ended_at = max(last_seen_at if is_after_a_gap else listed_at, life.started_at)
        self._doubt(replace(life, ended_at=ended_at, missing_since=listed_at))

    def _doubt(self, life: Life) -> None:
        """One list proves little. If a later one shows the machine again, it was on all along."""
        seen = self._seen
        # If it went while nodeops was down, it lasted at least until its last job ended.
        if life.ended_at < (last_busy := seen.last_busy(life.node)) < life.missing_since:
            life = replace(life, ended_at=last_busy)
        if seen.is_surely_gone(life):
            self._end(life, life.ended_at)
        else:
            self._current[life.id] = life
            self._hold_back(life.ended_at)

    def _take_earlier(self, id: str, record: NodeRecord | None) -> Life | None:
        life = self._earlier.pop(id, None)
        if record is None or record.machine is None:
            return life
        if life is None:
            # Until a cloud had told us its id, it went by its node's name.
            unnamed = self._earlier.get(record.name)
            if unnamed and unnamed.evidence is not Evidence.LISTED:
                return self._earlier.pop(record.name)
        elif life.ended_at and life.id == life.node and record.machine.sent_at > life.ended_at:
            self._end(life, life.ended_at)  # the server has been switched on again
            return None
        return life

    def _in_present_pool(self, life: Life) -> Life:
        """A node that has left the settings stays in its last pool."""
        pool = self._pool_of.get(life.node, life.pool)
        if pool == life.pool:
            return life
        self._end(life, self._now)
        return replace(life, pool=pool, started_at=self._now)

    def _keep(self, life: Life, record: NodeRecord | None) -> None:
        joined_at = _joined_at(life, record)
        self._current[life.id] = life if joined_at == life.joined_at else replace(life, joined_at=joined_at)

    def _end(self, life: Life, at: float) -> None:
        if at > life.started_at:
            self._ended.append(replace(life, ended_at=at))

    def _hold_back(self, time: float) -> None:
        """Make the booking wait at this time, since a later list may change what is known from then on."""
        self._known_until = min(self._known_until, time)


def _joined_at(life: Life, record: NodeRecord | None) -> float:
    """A machine that we did not see boot, such as a stray, counts as idle from its start."""
    if record and record.state is State.BOOTING:
        return 0
    if life.joined_at:
        return life.joined_at
    if record is None or record.machine is None:
        return life.started_at
    if record.machine.joined or record.state in JOINED:
        return record.machine.joined_at or (record.since if record.machine.sent_at else life.started_at)
    return 0  # its boot has failed


def without_overlaps(lives: Iterable[Life], end: float) -> list[Life]:
    """Those that are to be booked, in the order of their starts, each with an end that is `end` at the latest.

    After a loss of data, or a list that was wrong for long, one machine has several lives that overlap.
    """
    found: list[Life] = []
    covered_until: dict[str, float] = {}
    for life in sorted(lives, key=lambda life: life.started_at):
        started_at = max(life.started_at, covered_until.get(life.id, 0))
        ended_at = min(life.ended_at or end, end)
        if started_at < ended_at and life.evidence is not Evidence.ASKED:
            found.append(replace(life, started_at=started_at, ended_at=ended_at))
            covered_until[life.id] = ended_at
    return found
