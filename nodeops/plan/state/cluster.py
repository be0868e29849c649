"""The cluster as one pass sees it and changes it."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from msgspec import Struct

from nodeops.model import (
    SCHEDULER,
    US,
    Cause,
    Event,
    Move,
    NodeRecord,
    PoolHealth,
    SchedulerNode,
    Shutdown,
    Snapshot,
)
from nodeops.model.lifecycle import State, check_move
from nodeops.plan.state.messages import Messages
from nodeops.plan.state.pending_jobs import PendingJobs
from nodeops.plan.state.provider_lists import ProviderLists
from nodeops.plan.state.steady_nodes import SteadyNodes
from nodeops.rules import shutdowns
from nodeops.rules.admin_reasons import with_remembered_reason
from nodeops.rules.modes import mode_of
from nodeops.rules.prices import Prices
from nodeops.rules.restarts import awaits_boot_for_restarted_job, with_excused_restarts
from nodeops.rules.staleness import why_poll_is_stale, why_stale
from nodeops.settings import Pool, Settings

_HEALTHY = PoolHealth()

# A node as we have recorded it, as the scheduler shows it, and its pool's settings.
ManagedNode = tuple[NodeRecord, SchedulerNode, Pool]


class _Unsteady(Struct):
    """A pass walks these nodes some twenty times, so what does not change about them is looked up once."""

    of: list[str] | None = None  # the answer of `SteadyNodes.others` that this was made from
    names: list[str] = []
    nodes: list[SchedulerNode] = []
    pools: list[Pool] = []


class Cluster:
    """A pass changes `records` through `put`, `messages` and `earliest_look`.

    It changes `health` through `pool_health` and `zones`, and `boot_times` and `roll_outs` through their own modules.
    """

    def __init__(
        self, snapshot: Snapshot, settings: Settings, now: float, steady: SteadyNodes | None = None
    ) -> None:
        self.snapshot, self.settings, self.now = snapshot, settings, now
        self._records = dict(snapshot.records)
        self.records: Mapping[str, NodeRecord] = self._records
        self.steady = steady or SteadyNodes(settings)
        self._unsteady = _Unsteady()
        self._events_by_changed_node: dict[str, tuple[Event, ...]] = {}

        self.lists = ProviderLists(snapshot, settings)
        self.nodes: Mapping[str, SchedulerNode] = _scheduler_nodes(
            snapshot, self.records_except_steady(), self.lists
        )
        polls, self.read_at = snapshot.polls, snapshot.read_at
        self.why_scheduler_is_stale = why_poll_is_stale(polls, SCHEDULER, settings, now)
        # The pools in which nothing may start or stop, and why.
        self.stale_pools: Mapping[str, str] = {
            name: why
            for name, pool in settings.pools.items()
            if (why := why_stale(polls, snapshot.lost_at, pool.provider, settings, now))
        }

        self.health = {name: snapshot.planner_state.pools.get(name, _HEALTHY) for name in settings.pools}
        boot_times = snapshot.planner_state.boot_times
        self.boot_times = {name: boot_times[name] for name in settings.pools if name in boot_times}
        self.roll_outs = dict(snapshot.planner_state.roll_outs)
        self.prices = Prices(settings, snapshot.planner_state.type_prices, snapshot.planner_state.prices)
        self.messages = Messages(now)
        self.earliest_look = math.inf

    def managed_nodes(self) -> Iterator[ManagedNode]:
        """Every node that is in a pool and known to the scheduler. A new rule should loop over this."""
        for pool in self.settings.pools.values():
            for name in pool.nodes:
                if name in self.nodes:
                    yield self._records[name], self.nodes[name], pool

    def managed_nodes_except_steady(self) -> Iterator[ManagedNode]:
        """The same, but without most of the nodes that are off, idle or busy. See `steady_nodes` before using it."""
        others = self.steady.others()
        if others is not self._unsteady.of:
            names = list(filter(self.nodes.__contains__, others))
            pools, pool_of = self.settings.pools, self.settings.pool_of
            nodes = [self.nodes[name] for name in names]
            self._unsteady = _Unsteady(others, names, nodes, [pools[pool_of[name]] for name in names])
        # Each record is read only when its turn comes, since the loop may have changed it by then.
        records = map(self._records.__getitem__, self._unsteady.names)
        return zip(records, self._unsteady.nodes, self._unsteady.pools, strict=True)

    def records_except_steady(self) -> list[NodeRecord]:
        """Unlike `managed_nodes_except_steady`, this has the nodes that the scheduler lacks, or that are in no pool."""
        records, names, pool_of = self._records, self.steady.others(), self.settings.pool_of
        found = [records[name] for name in names if name in records]
        steady = len(pool_of) - len(names)
        if len(found) + steady < len(records):  # the rest are in no pool; mostly there are none to look for
            found += [record for name, record in records.items() if name not in pool_of]
        return found

    def count_machines(self, record: NodeRecord) -> int:
        """A list may show a machine that we do not know of, or lack one that we have just asked for."""
        listed = self.lists.by_node.get(record.name)
        return len(listed) if listed else int(self.may_be_on(record))

    def may_be_on(self, record: NodeRecord) -> bool:
        """Whether the node has a machine, by our record or by the scheduler.

        Redis loses its data, and then a wrong list lacks a machine that is on. Only the scheduler shows that one.
        """
        if record.machine:
            return record.has_machine
        node = self.nodes.get(record.name)
        if node is None or record.name not in self.settings.pool_of:
            return False
        return mode_of(node).runs_unknown_machine(record, node)

    @cached_property
    def names_in_no_pool(self) -> list[str]:
        """The scheduler's other nodes."""
        nodes, pool_of = self.snapshot.scheduler.nodes, self.settings.pool_of
        unknown = sum(name not in nodes for name in self.steady.others())
        if len(nodes) == len(pool_of) - unknown:
            return []  # it has only ours, so there is no need to look
        return sorted(nodes.keys() - pool_of.keys())

    @cached_property
    def pending(self) -> PendingJobs:
        return PendingJobs(self.snapshot.scheduler, self.steady, self.names_in_no_pool)

    def records_given_to(self, job: str) -> list[NodeRecord]:
        """Of the managed nodes that the scheduler has given to a job, in the order of the settings."""
        given = self.pending.nodes_given_to.get(job, ())
        names = [name for name in given if name in self.settings.pool_of and name in self.nodes]
        self.settings.sort_nodes(names)
        return [self._records[name] for name in names]

    def why_protected(self, record: NodeRecord) -> str | None:
        """What forbids nodeops to stop this node by itself, or None."""
        if why := self.stale_pools.get(record.pool):
            return why
        node, pool = self.nodes[record.name], self.settings.pools[record.pool]
        return shutdowns.why_protected(record, node, pool, self.snapshot.pauses, self.now)

    def why_paused(self, pool: str) -> str | None:
        return shutdowns.why_paused(self.snapshot.pauses, pool)

    def fallback_type(self, pool: str) -> str:
        """The instance type of a boot that is decided now; empty for the pool's first."""
        fallback = self.health[pool].fallback
        return (
            fallback.type
            if fallback and fallback.is_in_force(self.settings.pools[pool].types, self.now)
            else ""
        )

    def boot_price(self, pool: str) -> float:
        """The price per hour of such a boot."""
        return self.prices.of_type(pool, self.fallback_type(pool))

    def look_again_at(self, time: float) -> None:
        """A rule that waits must say until when, or the simulator would skip the pass in which it acts.

        `now`, or any earlier time, asks for the very next pass. See `plan.next_change`.
        """
        if time < self.earliest_look:
            self.earliest_look = time

    def put(self, record: NodeRecord, event: str = "") -> NodeRecord:
        """Take a changed record. An event is logged if one is given, or if the state has changed."""
        name = record.name
        old, events = self._records.get(name, record), self._events_by_changed_node.get(name, ())
        if event or old.state is not record.state:
            check_move(name, old.state, record.state)
            events += (Event.of(old, record, self.now, event),)
        if record.machine and record.machine.reported:
            events += Event.of_machine(old, record, self.now)
        self._records[name], self._events_by_changed_node[name] = record, events
        self.steady.remove(name)
        return record

    def move(self, record: NodeRecord, state: State, reason: str, **changes: Any) -> NodeRecord:
        return self.put(record.moved(state, self.now, reason, **changes))

    def move_to_off(self, record: NodeRecord, reason: str) -> NodeRecord:
        """For a node whose machine is gone, or was never made. This stops nothing."""
        record = record.but(recycle="", cancel_hold=None, lifted_hold=None)
        return self.move(record, State.OFF, reason, machine=None, shutdown=None)

    def shut_down(
        self, record: NodeRecord, cause: Cause, reason: str, by_idle_timer: bool = False, by: str = US
    ) -> NodeRecord:
        """Begin a shutdown. The workers drain the node, wait for its jobs, and stop its machine.

        This checks nothing, so ask `why_protected` and `record.is_shown_by_read` first. A rule in `resize` calls
        `Scaler.shut_down` instead.
        """
        pool, node = self.settings.pools[record.pool], self.nodes[record.name]
        registration = shutdowns.present_registration(record, node)
        shutdown = Shutdown(cause, record.state, by, by_idle_timer=by_idle_timer, registration=registration)
        self.messages.drop_note(record.name)
        return self.put(shutdowns.begun(record, pool, self.now, reason, shutdown))

    def moves(self) -> tuple[Move, ...]:
        """Every record that has changed, for the store to compare and set."""
        before = self.snapshot.records
        moves = [
            Move(before.get(name) or NodeRecord(name, ""), self._records[name], events)
            for name, events in self._events_by_changed_node.items()
        ]
        return tuple(moves)


def _scheduler_nodes(
    snapshot: Snapshot, unsteady: list[NodeRecord], lists: ProviderLists
) -> dict[str, SchedulerNode]:
    """With the reasons that Slurm has overwritten put back, and without the nodes that a pass must leave alone."""
    nodes = snapshot.scheduler.nodes
    corrected = {}
    for record in unsteady:
        if (record.admin_reason or (record.machine and not record.machine.joined)) and record.name in nodes:
            node = with_remembered_reason(record, nodes[record.name])
            if node is not nodes[record.name]:
                corrected[record.name] = node
    if corrected:
        nodes = nodes | corrected
    if excused := snapshot.planner_state.excused_restarts:
        waiting = filter(
            awaits_boot_for_restarted_job, (nodes[each.name] for each in unsteady if each.name in nodes)
        )
        if with_excuses := {node.name: with_excused_restarts(node, excused) for node in waiting}:
            nodes = nodes | with_excuses
    if lists.at_old_provider:
        nodes = {name: node for name, node in nodes.items() if name not in lists.at_old_provider}
    return nodes
