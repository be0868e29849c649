"""Has a worker's child collect its garbage now and then, between two tasks.

`host.garbage_collector` lets 50,000 objects pile up first. On a small site that takes many minutes, in which the
child grows by megabytes, and keeps open any socket that a failed call has left in a reference cycle.
"""

import gc
import time

from celery import signals

_SECONDS_BETWEEN_COLLECTIONS = 30
_next_at = 0.0


def collect_if_due(**_: object) -> None:
    global _next_at
    if time.monotonic() >= _next_at:
        gc.collect()
        _next_at = time.monotonic() + _SECONDS_BETWEEN_COLLECTIONS


signals.task_postrun.connect(collect_if_due)
