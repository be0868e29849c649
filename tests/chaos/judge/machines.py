"""No node has two machines, limits hold, a cancel is obeyed, and in the end nothing is left."""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

from tests.chaos.judge.records import Violation, highest
from tests.chaos.pools import BUSY_POOLS, MAX_PRICE, ORDINARY_NODES, POOL_OF, POOLS

# A boot that was decided under a higher max_nodes may be carried out for this long, which is boot_timeout.
_OLD_LIMIT_SECONDS = 60
_CHEAPEST_BUSY = min(pool.price for pool in BUSY_POOLS.values())


class AcceptedCancel(NamedTuple):
    """From `since` to `until`, the node's machine must stay on."""

    node: str
    since: float
    until: float


def check_made_once(machines):
    by_node = defaultdict(list)
    for machine in sorted(machines):
        by_node[machine.node].append(machine)
    for node, its in by_node.items():
        for one, following in pairwise(its):
            if following.started < one.stopped:
                raise Violation("made twice", f"{node} had two machines at once: {one} and {following}")


def check_limits(machines, max_nodes):
    """`max_nodes` has that setting's history, by pool. Returns how often a busy pool reached a limit."""
    changes = [(each.started, 1, each) for each in machines] + [(each.stopped, -1, each) for each in machines]
    on, reached = Counter(), 0
    for when, step, machine in sorted(changes):
        pool = machine.pool
        on[pool] += step
        if step < 0:
            continue
        price = sum(count * POOLS[each].price for each, count in on.items())
        most_nodes = highest(max_nodes[pool], when - _OLD_LIMIT_SECONDS, when)
        for limit, used, most in ((pool, on[pool], most_nodes), ("price", price, MAX_PRICE)):
            if used > most:
                raise Violation("limit passed", f"{limit} was {used}, over {most}, with {machine}")
        reached += pool in BUSY_POOLS and (on[pool] == most_nodes or price + _CHEAPEST_BUSY > MAX_PRICE)
    return reached


def check_cancels(machines, cancels):
    for cancel in cancels:
        for machine in machines:
            is_stopped_meanwhile = machine.started < cancel.since < machine.stopped < cancel.until
            if machine.node == cancel.node and is_stopped_meanwhile and not machine.preempted:
                raise Violation("cancel ignored", f"{machine} was stopped in spite of {cancel}")


def leftovers(site):
    """What keeps the cluster from being empty, with every node ready for its next boot."""
    nodes = site.slurm("sinfo", "-h", "-N", "-O", "NodeList:|,StateComplete:|,Reason:").splitlines()
    found = {
        "jobs": site.slurm("squeue", "-h", "-o", "%i %P %T %r").splitlines(),
        "machines": sorted({*site.machines_on(), *site.cloud.nodes()}),
        "disks": site.cloud.leftovers(),
        "nodes": [line for line in nodes if not _is_parked(*line.split("|", 2))],
    }
    return {what: some for what, some in found.items() if some}


def _is_parked(node, state, reason):
    # Backfill clears PLANNED only when it next has a job to look at.
    flags = set(state.replace("*", "").lower().split("+")) - {"not_responding", "cloud", "planned"}
    if POOLS[POOL_OF[node]].demand == "scheduler":
        return flags == {"idle", "powered_down"} or reason.startswith("nodeops: withheld")
    parked = {"down"} if node in ORDINARY_NODES else {"down", "powered_down"}
    return flags == parked and reason.strip() == "nodeops: off"
