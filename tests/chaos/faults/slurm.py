"""slurmctld freezes or restarts, or its reply is lost."""

import os
import signal
import time
from contextlib import contextmanager

from tests.chaos.pools import POOLS, TIMEOUT
from tests.chaos.workload import has_begun

_WAIT_SECONDS = 8  # for a call to come along


def freeze_slurmctld(site, rng):
    """Just before a call of nodeops's. One that times out is carried out after the thaw."""
    call = rng.choice(("planner scontrol update *", "planner s*", "providers s[cq]*"))
    with site.traps.set("before", call) as trap:
        if not site.within(_WAIT_SECONDS, trap.sprung, 0.05):
            return False
        controller = site.cluster.slurm.pid()
        os.kill(controller, signal.SIGSTOP)
        try:
            trap.release()
            site.pause(rng.choice((1, 1, 2, 3, TIMEOUT + 1)))
        finally:
            os.kill(controller, signal.SIGCONT)
    return True


def slurm_loses_reply(site, rng):
    """A change is made, and scontrol reports a failure."""
    with site.traps.set("lose", "planner scontrol [cdru]*") as trap:
        return bool(site.within(_WAIT_SECONDS, trap.sprung))


@contextmanager
def _partitions_down(site):
    def set_all(state):
        for name in POOLS:
            site.slurm("scontrol", "update", f"PartitionName={name}", f"State={state}")

    set_all("DOWN")
    try:
        yield
    finally:
        set_all("UP")


def restart_slurmctld(site, rng):
    """Slurm itself loses a job that it is launching as it stops, so launches are held off for that moment."""

    def all_launched():
        """Under power saving, a job whose nodes have no machine yet is not about to be launched."""
        rows = map(str.split, site.slurm("squeue", "-h", "-t", "R,CF", "-o", "%i %N").splitlines())
        on = site.machines_on()
        return all(has_begun(site, job) for job, nodes in rows if on.issuperset(nodes.split(",")))

    with _partitions_down(site):
        if not site.within(5, all_launched, 0.3):
            return False
        site.cluster.slurm.stop_controller()
        time.sleep(rng.uniform(0, 2))
        site.cluster.slurm.start_controller()
        return True
