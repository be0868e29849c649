"""Celery's prefork pool, mended for faults that strike when a child dies and the worker then reconnects to Redis.

This uses the inside of Celery's pool. tests/tasks/test_faults.py fails if an upgrade changes that.
"""

from multiprocessing.connection import wait
from typing import Any

from celery.concurrency import prefork
from celery.concurrency.asynpool import AsynPool

EXIT_SECONDS = 1


class Children(AsynPool):  # type: ignore[misc]
    def _event_process_exit(self, hub: Any, child: Any) -> None:
        """Celery stops watching the child. If that is then still listed, the worker exits as it reconnects."""
        if child.is_alive() and not wait([child.sentinel], timeout=0):
            return  # two children died together, and this new one already has the second one's descriptor
        child.join(EXIT_SECONDS)  # its pipe closes a moment before it can be reaped
        super()._event_process_exit(hub, child)

    def destroy_queues(self, queues: Any, child: Any) -> Any:
        # Celery would read from that descriptor again, whatever had its number by then, and might wait for ever.
        self._fileno_to_outq.pop(child.outqR_fd, None)
        return super().destroy_queues(queues, child)


class Pool(prefork.TaskPool):  # type: ignore[misc]
    Pool = Children
