"""Finds the nodes that are steady; `state.steady_nodes` says what that is for.

This runs for every node in every pass, so it reads the fields of queue mode itself, and does not ask `mode_of`.
"""

from collections.abc import Iterable
from itertools import groupby

from nodeops.model import OFF_REASON, CloudState, Machine, MachineRecord, SchedulerNode, Status
from nodeops.model.lifecycle import State
from nodeops.plan.state.cluster import Cluster
from nodeops.rules.replaceable_weights import weights_to_replace

# Looking a member up on its enum costs as much as the rest of a test.
_OFF, _IDLE, _BUSY, _RUNNING = State.OFF, State.IDLE, State.BUSY, Status.RUNNING
_POWERED_DOWN_OR_NOT_CLOUD = (None, CloudState.POWERED_DOWN)


def mark_steady_nodes(cluster: Cluster) -> None:
    steady, settings = cluster.steady, cluster.settings
    for pool, health in cluster.health.items():
        # After an early death, `pool_health` watches the pool's working machines grow old.
        if health.early_deaths:
            for name in settings.pools[pool].nodes:
                steady.remove(name)
    for pool, names in groupby(steady.others(), key=settings.pool_of.__getitem__):
        if not settings.pools[pool].scheduler_chooses and not cluster.health[pool].early_deaths:
            steady.add(pool, _find_steady(cluster, pool, names))


def _find_steady(cluster: Cluster, pool_name: str, names: Iterable[str]) -> dict[State, list[str]]:
    records, nodes, listed, read_at = cluster.records, cluster.nodes, cluster.lists.by_node, cluster.read_at
    pool, can_list = cluster.settings.pools[pool_name], cluster.lists.can_list(pool_name)
    is_parked_drained, launch_digest = pool.ready is not None, pool.launch_digest
    wrong_weights = weights_to_replace(cluster.settings, pool_name, cluster.snapshot.planner_state.weights)
    steady: dict[State, list[str]] = {_OFF: [], _IDLE: [], _BUSY: []}
    for name in names:
        record, node = records[name], nodes.get(name)
        if node is None or node.admin_action or node.fault or node.power or node.weight in wrong_weights:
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
