"""What people do meanwhile. Each act returns its name if it came about."""

import time

from tests.chaos.judge.machines import AcceptedCancel
from tests.chaos.judge.records import Violation
from tests.chaos.pools import BUDGET_POOLS, BUSY_POOLS, LEASE, ORDINARY_NODES, TIMEOUT, nodes_of
from tests.chaos.settings import ALLOWANCE, BUDGET
from tests.chaos.workload import waiting_jobs

# Slurm has no compare-and-set, so a change that nodeops had already decided on can land for this long.
RACE_SECONDS = LEASE + TIMEOUT
_MOST_OVERWRITES = 2


def cancel_a_shutdown(site, rng, judge):
    """At any task of the chain. If the cancel is accepted, the machine must stay until its cancel hold is released."""
    if not (on := sorted(site.machines_on().intersection(nodes_of(BUSY_POOLS)))):
        return None
    node = rng.choice(on)
    site.ask("POST", f"/nodes/{node}/shutdown")
    site.pause(rng.uniform(0, 1.2))
    asked = time.time()
    try:
        if site.ask("DELETE", f"/nodes/{node}/shutdown") != 200:
            return None
        accepted = time.time()
        site.pause(rng.uniform(2, 5))
        # A request that no pass has mirrored yet goes with Redis's data.
        lost_at = [since for since, until in site.losses if until > asked]
        judge.cancels.append(AcceptedCancel(node, accepted, min([time.time(), *lost_at])))
        return "cancels"
    finally:
        site.insist("DELETE", f"/nodes/{node}/hold")


def drain_as_administrator(site, rng, judge):
    """Slurm itself clears the drain of a node that it powers down, so only the queue's pools are drained."""
    node = rng.choice(nodes_of(name for name, pool in BUSY_POOLS.items() if pool.demand == "queue"))
    reason = f"bad disk {rng.randrange(1000)}"
    for overwrites in range(_MOST_OVERWRITES + 1):
        site.slurm("scontrol", "update", f"NodeName={node}", "State=DRAIN", f"Reason={reason}")
        stood, found = _watch_drain(site, node, reason, RACE_SECONDS + rng.uniform(2, 6))
        if not found:
            while not _other_than(site, node, reason):
                judge.resumes.append((node, time.time()))
                # One that timed out may have been applied, and a second is then refused.
                site.cluster.slurm.run("scontrol", "update", f"NodeName={node}", "State=RESUME", check=False)
                site.pause(0)
            return "drains"
        if stood > RACE_SECONDS or overwrites == _MOST_OVERWRITES:
            raise Violation(
                "drain undone", f"{node} was drained for {reason!r}; {stood:.1f} s later: {found}"
            )
        judge.overwritten += 1
    return None


def _watch_drain(site, node, reason, seconds):
    """For how long it was seen to stand, and what took its place. A slow answer does not lengthen that time."""
    began, stood = time.monotonic(), 0
    while stood < seconds:
        asked = time.monotonic()
        if found := _other_than(site, node, reason):
            return stood, found
        stood = asked - began
        site.pause(0.5)
    return stood, None


def _other_than(site, node, reason):
    shown = site.slurm("sinfo", "-h", "-N", "-n", node, "-O", "StateComplete:|,Reason:")
    state, _, found = shown.partition("|")
    # Slurm erases the reason of a CLOUD node that registers.
    is_erased = node not in ORDINARY_NODES and found.strip() == "none"
    return None if "drain" in state.lower() and (found.startswith(reason) or is_erased) else shown


def retry_a_failing_job(site, rng, judge):
    """The job that requeues itself. This only shortens the wait after which Slurm would ask for a new machine."""
    if job := site.slurm("squeue", "-h", "-p", "loop-saver", "-t", "PD", "-o", "%i"):
        start = "now+600" if site.machines_on().intersection(nodes_of(["loop-saver"])) else "now"
        site.cluster.slurm.run("scontrol", "update", f"JobId={job}", f"StartTime={start}", check=False)


def raise_the_budget(site, rng, judge):
    """Only once it binds: its machines have stayed off although jobs wait, and too little is left for one."""

    def is_any_on():
        return site.machines_on().intersection(nodes_of(BUDGET_POOLS))

    if site.within(rng.uniform(3, 8), is_any_on, 1) or not waiting_jobs(site, *BUDGET_POOLS):
        return None
    with site.settings.editing:
        if site.settings.value(BUDGET) - judge.spent > ALLOWANCE * 2 / 3:
            return None
        site.settings.change({BUDGET: judge.spent + ALLOWANCE})
    return "times that the budget bound"


ACTS = (cancel_a_shutdown, drain_as_administrator, retry_a_failing_job, raise_the_budget)
