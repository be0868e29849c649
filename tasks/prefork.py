"""Celery's prefork pool, mended for two faults that strike when a child dies and the worker then reconnects to Redis.

This uses the inside of Celery's pool. tests/tasks/test_faults.py fails if an upgrade changes that.
"""

from typing import Any

from celery.concurrency import prefork
from celery.concurrency.asynpool import AsynPool

EXIT_SECONDS = 1


class Children(AsynPool):  # type: ignore[misc]
    def _event_process_exit(self, hub: Any, child: Any) -> None:
        # Its pipe closes a moment before it can be reaped. Celery would keep it listed, and the worker would exit.
        child.join(EXIT_SECONDS)
        super()._event_process_exit(hub, child)

    def destroy_queues(self, queues: Any, child: Any) -> Any:
        # Celery would read from that descriptor again, whatever had its number by then, and might wait for ever.
        self._fileno_to_outq.pop(child.outqR_fd, None)
        return super().destroy_queues(queues, child)


class Pool(prefork.TaskPool):  # type: ignore[misc]
    Pool = Children
