"""What one snapshot shows of the machines, and how far that can be believed. It serves `lives`."""

import re
from collections.abc import Container, Iterator, Mapping

from nodeops.model import SCHEDULER, Machine, NodeRecord, Poll, Snapshot, Status, provider_poll
from nodeops.model.ledger import Evidence, LastPass, Life
from nodeops.rules.staleness import is_rebuilding
from nodeops.settings import Settings

NO_POOL = "(none)"  # of a machine whose tags name none
_POOL_NAME = re.compile(r"[!-~]{1,100}")
# After a loss of data, a server may be found on with nothing to say since when. It counts for this long at most.
_LONGEST_GUESS_SECONDS = 3600


def stop_called_at(record: NodeRecord) -> float:
    """Our last call that may have stopped its machine; 0 if there was none."""
    shutdown = record.shutdown
    return record.called_at if shutdown and (shutdown.stop_sent_at or shutdown.error) else 0


class Sightings:
    def __init__(self, last: LastPass | None, snapshot: Snapshot, settings: Settings, now: float) -> None:
        self.snapshot, self.settings, self.now = snapshot, settings, now
        self._last_pass_at = last.at if last else 0
        self._lost_since = last.lost_since if last else 0
        self._listed_before = last.listed_at if last else {}
        # Only the providers that can list, and whose list has been read.
        self.listed_at = {
            name: poll.read_at
            for name in settings.providers
            if self.can_list(name) and (poll := snapshot.polls.get(provider_poll(name))) and poll.read_at
        }
        self._listed_ids: set[str] = set()  # whether on or not
        self._listed_launches: set[tuple[str, str]] = set()  # with the node
        for provider in self.listed_at:
            machines = snapshot.machines[provider] or ()
            self._listed_ids.update([machine.id for machine in machines])
            self._listed_launches.update([(machine.node, machine.launch) for machine in machines])
        self._rebuilding = {
            name
            for name in settings.providers
            if is_rebuilding(snapshot.polls, snapshot.lost_at, name, settings)
        }
        self._lately_lost = {
            name for name in settings.providers if self._is_lately_lost(name, snapshot.polls)
        }

    def _is_lately_lost(self, provider: str, polls: Mapping[str, Poll]) -> bool:
        """Whether these polls are from its rebuild after a loss of data, or from the `missing_timeout` after that."""
        lost_at, timeout = self.snapshot.lost_at, self.settings.providers[provider].missing_timeout
        return bool(lost_at) and is_rebuilding(polls, lost_at + timeout, provider, self.settings)

    # The lists

    def can_list(self, provider: str) -> bool:
        return self.snapshot.machines.get(provider) is not None

    def lists_known_until(self) -> float:
        listing = [name for name in self.settings.providers if self.can_list(name)]
        # After a loss of data, no record tells of a machine that a list lacks, or is slow to show.
        if self._rebuilding.intersection(listing):
            return 0
        if any(self._lacks_a_node_that_is_up(name) for name in self._lately_lost.intersection(listing)):
            return 0
        return min([self.now, *(self.listed_at.get(name, 0) for name in listing)])

    def _lacks_a_node_that_is_up(self, provider: str) -> bool:
        """Whether a node that is up has no machine in its list or its record. If so, the lists may be wrong."""
        records, pool_of = self.snapshot.records, self.settings.pool_of
        known = {machine.node for machine in self.snapshot.machines[provider] or ()}
        known.update(name for name, record in records.items() if record.machine)
        return any(
            node.up and name not in known and name in pool_of and self._provider_of(name) == provider
            for name, node in self.snapshot.scheduler.nodes.items()
        )

    def listed_as_on(self, known_ids: Container[str]) -> list[tuple[str, Machine]]:
        """Each with its provider, and only once, although two providers may see the same cloud."""
        found: dict[str, tuple[str, Machine]] = {}
        for provider in self.listed_at:
            pools = {name for name, pool in self.settings.pools.items() if pool.provider == provider}
            is_cloud = self.settings.providers[provider].is_cloud
            for machine in self._on_at(provider):
                if self.settings.pool_of.get(machine.node) in pools:
                    found[machine.id] = provider, machine
                elif is_cloud or machine.id in known_ids or self._has_left_the_settings(machine.node):
                    found.setdefault(machine.id, (provider, machine))
        return list(found.values())

    def _on_at(self, provider: str) -> Iterator[Machine]:
        """A cloud charges nothing for an instance that it is deleting. A server draws power until it is off."""
        is_hardware = self.settings.providers[provider].is_hardware
        off = (Status.STOPPED,) if is_hardware else (Status.STOPPED, Status.DYING)
        return (machine for machine in self.snapshot.machines[provider] or () if machine.status not in off)

    def _has_left_the_settings(self, node: str) -> bool:
        record = self.snapshot.records.get(node)
        return node not in self.settings.pool_of and record is not None and record.has_machine

    def would_be_listed(self, life: Life) -> bool:
        """Only a cloud lists by our tag. Any other provider may be asked only about the nodes of its pools."""
        if not self.can_list(life.provider):
            return False
        return life.node in self.settings.pool_of or self.settings.providers[life.provider].is_cloud

    def should_be_listed(self, provider: str, started_at: float) -> bool:
        """Whether the last list is late enough to show a machine that was started then."""
        return self.listed_at.get(provider, 0) > started_at + self.settings.providers[provider].list_lag

    def has_list_that_lacks(self, life: Life) -> bool:
        """For a life that no list shows as on."""
        if life.evidence is Evidence.LISTED or life.id in self._listed_ids:
            return life.provider in self.listed_at
        return self.should_be_listed(life.provider, life.started_at)

    def last_seen_at(self, life: Life) -> float:
        if life.evidence is Evidence.LISTED:
            return self._listed_before.get(life.provider, self._last_pass_at)
        return life.started_at

    def is_surely_gone(self, life: Life) -> bool:
        """For one that has gone by itself. The scheduler must have been asked since, for its `last_busy`."""
        if not self.would_be_listed(life):
            return True
        if life.id in self._listed_ids:
            return self.snapshot.polls.get(SCHEDULER, Poll()).tried_at >= life.missing_since
        timeout = self.settings.providers[life.provider].missing_timeout
        return self.listed_at.get(life.provider, 0) > life.missing_since + timeout

    # The records and the scheduler

    def may_be_on_unlisted(self, record: NodeRecord) -> bool:
        """For a node in a pool."""
        machine = record.machine
        if machine is None:
            # After a loss of data, a record stays blank for minutes.
            return bool(self._rebuilding) and self.is_up_without_a_list(record.name)
        if machine.reported:
            is_listed = machine.reported.id in self._listed_ids
        else:
            is_listed = (
                record.name in self._listed_ids or (record.name, machine.launch) in self._listed_launches
            )
        if is_listed or not record.has_machine or not (machine.accepted or machine.sent_at):
            return False
        return not machine.listed or not self.can_list(self._provider_of(record.name))

    def is_up_without_a_list(self, name: str) -> bool:
        if name not in self.settings.pool_of:
            return False
        node, provider = self.snapshot.scheduler.nodes.get(name), self._provider_of(name)
        has_no_list = provider_poll(provider) in self.snapshot.polls and not self.can_list(provider)
        return has_no_list and node is not None and node.up

    def _provider_of(self, node: str) -> str:
        return self.settings.pools[self.settings.pool_of[node]].provider

    def pool_of(self, machine: Machine) -> str:
        record = self.snapshot.records.get(machine.node)
        tagged = machine.pool if _POOL_NAME.fullmatch(machine.pool) else NO_POOL
        return self.settings.pool_of.get(machine.node) or (record.pool if record else tagged)

    def last_busy(self, name: str) -> float:
        """When the node's last job ended; 0 if the scheduler does not say, or has reset that time."""
        view = self.snapshot.scheduler
        node = view.nodes.get(name)
        is_reset = node is not None and node.last_busy <= view.restarted_at + self.settings.stale_after
        return node.last_busy if node and not is_reset else 0

    def sure_time(self, time: float) -> float:
        """That time, unless nodeops has been down until now. Then its last pass."""
        return time if self.now - self._last_pass_at <= self.settings.stale_after else self._last_pass_at

    # When a machine started

    def start_of_found(self, provider: str, listed: Machine, record: NodeRecord | None) -> float:
        """For a machine that a list shows, and that the last pass knew nothing of."""
        if listed.created_at:
            return min(listed.created_at, self.now)
        machine = record.machine if record else None
        if machine and machine.sent_at and not (machine.listed and provider in self._listed_before):
            return machine.sent_at
        if provider not in self._listed_before or provider in self._lately_lost:
            return machine.started_at if machine else self._start_after_a_loss(listed.node)
        # After a stop of the service or lists that failed, the last list may still be from just after a loss of data.
        last_list = {provider_poll(provider): Poll(read_at=self._listed_before[provider])}
        node = self.snapshot.scheduler.nodes.get(listed.node)
        if node and node.up and self._is_lately_lost(provider, {**self.snapshot.polls, **last_list}):
            return self._start_after_a_loss(listed.node)
        # Someone else has switched it on since the last list.
        booted_at = self._booted_at(listed.node)
        return booted_at if booted_at > self._listed_before[provider] else self.listed_at[provider]

    def start_of_unlisted(self, record: NodeRecord) -> float:
        machine = record.machine
        if machine is None:
            return self._start_after_a_loss(record.name)
        created_at = machine.reported.created_at if machine.reported else 0
        return min(created_at or machine.sent_at or machine.started_at, self.now)

    def _start_after_a_loss(self, node: str) -> float:
        return self._booted_at(node) or max(self._lost_since, self.now - _LONGEST_GUESS_SECONDS)

    def _booted_at(self, name: str) -> float:
        node = self.snapshot.scheduler.nodes.get(name)
        return min(node.booted_at, self.now) if node and node.up else 0
