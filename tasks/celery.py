"""The app, and what its tasks share."""

import gc
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from celery import Celery, Task, signals
from celery.exceptions import OperationalError
from kombu.transport import TRANSPORT_ALIASES

import celeryconfig
from nodeops.errors import SchedulerError, StoreError
from nodeops.model import SCHEDULER, provider_poll
from nodeops.providers import import_adapters
from nodeops.schedulers import open_scheduler
from nodeops.service.broker import CELERY_OVERRIDES
from nodeops.settings import Settings
from nodeops.steps.context import Context, LiveContext
from nodeops.steps.provider_calls import TryAgain
from nodeops.store import Store
from tasks.logs import take_over_logs

# `up` and `run` have done this already, but a plain `celery` has not.
for _name in CELERY_OVERRIDES:
    os.environ.pop(_name, None)

TRANSPORT_ALIASES["redis"] = TRANSPORT_ALIASES["rediss"] = "tasks.transport:Transport"
TRANSPORT_ALIASES["sentinel"] = "tasks.sentinel:Transport"

app = Celery("nodeops")
# The module and not its name, lest a stray celeryconfig.py be found first.
app.config_from_object(celeryconfig)

_log = logging.getLogger("nodeops.tasks")
# Each is worth a line in the log, not a traceback. The last is a message that could not be sent.
_OUTAGES = (SchedulerError, StoreError, OperationalError)


@cache
def _live() -> LiveContext:
    """Made on first use, and so after the worker has forked."""
    return LiveContext(celeryconfig.settings)


def context() -> Context:
    """With the settings as they are now. A task whose steps depend on each other must ask only once."""
    return _live().current()


def task(**options: Any) -> Callable[[Callable[..., Any]], Task]:
    """A task that is tried once. What it leaves undone, the next poll or pass does."""

    def define(function: Callable[..., Any]) -> Task:
        defaults = {"name": f"nodeops.{function.__name__}", "throws": (*_OUTAGES, TryAgain)}
        return app.task(**(defaults | options))(function)

    return define


def retrying_task(**options: Any) -> Callable[[Callable[..., Any]], Task]:
    """A task that holds leases. It renews them on each try, so the pauses must be well within one."""
    longest_pause = min(celeryconfig.settings.lease / 3, celeryconfig.settings.poll_interval)
    retries = {
        # Not StoreError: the retry would have to go through the same Redis. The lease brings that work back.
        "autoretry_for": (SchedulerError, TryAgain),
        "retry_backoff": 1,
        "retry_backoff_max": max(1, int(longest_pause)),
        "retry_jitter": True,
        "max_retries": 10,
    }
    return task(**(retries | options))


def _set_up_logs(loglevel: int, logfile: str | None, **_: object) -> None:
    take_over_logs(app, celeryconfig.settings.log_format, loglevel, logfile)


def _log_outage(
    sender: Task, exception: BaseException | None = None, reason: Any = None, **_: object
) -> None:
    """For a task that failed, which gives `exception`, or is retried, which gives `reason`."""
    error = exception or getattr(reason, "exc", None)
    if isinstance(error, _OUTAGES):
        _log.warning("%s: %r", sender.name, str(error))


def poll_at_once(store: Store, settings: Settings) -> None:
    """Beat waits a whole interval before its first poll."""
    with suppress(StoreError):
        store.triggers.request(SCHEDULER, *map(provider_poll, settings.providers))


def _on_ready(**_: object) -> None:
    poll_at_once(Store(celeryconfig.settings), celeryconfig.settings)


def _before_forking(**_: object) -> None:
    """These libraries are large. Imported once here, they are shared by the worker's processes."""
    if celeryconfig.settings.plan_queue in app.amqp.queues.consume_from:
        from nodeops.ledger.database import import_driver

        import_driver(celeryconfig.settings)
        import_module("nodeops.steps.booking.book")
        open_scheduler(celeryconfig.settings)  # for its imports
    if celeryconfig.settings.provider_queue in app.amqp.queues.consume_from:
        import_adapters(celeryconfig.settings)
    gc.freeze()  # or each process's garbage collector would write to them, and so get a copy


signals.celeryd_after_setup.connect(_before_forking)
signals.worker_ready.connect(_on_ready)
signals.setup_logging.connect(_set_up_logs)
signals.task_failure.connect(_log_outage)
signals.task_retry.connect(_log_outage)
