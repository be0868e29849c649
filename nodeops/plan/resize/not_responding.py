"""Under power saving: finds the off nodes that Slurm may have stopped giving jobs to, although they look free.

Slurm 22.05 and 24.11 mark an off node NOT_RESPONDING when it is resumed, and leave it so until it next boots. It still
gets jobs, but only until slurmctld is restarted or reconfigured. After that it gets none, until its state is set again.
Nothing shows that this has happened, so we set the state of such a node whenever a job is waiting for it.
"""

from nodeops.model.lifecycle import State
from nodeops.packing.interface import Placement
from nodeops.plan.state.cluster import Cluster

_SECONDS_BETWEEN_TRIES = 60


def nodes_to_set_idle(cluster: Cluster, placement: Placement) -> set[str]:
    due = set()
    for name in placement.used:
        if not cluster.nodes[name].not_responding:
            continue
        record = cluster.records.get(name)
        if record is None or record.state is not State.OFF:
            continue
        next_try_at = record.written_at + _SECONDS_BETWEEN_TRIES
        if cluster.now < next_try_at:
            cluster.look_again_at(next_try_at)
        else:
            due.add(name)
            cluster.steady.remove(name)  # it needs an order
    return due
