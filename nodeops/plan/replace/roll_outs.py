"""Replaces the machines that a change of `launch` has outdated, so that a mistake in it cannot empty the pool.

1. `resize.trial_boots` boots one new machine. The outdated ones stay until such a machine has joined.
2. They are then shut down, `replace_share` of the pool at a time. Whatever needed them boots their replacements.
3. If a boot fails or is refused, the roll-out is back at the first step.
"""

import math
from collections import defaultdict

from msgspec.structs import replace

from nodeops.model import Cause, NodeRecord, RollOut
from nodeops.model.lifecycle import JOINED, State
from nodeops.plan.state.cluster import Cluster
from nodeops.plan.state.replaceable import OutdatedByPool, can_replace_now, is_left_alone
from nodeops.rules.recycling import OUTDATED_REASON, is_outdated, replacement_cause
from nodeops.settings import Pool


def follow_roll_outs(cluster: Cluster) -> OutdatedByPool:
    """Returns the outdated machines of the pools that need a trial boot."""
    outdated, awaiting_trial = _find_outdated(cluster), {}
    for name in cluster.roll_outs.keys() - outdated.keys():
        del cluster.roll_outs[name]
        cluster.messages.event("no machine is outdated any more", name)
    for name, records in outdated.items():
        joined = [record for record in records if record.state in JOINED]
        joined.sort(key=lambda record: _empty_at(cluster, record))
        if _update(cluster, name, len(records)).is_proven(cluster.health[name]):
            _replace_some(cluster, name, joined)
        else:
            awaiting_trial[name] = joined
    return awaiting_trial


def _find_outdated(cluster: Cluster) -> OutdatedByPool:
    found = defaultdict(list)
    for record, _, pool in cluster.managed_nodes_except_steady():
        if record.machine is None or record.state is State.BLACKLISTED:
            continue
        is_adopted = pool.launch_digest and not record.machine.made_from
        if is_adopted and record.state in JOINED and record.is_shown_by_read(cluster.read_at):
            # Nobody knows how it was made, so only a later change outdates it.
            cluster.put(record.with_machine(made_from=pool.launch_digest))
        elif is_outdated(record, pool):
            found[record.pool].append(record)
    return found


def _empty_at(cluster: Cluster, record: NodeRecord) -> float:
    return max((job.ends_at or math.inf for job in cluster.nodes[record.name].jobs), default=0)


def _update(cluster: Cluster, name: str, outdated: int) -> RollOut:
    pool, health = cluster.settings.pools[name], cluster.health[name]
    roll_out = cluster.roll_outs.get(name)
    if roll_out is None or roll_out.launch != pool.launch_digest:
        # A correction of a mistake must not cost a full pool one more machine.
        roll_out = RollOut(
            pool.launch_digest, size_before_trial=roll_out.size_before_trial if roll_out else 0
        )
        machines = "1 machine is" if outdated == 1 else f"{outdated} machines are"
        cluster.messages.event(f"its launch has changed, so {machines} outdated", name)

    was_proven = roll_out.is_proven(health)
    roll_out = replace(roll_out, good_boot_at=max(roll_out.good_boot_at, _last_good_boot(cluster, pool)))
    if roll_out.is_proven(health) and not was_proven:
        roll_out = replace(roll_out, size_before_trial=0)
        cluster.messages.event("a machine has joined with the new launch, so the outdated ones may go", name)
    cluster.roll_outs[name] = roll_out
    return roll_out


def _last_good_boot(cluster: Cluster, pool: Pool) -> float:
    machines = (cluster.records[name].machine for name in pool.nodes)
    ours = (machine for machine in machines if machine and machine.launch and machine.joined)
    return max((machine.started_at for machine in ours if machine.made_from == pool.launch_digest), default=0)


def _replace_some(cluster: Cluster, name: str, outdated: list[NodeRecord]) -> None:
    pool = cluster.settings.pools[name]
    records = [cluster.records[node] for node in pool.nodes]
    at_a_time = max(int(sum(record.has_machine for record in records) * pool.replace_share), 1)
    lacking = pool.min_nodes - sum(record.state in (State.IDLE, State.BUSY) for record in records)
    under_way = _replacements_under_way(cluster, pool)
    room = max(at_a_time - max(under_way, lacking), 0)

    replaceable = [record for record in outdated if can_replace_now(cluster, record)]
    for record in replaceable[:room]:
        cluster.shut_down(record, replacement_cause(pool), OUTDATED_REASON)

    if replaceable and not room and lacking > under_way:
        waits_for = "the pool to have its min_nodes again"
    elif replaceable or not outdated:
        waits_for = (
            f"the machines that are draining, stopping or booting; replace_share allows {at_a_time} at a time"
        )
    elif pool.replace == "drain" or all(is_left_alone(cluster, record) for record in outdated):
        waits_for = "machines that are held, paused, reserved or down"
    else:
        waits_for = 'busy machines to fall idle, which replace = "drain" would ensure'
    cluster.messages.note_roll_out(name, [record.name for record in replaceable[room:]], waits_for)


def _replacements_under_way(cluster: Cluster, pool: Pool) -> int:
    """An old machine and its replacement may overlap, and then count once.

    It goes by the records as the pass found them. A machine that this pass has just found gone still counts, since
    its replacement is booted only at a later stage.
    """
    going = coming = 0
    for name in pool.nodes:
        record = cluster.snapshot.records.get(name)
        if record is None or record.machine is None or record.kept_until:
            continue
        if record.shutdown and record.shutdown.cause in (Cause.RECYCLE, Cause.REPLACE):
            going += 1
        elif not record.machine.joined and cluster.records[name].state not in (*JOINED, State.BLACKLISTED):
            coming += 1
    return max(going, coming)
