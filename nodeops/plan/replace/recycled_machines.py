"""Shuts down the machines that an operator has recycled, all at once."""

from nodeops.model import Cause, NodeRecord
from nodeops.plan.state.cluster import Cluster
from nodeops.plan.state.replaceable import can_replace_now
from nodeops.rules import shutdowns
from nodeops.rules.recycling import replacement_cause, why_replace


def shut_down_recycled_machines(cluster: Cluster) -> None:
    # `steadiness` knows of `recycle` and of drains, so no such node is steady. A new rule needs `managed_nodes`.
    for record, _, pool in cluster.managed_nodes_except_steady():
        if record.recycle and can_replace_now(cluster, record):
            cluster.shut_down(record, replacement_cause(pool), record.recycle)
        elif record.is_draining_for(Cause.REPLACE):
            _lift_drain_if_needless(cluster, record)


def _lift_drain_if_needless(cluster: Cluster, record: NodeRecord) -> None:
    """The change of `launch` was taken back, or `replace` is no longer "drain"."""
    assert record.machine is not None
    pool = cluster.settings.pools[record.pool]
    if not (cluster.nodes[record.name].busy and record.is_shown_by_read(cluster.read_at)):
        return
    # After a loss of data, only the drain says that a machine is outdated.
    is_up_to_date = bool(record.machine.made_from) and not why_replace(record, pool)
    if is_up_to_date or pool.replace == "idle":
        reason = "shutdown cancelled: the pool's settings no longer ask for it"
        cluster.put(shutdowns.cancelled(record, pool, cluster.now, reason))
