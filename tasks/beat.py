"""Beat, which also answers the bell. A task for each look at it would cost an idle cluster a twentieth of a core."""

from contextlib import suppress
from typing import Any

from celery import beat
from celery.exceptions import OperationalError

from nodeops.errors import StoreError
from tasks.celery import context
from tasks.loop import answer

_LOOK_SECONDS = 0.25


class Scheduler(beat.Scheduler):  # type: ignore[misc]
    """It has no file or lock to go stale."""

    def tick(self, *args: Any, **kwargs: Any) -> float:
        # The scheduled tasks report a lost Redis, and a lost ring costs one poll interval.
        with suppress(StoreError, OperationalError):
            answer(context().store.bell.take())
        return min(float(super().tick(*args, **kwargs)), _LOOK_SECONDS)
