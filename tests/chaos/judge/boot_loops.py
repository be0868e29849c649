"""A job that makes no use of its machines gets `max_unused_tries` of them, and then none for a day."""

from tests.chaos.judge.records import Violation
from tests.chaos.pools import LOOP_POOLS, MAX_UNUSED_TRIES


def check_boot_loops(machines, losses):
    """Returns the boots for such jobs. A try is counted at its shutdown, so one under way goes with Redis's data."""
    boots = [machine for machine in machines if machine.pool in LOOP_POOLS]
    for pool in LOOP_POOLS:
        counted = [
            machine
            for machine in boots
            if machine.pool == pool
            and not any(machine.started < until and since < machine.stopped for since, until in losses)
        ]
        if len(counted) > MAX_UNUSED_TRIES:
            raise Violation("boot loop", f"the one job of {pool} has had {len(counted)} machines: {counted}")
    return len(boots)
