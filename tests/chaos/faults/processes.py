"""nodeops's own processes are killed or frozen."""

import os
import signal
from contextlib import suppress

from tests.chaos.pools import LEASE
from tests.chaos.service import WORKERS

_CALLS = ("planner scontrol update *", "providers *", "providers st[ao]*")


def _kill(site, rng, *roles):
    process = rng.choice(site.service.having(*roles))
    if not all(each.is_ready() for each in site.service.having(*roles)):
        return False
    with process.target() as free:
        if free:
            process.kill()
            site.pause(rng.uniform(0, 1))
            process.start()
        return free


def kill_worker(site, rng):
    return _kill(site, rng, *WORKERS)


def kill_beat(site, rng):
    return _kill(site, rng, "beat")


def kill_web(site, rng):
    return _kill(site, rng, "web")


def _kill_child(worker, child):
    with worker.target() as free, suppress(ProcessLookupError):
        if free:
            os.kill(child, signal.SIGKILL)
            return True
    return False


def kill_child(site, rng):
    worker = rng.choice(site.service.having(*WORKERS))
    children = worker.children() if worker.is_ready() else []
    return bool(children) and _kill_child(worker, rng.choice(children))


def kill_child_in_mid_call(site, rng):
    """Its command has taken effect, or is about to, and nothing has recorded that."""
    with site.traps.set(rng.choice(("before", "after")), rng.choice(_CALLS)) as trap:
        caught = site.within(4, trap.sprung, 0.05) and site.service.running(trap)
        return bool(caught) and _kill_child(*caught)


def freeze_worker(site, rng):
    """With a command's answer in hand, at times until its lease has run out."""
    with site.traps.set("after", rng.choice(_CALLS)) as trap:
        if not (caught := site.within(4, trap.sprung, 0.05) and site.service.running(trap)):
            return False
        worker, _ = caught
        with worker.target() as free:
            if free:
                with worker.frozen():
                    trap.release()
                    site.pause(rng.choice((1, 2, LEASE + 2)))
            return free
