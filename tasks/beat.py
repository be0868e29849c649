"""Beat: sends the scheduled tasks, and those that triggers ask for.

It looks for triggers itself, four times a second. A task for each look would cost an idle cluster 5% of a core.
A hook that writes to the trigger pipe wakes it at once. It also runs the notifier, as the web process does.
"""

import time
from contextlib import suppress
from typing import Any

from celery import beat
from celery.exceptions import OperationalError

import celeryconfig
from nodeops.errors import StoreError
from nodeops.notify.notifier import start_notifier
from nodeops.steps.context import Context
from nodeops.store.signs_of_life import SECONDS_BETWEEN_SIGNS, Sign
from tasks.celery import context, poll_at_once
from tasks.loop import send_triggered_tasks

_LOOK_SECONDS = 0.25


class BeatScheduler(beat.Scheduler):  # type: ignore[misc]
    """Unlike Celery's default, it keeps no file that could go stale. It follows changes to the settings."""

    _settings = celeryconfig.settings
    _settings_error = ""
    _next_entry_at = 0.0
    _next_sign_at = 0.0
    _was_woken = False

    def setup_schedule(self) -> None:
        """Celery calls it once, when beat starts."""
        super().setup_schedule()
        start_notifier(lambda: self._settings)

    def tick(self, *args: Any, **kwargs: Any) -> float:
        """Returns for how long beat may sleep."""
        current = context()
        if current.settings is not self._settings or current.settings_error != self._settings_error:
            self._reschedule(current)
        # The scheduled tasks report a lost Redis, and a lost trigger costs one poll interval.
        with suppress(StoreError, OperationalError):
            send_triggered_tasks(current, current.store.triggers.take())
            self._show_life(current)
        if time.monotonic() >= self._next_entry_at:
            pause = float(super().tick(*args, **kwargs))
            self._next_entry_at = time.monotonic() + pause
        seconds = min(self._next_entry_at - time.monotonic(), _LOOK_SECONDS)
        # Any user may keep writing to the pipe, so it never cuts two sleeps in a row short.
        if self._was_woken or seconds <= 0:
            self._was_woken = False
            return seconds
        self._was_woken = current.store.trigger_pipe.wait(seconds)
        return 0

    def _reschedule(self, current: Context) -> None:
        self._settings, self._settings_error = current.settings, current.settings_error
        self.merge_inplace(celeryconfig.schedule_for(current.settings))
        self.populate_heap()
        self._next_entry_at = 0
        poll_at_once(current.store, current.settings)

    def _show_life(self, current: Context) -> None:
        if time.monotonic() >= self._next_sign_at:
            current.store.signs_of_life.note(Sign.BEAT)
            self._next_sign_at = time.monotonic() + SECONDS_BETWEEN_SIGNS
