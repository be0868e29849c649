"""Faults aimed at the dangerous instants of a shutdown. Each says whether its whole story came about."""

import time
import uuid
from contextlib import ExitStack, contextmanager, suppress

from nodeops.errors import StoreError
from nodeops.model import Work
from tests.chaos.pools import CANCEL_NODES, FREEZE_NODES, LEASE, PARK_NODES, RACE_NODES
from tests.chaos.workload import has_begun, submit

_WAIT_SECONDS = 90  # other faults go on meanwhile


class Missed(Exception):
    """Another fault got in the way."""


def _need(value):
    if not value:
        raise Missed
    return value


def episode(story):
    def fault(site, rng):
        with suppress(Missed):
            story(site, rng)
            return True
        return False

    fault.__name__ = story.__name__
    return fault


@contextmanager
def _job(site, node):
    """Submit a job that runs until the block ends. Yields a function that waits for it to begin."""
    flag = site.cluster.dir / uuid.uuid4().hex
    flag.touch()
    try:
        job = submit(site, node, f"while [ -e {flag} ]; do sleep 0.3; done")
        yield lambda seconds=_WAIT_SECONDS: _need(site.within(seconds, lambda: has_begun(site, job), 0.05))
    finally:
        flag.unlink()


@contextmanager
def _caught(site, node, when, pattern):
    """Boot the node for a job, end the job, and catch this call of the shutdown that follows."""
    with ExitStack() as stack:
        with _job(site, node) as begun:
            begun()
            trap = stack.enter_context(site.traps.set(when, pattern))
        site.insist("DELETE", f"/nodes/{node}/hold")  # which a mirror may have brought back
        site.within(_WAIT_SECONDS, lambda: trap.sprung() or not site.is_on(node), 0.05)
        _need(trap.sprung())
        yield trap


@contextmanager
def _next_call(site, trap, pattern):
    """Let a caught call go, and catch the same child's next such call, with its answer."""
    caller = _need(site.service.running(trap))
    with site.traps.set("after", pattern) as following:
        trap.release()
        _need(site.within(LEASE, following.sprung, 0.02))
        _need(site.service.running(following) == caller)
        yield following


@contextmanager
def _recheck_in_hand(site, node):
    """The read just before the stop has found the node drained and empty."""
    with (
        _caught(site, node, "after", f"providers scontrol *show node*{node}") as first,
        _next_call(site, first, "providers squeue *") as last,
    ):
        yield last


@contextmanager
def _reused(site, node):
    """Wait until the node's machine has gone, and its next one runs a job."""
    _need(site.within(_WAIT_SECONDS, lambda: not site.is_on(node)))
    with _job(site, node) as begun:
        begun()
        yield


def _freeze_until_reused(site, node, trap):
    worker, _ = _need(site.service.running(trap))
    with ExitStack() as later:
        _need(site.within(3, lambda: later.enter_context(worker.target())))
        with worker.frozen():
            thaw_at = time.monotonic() + LEASE + 1
            later.enter_context(_reused(site, node))
            site.pause(max(thaw_at - time.monotonic(), 0))
            trap.release()
        site.pause(2)


@episode
def freeze_in_mid_stop(site, rng):
    """With the recheck in hand, or with a power command that hangs and that the worker is not there to end."""
    node = rng.choice(list(FREEZE_NODES.values()))
    command_hangs = node == FREEZE_NODES["switch"] and rng.random() < 0.7
    stop = f"providers stop {node}"
    with _caught(site, node, "before", stop) if command_hangs else _recheck_in_hand(site, node) as trap:
        _freeze_until_reused(site, node, trap)


@episode
def freeze_in_mid_park(site, rng):
    """It has read the node for the last time before marking it down."""
    node = PARK_NODES["cloud"]
    read = f"planner scontrol *show node*{node}"
    with _job(site, node) as begun:
        begun()
    _need(site.within(_WAIT_SECONDS, lambda: not site.is_on(node)))
    with site.traps.set("after", read) as first:
        _need(site.within(30, first.sprung, 0.05))
        with _next_call(site, first, read) as last:
            _freeze_until_reused(site, node, last)


@episode
def job_lands_before_drain(site, rng):
    """While the polls are slow, so that only the chain's own read can see it."""
    node = rng.choice(list(RACE_NODES.values()))
    with (
        _caught(site, node, "before", f"planner scontrol update NodeName={node} State=DRAIN *") as drain,
        site.cluster.gates.holding("scontrol", "*show node") as polls,
        _job(site, node) as begun,
    ):
        begun(3)
        drain.release()
        site.pause(1.5)
        polls.open()
        site.pause(1)


def _is_ordered_down(site, node):
    with suppress(StoreError):
        return (record := site.cluster.record(node)) and record.work is Work.SHUT_DOWN
    return False


@episode
def recheck_overtaken(site, rng):
    """Within one slow read the shutdown is cancelled, and if time allows a job lands and one is asked for again."""
    node = rng.choice(list(CANCEL_NODES.values()))
    with _recheck_in_hand(site, node) as recheck:
        try:
            _need(site.ask("DELETE", f"/nodes/{node}/shutdown") == 200)
            with _job(site, node) as begun, suppress(Missed):
                # Quicker than waiting for nodeops to lift its drain.
                site.cluster.slurm.run("scontrol", "update", f"NodeName={node}", "State=IDLE", check=False)
                begun(LEASE - 1)
                site.ask("POST", f"/nodes/{node}/shutdown")
                site.within(2, lambda: _is_ordered_down(site, node), 0.05)
                recheck.release()
                site.pause(1.5)
        finally:
            site.insist("DELETE", f"/nodes/{node}/hold")
