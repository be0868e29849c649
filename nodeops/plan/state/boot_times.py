"""Learns how long each pool's nodes take to boot."""

from nodeops.model import BootTime, NodeRecord
from nodeops.plan.state.cluster import Cluster

# A node that is on stays for something that is this many lead times away. It could not be stopped and booted sooner.
LEAD_TIMES_TO_STAY = 2

_BOOTS_REMEMBERED = 20
# To be up on time, a boot starts early by this many deviations, and by at least this share of its time.
_DEVIATIONS = 3
_LEAST_MARGIN = 0.1
_POLLS_TO_NOTICE = 2  # one to begin the boot, and one to put the node into service


def count_boot(cluster: Cluster, record: NodeRecord) -> None:
    """For a node that has just joined."""
    machine = record.machine
    assert machine is not None
    seconds = cluster.now - machine.started_at
    # Nothing is learned from a machine that we did not start, or whose boot an administrator has held up.
    if not machine.launch or not 0 < seconds <= machine.boot_timeout:
        return
    known = cluster.boot_times.get(record.pool) or BootTime(seconds)
    weight = 1 / min(known.boots + 1, _BOOTS_REMEMBERED)
    error = seconds - known.mean
    cluster.boot_times[record.pool] = BootTime(
        mean=known.mean + weight * error,
        deviation=known.deviation + weight * (abs(error) - known.deviation),
        boots=known.boots + 1,
    )


def boot_time(cluster: Cluster, pool: str) -> float:
    """How long a boot usually takes."""
    return _known(cluster, pool).mean


def lead_time(cluster: Cluster, pool: str) -> float:
    """How long before a node is needed its boot must be decided on."""
    return _with_margins(cluster, _known(cluster, pool))


def lead_times_by_pool(cluster: Cluster) -> dict[str, float]:
    return {pool: lead_time(cluster, pool) for pool in cluster.settings.pools}


def first_lead_time(cluster: Cluster, pool: str) -> float:
    """What `lead_time` is until a boot has been timed."""
    return _with_margins(cluster, BootTime(cluster.settings.pools[pool].boot_time))


def _with_margins(cluster: Cluster, known: BootTime) -> float:
    margin = max(_DEVIATIONS * known.deviation, _LEAST_MARGIN * known.mean)
    return known.mean + margin + _POLLS_TO_NOTICE * cluster.settings.poll_interval


def _known(cluster: Cluster, pool: str) -> BootTime:
    return cluster.boot_times.get(pool) or BootTime(cluster.settings.pools[pool].boot_time)
