"""Every worker still runs tasks. With two hosts, nothing else would show one that is alive but stuck."""

from tests.chaos.judge.records import Violation
from tests.chaos.service import WORKERS

_WAIT_SECONDS = 180


def check_workers(site):
    """Once the faults are over. It watches who makes the polls, which go to each worker in turn."""
    unseen = set(site.service.having(*WORKERS))

    def all_have_polled():
        with site.traps.set("after", f"{next(iter(unseen)).role} *") as trap:
            if caught := site.within(10, trap.sprung) and site.service.running(trap):
                unseen.discard(caught[0])
        return not unseen

    if not site.within(_WAIT_SECONDS, all_have_polled):
        names = ", ".join(sorted(worker.name for worker in unseen))
        raise Violation("worker stuck", f"{names} made no call in {_WAIT_SECONDS} s")
