"""Celery's prefork pool, mended for faults that strike when a child starts or dies, or the worker reconnects to Redis.

This uses the inside of Celery's pool. tests/tasks/test_faults.py fails if an upgrade changes that.
"""

import logging
import os
from inspect import GEN_SUSPENDED, getgeneratorstate
from multiprocessing.connection import wait
from traceback import walk_tb
from typing import Any

from billiard import current_process
from celery import signals
from celery.concurrency import prefork
from celery.concurrency.asynpool import AsynPool, ResultHandler

EXIT_SECONDS = 1
_log = logging.getLogger("nodeops.tasks")


class _Results(ResultHandler):  # type: ignore[misc]
    def _recv_message(self, add_reader: Any, fd: int, callback: Any) -> Any:
        # Redis goes away, and a task fails with a long traceback, of which the worker reads half. As it reconnects,
        # Celery forgets that. It would take the other half for a new message, and crash.
        child = self.fileno_to_outq[fd]
        reading = getattr(child, "last_read", None)
        if reading is None or getgeneratorstate(reading) != GEN_SUSPENDED:
            reading = child.last_read = super()._recv_message(add_reader, fd, callback)
        return reading


class Children(AsynPool):  # type: ignore[misc]
    ResultHandler = _Results

    def _create_worker_process(self, index: int) -> Any:
        try:
            return super()._create_worker_process(index)
        except OSError as error:
            # Celery would take it for a lost connection, and then crash on the child that has no process.
            _log.warning("cannot start another child of this worker, and will try again: %s", error)
            if self._pool and self._pool[-1].pid is None:
                self._process_cleanup_queues(self._pool.pop())
            _close_pipe_of_failed_fork(error)
            return None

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


def _close_pipe_of_failed_fork(error: OSError) -> None:
    """billiard leaves it open. After some hundred tries, the worker could open no file, and never fork again."""
    for frame, _ in walk_tb(error.__traceback__):
        if frame.f_code.co_name == "_launch" and "child_w" in frame.f_locals:
            os.close(frame.f_locals["parent_r"])
            os.close(frame.f_locals["child_w"])


class Pool(prefork.TaskPool):  # type: ignore[misc]
    Pool = Children


def _exit_if_orphaned(**_: object) -> None:
    """A child ends with its worker, but only from now on. The worker may have been killed since the fork."""
    if os.getppid() != current_process()._parent_pid:
        os._exit(1)


signals.worker_process_init.connect(_exit_if_orphaned)
