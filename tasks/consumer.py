"""A worker's connection to its queue, which is made only once Redis takes writes.

Left to itself, Celery waits ever longer for a Redis that is away, up to 30 s between tries, and tries again
without a pause if Redis is there but refuses a write.
"""

import logging
import os
import time
from typing import Any

from celery.worker import consumer
from celery.worker.state import maybe_shutdown

import celeryconfig
from nodeops.errors import StoreError
from nodeops.store import Store

_PAUSE_SECONDS = 1
_log = logging.getLogger("nodeops.tasks")


class Consumer(consumer.Consumer):  # type: ignore[misc]
    def start(self) -> None:
        try:
            super().start()
        except Exception:
            # Celery would take no more tasks, and wait for those that it has, perhaps for ever. Its supervisor
            # restarts a worker that exits, and the leases bring the work back.
            _log.critical("this worker has crashed, and exits", exc_info=True)
            os._exit(1)

    def connect(self) -> Any:
        _wait_until_writable(Store(celeryconfig.settings))
        return super().connect()


def _wait_until_writable(store: Store) -> None:
    last_cause = ""
    while True:
        try:
            store.require_writable()
            return
        except StoreError as error:
            if str(error) != last_cause:
                _log.warning("waiting for Redis: %s", error)
            last_cause = str(error)
        maybe_shutdown()
        time.sleep(_PAUSE_SECONDS)
