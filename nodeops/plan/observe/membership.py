"""Keeps the records in step with the pools in the settings. A mistake there must not empty the cluster."""

from nodeops.formats import hostlist
from nodeops.model import ALL_POOLS, NOT_NEEDED_YET, AlertKind, NodeRecord
from nodeops.model.lifecycle import MOVES, State
from nodeops.plan.state.cluster import Cluster


def match_records_to_settings(cluster: Cluster) -> tuple[NodeRecord, ...]:
    """Give every node in a pool a record. Returns the records that have no use any more."""
    pool_of, records = cluster.settings.pool_of, cluster.records
    for name in cluster.steady.others():
        record, pool = records.get(name), pool_of[name]
        if record is None:
            cluster.put(NodeRecord(name, pool, since=cluster.now, reason=NOT_NEEDED_YET))
        elif record.pool != pool:
            cluster.put(record.but(pool=pool))
    _alert_on_mistakes(cluster)
    if len(records) == len(pool_of):
        return ()

    # A node that has left the settings is never stopped. Its machine counts as spend until it is gone.
    _forget_gone_machines_in_no_pool(cluster)
    in_no_pool = [record for name, record in records.items() if name not in pool_of]
    if left_on := [record.name for record in in_no_pool if record.machine]:
        text = f"no pool has {hostlist.fold(left_on)} any more; their machines are left alone"
        _alert_and_note(cluster, left_on, text, "in no pool, so it is left alone")
    return tuple(record for record in in_no_pool if not (record.machine or record.hold or record.blacklist))


def _alert_on_mistakes(cluster: Cluster) -> None:
    known, settings = cluster.snapshot.scheduler.nodes, cluster.settings
    unknown = [name for name in cluster.steady.others() if name not in known]
    if unknown and not cluster.why_scheduler_is_stale:
        text = f"the scheduler has no node {hostlist.fold(unknown)}; correct the pool's nodes"
        _alert_and_note(cluster, unknown, text, "the scheduler has no such node")
    if moved := sorted(cluster.lists.at_old_provider):
        why = (
            "its machine is at another provider than its pool's; change the pool back, or destroy the machine"
        )
        _alert_and_note(cluster, moved, f"left alone: {hostlist.fold(moved)}; {why}", why)
    for pool in sorted(cluster.snapshot.pauses.keys() - settings.pools.keys() - {ALL_POOLS}):
        text = f"the pause of pool {pool} has no effect, since the settings lack that pool"
        cluster.messages.alert(AlertKind.SETTINGS, text)


def _alert_and_note(cluster: Cluster, names: list[str], alert: str, note: str) -> None:
    cluster.messages.alert(AlertKind.SETTINGS, alert)
    for name in names:
        cluster.messages.note(name, note)


def _forget_gone_machines_in_no_pool(cluster: Cluster) -> None:
    """Once neither the scheduler nor any provider's list shows them."""
    if cluster.why_scheduler_is_stale or cluster.stale_pools:
        return
    listed = {machine.node for machines in cluster.snapshot.machines.values() for machine in machines or ()}
    for name, record in list(cluster.records.items()):
        if record.machine is None or name in cluster.settings.pool_of or name in listed:
            continue
        node = cluster.nodes.get(name)
        if node and (node.up or node.busy):
            continue
        # A pool is removed just after a start, and put back before the list shows the machine. Had we forgotten that
        # one, its node would boot a second.
        is_unlisted_boot = (
            record.state is State.BOOTING and record.machine.may_exist and not record.machine.listed
        )
        if is_unlisted_boot and cluster.now < record.deadline:
            cluster.look_again_at(record.deadline)
            continue
        if State.OFF not in MOVES[record.state]:
            record = cluster.move(record, State.DOWN, "in no pool, and the scheduler does not have it up")
        # An entry for a machine that would not stop goes with it. Any other must hold if the node rejoins a pool.
        entry = record.blacklist if record.must_not_boot else None
        record = cluster.move_to_off(record.but(blacklist=entry), "in no pool, and its machine is gone")
        if entry:
            cluster.move(record, State.BLACKLISTED, entry.reason)
