"""Which of the service's processes have stopped, by the signs of life that they leave in Redis."""

from nodeops.formats.durations import duration
from nodeops.store import Store
from nodeops.store.signs_of_life import Sign

_OVERDUE_SECONDS = 20
_SERVICE_OVERDUE_SECONDS = 15


class Liveness:
    """One reading. Each method gives a sentence for the operator, or None if it has nothing to report."""

    def __init__(self, store: Store) -> None:
        self._ticked_at = store.triggers.last_tick_at()
        self._signs = store.signs_of_life.latest()
        self._now = store.now()

    def service_stopped(self) -> str | None:
        seen_at = max(self._ticked_at, *self._signs.values())
        if self._now - seen_at < _SERVICE_OVERDUE_SECONDS:
            return None
        since = f" (last seen {self._age(seen_at)} ago)" if seen_at else ""
        return f"the service is not running{since}; start it with `nodeops up`"

    def planner_stopped(self) -> str | None:
        if self._is_overdue(self._ticked_at):
            return f"beat or the planner worker has not run for {self._age(self._ticked_at)}"
        return None

    def providers_stopped(self) -> str | None:
        main_at, task_at = self._signs[Sign.PROVIDERS_MAIN], self._signs[Sign.PROVIDERS_TASK]
        if self._is_overdue(main_at):
            return f"the providers worker has not run for {self._age(main_at)}"
        # If beat stopped at about the same time, the worker has simply been sent nothing.
        beat_went_on = self._signs[Sign.BEAT] > task_at + _OVERDUE_SECONDS / 2
        if self._is_overdue(task_at) and beat_went_on:
            return f"the providers worker has not run a task for {self._age(task_at)}"
        return None

    def any_stopped(self) -> str | None:
        return self.service_stopped() or self.planner_stopped() or self.providers_stopped()

    def providers_never_ran(self) -> str | None:
        if self._signs[Sign.BEAT] and not self._signs[Sign.PROVIDERS_MAIN]:
            return "the providers worker has not run yet"
        return None

    def providers_busy(self) -> str | None:
        """That is no problem in itself, but it is why a poll is late."""
        free_at = self._signs[Sign.PROVIDERS_TICK]
        if self._is_overdue(free_at) and not self._is_overdue(self._signs[Sign.PROVIDERS_TASK]):
            return f"every process of the providers worker has been busy for {self._age(free_at)}"
        return None

    def _is_overdue(self, seen_at: float) -> bool:
        return bool(seen_at) and self._now - seen_at > _OVERDUE_SECONDS

    def _age(self, seen_at: float) -> str:
        return duration(self._now - seen_at)


def why_only_launch_checks(store: Store) -> str | None:
    summary = store.passes.summary()
    if summary is None or not summary.only_launch_checks or Liveness(store).service_stopped():
        return None
    return (
        "only the service of a launch check is running, and it touches no node but the check's; "
        "`nodeops up` says how to replace it"
    )
