"""The nodes in which a pass has nothing to observe or to order, as most are most of the time.

A steady node is off and parked, or idle or busy in service, and its record, the scheduler and the provider all agree.
Skipping such nodes makes a pass over a quiet cluster many times faster.

A rule opts in to that with `Cluster.managed_nodes_except_steady`. It may do so only if it could never act on a node
that is accepted here. The planner's tests make every plan both with and without the shortcut, and fail if a rule
gets that wrong.

Whether a node is steady does not depend on the time. So the simulator keeps one `SteadyNodes` from pass to pass, and
has only the nodes that have changed looked at again.

This runs for every node in every pass, so it reads the fields of queue mode itself, and does not ask `mode_of`.
"""

from collections.abc import Iterable, Set
from typing import NamedTuple

from nodeops.model import OFF_REASON, CloudState, Machine, MachineRecord, SchedulerNode, Snapshot, Status
from nodeops.model.lifecycle import State
from nodeops.plan.state.provider_lists import ProviderLists
from nodeops.rules.replaceable_weights import weights_to_replace
from nodeops.settings import Settings

# Looking a member up on its enum costs as much as the rest of a test.
_OFF, _IDLE, _BUSY, _RUNNING = State.OFF, State.IDLE, State.BUSY, Status.RUNNING
_POWERED_DOWN_OR_NOT_CLOUD = (None, CloudState.POWERED_DOWN)


class _PoolFacts(NamedTuple):
    """All that decides whether a node is steady, apart from what is known of the node itself."""

    name: str
    can_list: bool
    is_parked_drained: bool
    launch_digest: str
    wrong_weights: Set[int]


class SteadyNodes:
    """No node is steady until `update` has been called. The dictionaries of None are sets that keep their order."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._facts: dict[str, _PoolFacts | None] = {}
        self.state_of: dict[str, State] = {}
        # By pool. All but the busy nodes are in the order of the settings.
        self.by_state: dict[str, dict[State, dict[str, None]]] = {
            pool: {_OFF: {}, _IDLE: {}, _BUSY: {}} for pool in settings.pools
        }
        self.others = {name: list(pool.nodes) for name, pool in settings.pools.items()}

    def update(self, snapshot: Snapshot, changed: Iterable[str] = ()) -> None:
        """`changed` are the nodes whose record, view in the scheduler or machine is not as at the last update."""
        self._forget(changed)
        lists = ProviderLists(snapshot, self._settings)
        for name, pool in self._settings.pools.items():
            facts = _facts_of(name, self._settings, snapshot, lists)
            if facts != self._facts.setdefault(name, facts):
                self._facts[name] = facts
                self._forget(pool.nodes)
            if facts and self.others[name]:
                self._add(name, _find_steady(self.others[name], facts, snapshot, lists))

    def _forget(self, names: Iterable[str]) -> None:
        pool_of = self._settings.pool_of
        for name in names:
            if state := self.state_of.pop(name, None):
                del self.by_state[pool_of[name]][state][name]
                self.others[pool_of[name]].append(name)
        for others in self.others.values():
            self._settings.sort_nodes(others)

    def _add(self, pool: str, found: dict[State, list[str]]) -> None:
        for state, names in found.items():
            if not names:
                continue
            self.state_of.update(dict.fromkeys(names, state))
            nodes = self.by_state[pool][state]
            if nodes and state is not _BUSY:
                names += nodes
                self._settings.sort_nodes(names)
                nodes.clear()
            nodes.update(dict.fromkeys(names))
        self.others[pool] = [name for name in self.others[pool] if name not in self.state_of]


def find_steady_nodes(snapshot: Snapshot, settings: Settings) -> SteadyNodes:
    steady = SteadyNodes(settings)
    steady.update(snapshot)
    return steady


def _facts_of(name: str, settings: Settings, snapshot: Snapshot, lists: ProviderLists) -> _PoolFacts | None:
    """None if none of the pool's nodes can be steady."""
    pool, earlier = settings.pools[name], snapshot.planner_state
    # After an early death, `pool_health` watches the pool's working machines grow old.
    if pool.scheduler_chooses or (name in earlier.pools and earlier.pools[name].early_deaths):
        return None
    wrong_weights = weights_to_replace(settings, name, earlier.weights.get(name, ()))
    return _PoolFacts(name, lists.can_list(name), pool.ready is not None, pool.launch_digest, wrong_weights)


def _find_steady(
    names: list[str], facts: _PoolFacts, snapshot: Snapshot, lists: ProviderLists
) -> dict[State, list[str]]:
    records, nodes, listed, read_at = (
        snapshot.records,
        snapshot.scheduler.nodes,
        lists.by_node,
        snapshot.read_at,
    )
    pool, can_list, is_parked_drained, launch_digest, wrong_weights = facts
    steady: dict[State, list[str]] = {_OFF: [], _IDLE: [], _BUSY: []}
    for name in names:
        record, node = records.get(name), nodes.get(name)
        if record is None or node is None or record.pool != pool or name in lists.at_old_provider:
            continue
        if node.admin_action or node.fault or node.power or node.weight in wrong_weights:
            continue
        if record.work or record.shutdown or record.in_flight or read_at <= record.written_at:
            continue
        if record.hold or record.cancel_hold or record.lifted_hold or record.power_request:
            continue
        if (
            record.start_asked_by
            or record.launch_check
            or record.blacklist
            or record.recycle
            or record.admin_reason
        ):
            continue

        state, machine = record.state, record.machine
        if state is _OFF:
            if machine or record.failed_at or name in listed or node.up or node.busy:
                continue
            is_parked = node.down and node.our_reason == OFF_REASON and node.drained == is_parked_drained
            if is_parked and node.cloud in _POWERED_DOWN_OR_NOT_CLOUD:
                steady[state].append(name)
        elif state is (_BUSY if node.busy else _IDLE):
            if machine is None or machine.made_from != launch_digest:
                continue
            if _is_in_service(node, machine, listed.get(name), can_list):
                steady[state].append(name)
    return steady


def _is_in_service(
    node: SchedulerNode, machine: MachineRecord, listed: list[Machine] | None, can_list: bool
) -> bool:
    if node.down or node.our_reason or not node.up:
        return False
    if not (machine.accepted and machine.joined) or machine.missing_since or machine.silent:
        return False
    reported = machine.reported
    if reported is None:
        return not can_list and not listed
    if not machine.listed or listed != [reported]:
        return False
    return reported.status is _RUNNING and reported.address in ("", node.address)
