"""The pools, each with a partition of its name, and the timers that the faults and the judge go by."""

from typing import NamedTuple

LEASE = 5
TIMEOUT = 5  # of a call to Slurm or to a provider
CALL_SPAN = 2 * TIMEOUT  # a call may first wait for a slot
LIST_LAG = 3
STALE_AFTER = 40
MAX_UNUSED_TRIES = 3
MAX_PRICE = 899  # BUSY_POOLS could reach 1,000, and all the others together cost under 100


class Pool(NamedTuple):
    provider: str
    nodes: tuple
    max_nodes: int
    price: int = 0
    demand: str = "queue"
    idle_timeout: int | str = 3
    spot: bool = False


def _names(stem, count):
    """No name ends in a digit, so no hostlist folds it out of a trap's sight."""
    return tuple(f"{stem}-{letter}" for letter in "abcdefgh"[:count])


# Their jobs ask for more than their limits, and MAX_PRICE, allow.
BUSY_POOLS = {
    "cloud": Pool("cloud", _names("cloud", 5), 3, 200, idle_timeout=1, spot=True),
    "rack": Pool("switch", _names("rack", 4), 2, 100, idle_timeout=1),
    "saver": Pool("cloud", _names("saver", 4), 2, 100, "scheduler", idle_timeout=1, spot=True),
}
AUTO_POOLS = {
    "auto": Pool("cloud", _names("auto", 3), 2, 5, idle_timeout="auto", spot=True),
    "auto-saver": Pool("cloud", _names("auto-saver", 3), 2, 5, "scheduler", idle_timeout="auto", spot=True),
}
# Only the budget stops their idle machines.
BUDGET_PRICE = 18
BUDGET_POOLS = {
    "paid": Pool("cloud", _names("paid", 2), 2, BUDGET_PRICE, idle_timeout="1d"),
    "paid-saver": Pool("cloud", _names("paid-saver", 1), 1, BUDGET_PRICE, "scheduler", idle_timeout="1d"),
}
# Each has one job, which never makes use of a machine.
LOOP_POOLS = {
    "loop": Pool("cloud", _names("loop", 1), 1),
    "loop-saver": Pool("cloud", _names("loop-saver", 1), 1, demand="scheduler"),
}
STREAM_POOLS = BUSY_POOLS | AUTO_POOLS | BUDGET_POOLS

# Aimed faults have nodes to themselves, each alone in its pool and so in its batches.
FREEZE_NODES = {"cloud": "frost-cloud", "switch": "frost-rack"}
PARK_NODES = {"cloud": "park-cloud"}
CANCEL_NODES = {"cloud": "undo-cloud", "switch": "undo-rack"}
RACE_NODES = {"cloud": "race-cloud", "switch": "race-rack"}
_AIMED_POOLS = {
    node: Pool(provider, (node,), 1)
    for nodes in (FREEZE_NODES, PARK_NODES, CANCEL_NODES, RACE_NODES)
    for provider, node in nodes.items()
}

POOLS = STREAM_POOLS | LOOP_POOLS | _AIMED_POOLS
POOL_OF = {node: name for name, pool in POOLS.items() for node in pool.nodes}
# All others are CLOUD nodes.
ORDINARY_NODES = [node for node, name in POOL_OF.items() if POOLS[name].provider == "switch"] + ["park-cloud"]


def nodes_of(pools):
    return [node for name in pools for node in POOLS[name].nodes]
