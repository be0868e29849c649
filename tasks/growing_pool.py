"""Celery's prefork pool, but with only the children that its tasks need, from `fewest_children` to `concurrency`.

Celery's `--autoscale` does not do this. It forks for each of the ticks that beat sends together, shrinks only when
no task at all has come for a while, and does not grow for a task whose countdown has ended.

This uses the inside of Celery's pool. tests/tasks/test_growing_pool.py fails if an upgrade changes that.
"""

import os
import signal
from typing import Any

from billiard.pool import RUN

from tasks import prefork

# A tick takes a few milliseconds, so it is cheaper to wait behind one than to fork.
_LONGEST_WAIT_SECONDS = 0.05
_SECONDS_BETWEEN_SHRINKS = 10


class _Children(prefork.Children):
    """The worker hands it at most `concurrency` tasks at a time. `_cache` has those, by rising number."""

    _processes: int  # how many children it should have; `_pool` lists them, the oldest first

    def __init__(self, processes: int, fewest: int, **options: Any) -> None:
        super().__init__(fewest, **options)
        self._fewest, self._limit = fewest, processes
        self._most_needed = fewest  # since the last shrink

    def register_with_event_loop(self, hub: Any) -> None:
        """Celery calls it after each connection to Redis, and cancels the timer when that is lost."""
        super().register_with_event_loop(hub)
        self._event_loop = hub
        hub.call_repeatedly(_SECONDS_BETWEEN_SHRINKS, self._shrink)
        send_tasks = hub.consolidate_callback  # to the first of these pipes whose children are idle
        hub.consolidate_callback = lambda pipes: send_tasks(self._oldest_first(pipes))

    def _oldest_first(self, pipes: list[int]) -> list[int]:
        """The oldest child has its connections, its credentials, and what it has learnt of the scheduler's jobs."""
        place = {child.inqW_fd: number for number, child in enumerate(self._pool)}
        return sorted(pipes, key=lambda pipe: place.get(pipe, 0))

    def apply_async(self, *args: Any, **options: Any) -> Any:
        task = super().apply_async(*args, **options)
        if task:  # None while the worker stops
            self._event_loop.call_later(_LONGEST_WAIT_SECONDS, self._grow_for, task._job)
        return task

    def _grow_for(self, task_number: int) -> None:
        """Have a child for this task and for each earlier one, as far as they are still there."""
        needed = min(sum(number <= task_number for number in self._cache), self._limit)
        self._most_needed = max(self._most_needed, needed)
        if needed > self._processes:
            self._processes = needed
            self.on_grow(needed)
            self.maintain_pool()

    def _shrink(self) -> None:
        if self._state != RUN:
            return  # A stopping worker runs its timers in a thread, while its main thread reaps the children.
        needed, self._most_needed = max(self._most_needed, len(self._cache)), self._fewest
        for child in reversed(self._pool[needed:]):
            if child.inqW_fd not in self._busy_workers:
                self._end(child)
        self.maintain_pool()

    def _end(self, child: Any) -> None:
        """At once, unlike Celery's `shrink`, after which a task can still be sent to the child that is exiting."""
        self._processes -= 1
        child._controlled_termination = True  # so it is not logged as an error
        if child.is_alive():
            os.kill(child.pid, signal.SIGKILL)
        child.join(prefork.EXIT_SECONDS)


class GrowingPool(prefork.Pool):
    Pool = _Children

    def on_start(self) -> None:
        self.options["fewest"] = self.app.conf.fewest_children
        super().on_start()

    @property
    def num_processes(self) -> int:
        """After a reconnection, the worker takes only this many messages at a time."""
        return int(self.limit)
