"""Switches servers one by one, a few at a time."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from nodeops.expiry import Expiry
from nodeops.model import Failure
from nodeops.providers.protocol import Report, Window

_RETRY_SECONDS = 0.05


def switch_each(
    nodes: Sequence[str],
    switch: Callable[[str], Failure | None],
    window: Window,
    timeout: float,
    expiry: Expiry,
) -> Report:
    """Call `switch` for each node as the window admits it. It returns once none of its own is running."""
    report, waiting = Report(), deque(nodes)
    running: set[Future[None]] = set()

    def switch_one(node: str, place: str) -> None:
        try:
            if expiry.passed:
                report.unsent.add(node)
            elif failure := switch(node):
                report.failed[node] = failure
            else:
                report.done[node] = None
        finally:
            window.leave(place)

    with ThreadPoolExecutor(max_workers=len(nodes) or 1) as threads:
        while True:
            while waiting and not expiry.passed and (place := window.enter(timeout + 1)):
                running.add(threads.submit(switch_one, waiting.popleft(), place))
            if not running:
                break
            finished, running = wait(running, _RETRY_SECONDS if waiting else None, FIRST_COMPLETED)
            for each in finished:
                each.result()
    report.unsent.update(waiting)
    return report
