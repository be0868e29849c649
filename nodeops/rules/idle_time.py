"""Since when a node has been idle, and how long it may be."""

from nodeops.model import NodeRecord, SchedulerNode
from nodeops.settings import Settings
from nodeops.settings.values import AUTO

# After a restart, and from 23.11 a reconfigure, Slurm resets each node's LastBusyTime when the node next registers.
# That takes a few seconds.
LAST_BUSY_RESET_SECONDS = 60
_SERVER_POWER_CYCLE_SECONDS = 600


def power_cycle_price(settings: Settings, pool: str) -> float:
    """What the wear of switching a machine off and on is worth, in seconds of leaving it on."""
    return _SERVER_POWER_CYCLE_SECONDS if settings.provider_of(pool).is_hardware else 0


def least_idle_time(settings: Settings, pool: str) -> float:
    """Before an idle node that nothing keeps on is shut down.

    With "auto" a server first idles for the price of a power cycle. So it is never cycled more often than by a timer
    of that length.
    """
    idle_timeout = settings.pools[pool].idle_timeout
    return power_cycle_price(settings, pool) if idle_timeout == AUTO else idle_timeout


def idle_since(record: NodeRecord, node: SchedulerNode, restarted_at: float, now: float) -> float:
    """A short job can come and go between two polls, and then only `node.last_busy` shows it."""
    was_reset_by_restart = (
        record.since < restarted_at and node.last_busy <= restarted_at + LAST_BUSY_RESET_SECONDS
    )
    if was_reset_by_restart:
        return record.since  # or a cluster that is reconfigured often would never shrink
    return max(record.since, min(node.last_busy, now))
