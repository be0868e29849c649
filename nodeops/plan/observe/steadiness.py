"""Finds the nodes that are steady; `state.steady_nodes` says what that is for.

This runs for every node in every pass, so it reads the fields of each mode itself, and does not ask `mode_of`.
No node of OAR's is steady.
"""

from collections.abc import Iterable
from itertools import groupby

from nodeops.model import (
    OFF_REASON,
    CloudState,
    Machine,
    MachineRecord,
    NodeRecord,
    Power,
    SchedulerNode,
    Status,
)
from nodeops.model.lifecycle import State
from nodeops.plan.state.cluster import Cluster
from nodeops.rules.replaceable_weights import weights_to_replace

# Looking a member up on its enum costs as much as the rest of a test.
_OFF, _IDLE, _BUSY, _RUNNING = State.OFF, State.IDLE, State.BUSY, Status.RUNNING
_POWERED_DOWN_OR_NOT_CLOUD = (None, CloudState.POWERED_DOWN)


def mark_steady_nodes(cluster: Cluster) -> None:
    steady, settings = cluster.steady, cluster.settings
    # After an early death, `pool_health` watches the pool's working machines grow old.
    watched = [pool for pool, health in cluster.health.items() if health.early_deaths]
    for pool in watched:
        for name in settings.pools[pool].nodes:
            steady.remove(name)
    found = {
        pool: _SteadinessInPool(cluster, pool).find(names)
        for pool, names in groupby(steady.others(), key=settings.pool_of.__getitem__)
        if pool not in watched
    }
    steady.add(found)


class _SteadinessInPool:
    def __init__(self, cluster: Cluster, name: str) -> None:
        pool = cluster.settings.pools[name]
        self._cluster, self._listed, self._can_list = (
            cluster,
            cluster.lists.by_node,
            cluster.lists.can_list(name),
        )
        self._saves_power, self._is_exclusive = pool.scheduler_chooses, pool.exclusive
        self._is_parked_drained, self._launch_digest = pool.ready is not None, pool.launch_digest
        self._wrong_weights = weights_to_replace(
            cluster.settings, name, cluster.snapshot.planner_state.weights
        )

    def find(self, names: Iterable[str]) -> dict[State, list[SchedulerNode]]:
        records, nodes, read_at = self._cluster.records, self._cluster.nodes, self._cluster.read_at
        steady: dict[State, list[SchedulerNode]] = {_OFF: [], _IDLE: [], _BUSY: []}
        for name in names:
            record, node = records[name], nodes.get(name)
            state = record.state
            if state not in steady or node is None or read_at <= record.written_at:
                continue
            if _needs_attention(record, node) or node.weight in self._wrong_weights:
                continue
            if self._is_parked(record, node) if state is _OFF else self._is_in_service(record, node):
                steady[state].append(node)
        return steady

    def _is_parked(self, record: NodeRecord, node: SchedulerNode) -> bool:
        if record.machine or record.failed_at or node.up or node.busy or node.name in self._listed:
            return False
        if self._saves_power:
            return node.power is Power.OFF and not (node.down or node.drained or node.our_reason)
        if node.power or node.cloud not in _POWERED_DOWN_OR_NOT_CLOUD:
            return False
        return node.down and node.our_reason == OFF_REASON and node.drained == self._is_parked_drained

    def _is_in_service(self, record: NodeRecord, node: SchedulerNode) -> bool:
        if record.state is not (_BUSY if node.busy else _IDLE) or node.down or node.our_reason or not node.up:
            return False
        if node.power is not (Power.ON if self._saves_power else None):
            return False
        if self._saves_power and self._is_exclusive and node.jobs:
            return False  # it must be kept from a second job
        machine = record.machine
        if machine is None or machine.made_from != self._launch_digest:
            return False
        return self._is_running(machine, node, self._listed.get(node.name))

    def _is_running(self, machine: MachineRecord, node: SchedulerNode, listed: list[Machine] | None) -> bool:
        if not (machine.accepted and machine.joined) or machine.missing_since or machine.silent:
            return False
        reported = machine.reported
        if reported is None:
            return not self._can_list and not listed
        if not machine.listed or listed != [reported]:
            return False
        return reported.status is _RUNNING and reported.address in ("", node.address)


def _needs_attention(record: NodeRecord, node: SchedulerNode) -> bool:
    """Whether a worker, an operator, an administrator or the scheduler has something under way with the node."""
    return bool(
        (record.work or record.shutdown or record.in_flight)
        or (record.hold or record.cancel_hold or record.lifted_hold or record.start_asked_by)
        or (record.launch_check or record.blacklist or record.recycle)
        or (record.admin_reason or node.admin_action or node.fault)
        or (record.power_request or node.power_down_asap or node.power_up_pending)
    )
