"""Celery's settings, from the nodeops settings file that NODEOPS_CONFIG names.

Messages are disposable: a pass sends work again when its lease runs out. Several choices here rely on that.
"""

import sys
from datetime import UTC, datetime
from typing import Any

from nodeops.errors import SettingsError
from nodeops.formats.sentinel_url import is_sentinel_url
from nodeops.service.broker import broker_at
from nodeops.settings import Settings
from nodeops.settings.live import settings_for_process
from nodeops.settings.only_launch_checks import serves_only_launch_checks

_TICK_SECONDS = 5
_LOW_PRIORITY = 3  # on Redis, the lowest number goes first
# These can hang on a provider, so they have a worker of their own.
_PROVIDER_TASKS = ("poll_provider", "start", "destroy", "destroy_strays", "check_ready", "providers_tick")
# Changes to thousands of nodes take the scheduler minutes. Polls and passes do not queue behind them.
_SCHEDULER_WRITES = ("chore", "drain", "set_weights", "cancel_jobs")  # "chore" is `write_to_scheduler`

try:
    settings = settings_for_process()
except SettingsError as error:
    print(error, file=sys.stderr)
    sys.exit(2)

broker_url, broker_use_ssl = broker_at(settings.redis_address)
broker_transport_options = {
    "global_keyprefix": f"nodeops:{settings.namespace}:celery:",
    # With it on, a worker exits if Redis restarts while it holds a message, and countdowns can run twice.
    "ack_emulation": False,
    "socket_timeout": 5,
    "socket_connect_timeout": 2,
}
if serves_only_launch_checks():
    # It must not take the orders for other nodes that a stopped service has left in its queues.
    broker_transport_options["global_keyprefix"] = f"nodeops:{settings.namespace}:celery-launch-check:"
if is_sentinel_url(settings.redis_address):
    # A worker that waits for tasks from a frozen primary gives up after one to two of these. The default is 25 s.
    broker_transport_options["health_check_interval"] = 2
broker_connection_max_retries = None
broker_connection_retry_on_startup = True
# Or a worker exits whenever Redis refuses a write, as it does when it is full or has become a replica.
broker_channel_error_retry = True
worker_pool = "tasks.prefork:Pool"
worker_consumer = "tasks.consumer:Consumer"

task_queues: dict[str, dict[str, str]] = {
    name: {"exchange": name, "routing_key": name} for name in (settings.plan_queue, settings.provider_queue)
}
task_default_queue = settings.plan_queue
task_routes: dict[str, dict[str, Any]] = {
    **{f"nodeops.{name}": {"queue": settings.provider_queue} for name in _PROVIDER_TASKS},
    **{f"nodeops.{name}": {"priority": _LOW_PRIORITY} for name in _SCHEDULER_WRITES},
}
task_acks_late = True
task_reject_on_worker_lost = True
task_ignore_result = True
# Every outside call has its own, shorter limit. These end a task that hangs in spite of them.
_longest_calls = [provider.in_flight_seconds for provider in settings.providers.values()]
_longest_checks = [pool.ready_timeout for pool in settings.pools.values()]
task_soft_time_limit = 600 + 2 * max([0, *_longest_calls, *_longest_checks])
task_time_limit = task_soft_time_limit + 30
worker_prefetch_multiplier = 1
worker_cancel_long_running_tasks_on_connection_loss = False


def _every(seconds: float, task: str, *arguments: str) -> dict[str, Any]:
    # Ticks that piled up while the workers were away are dropped.
    return {"task": task, "schedule": seconds, "args": arguments, "options": {"expires": max(2 * seconds, 5)}}


def schedule_for(settings: Settings) -> dict[str, dict[str, Any]]:
    at_once = {"last_run_at": datetime.fromtimestamp(0, UTC)}
    return {
        "tick": _every(_TICK_SECONDS, "nodeops.tick") | at_once,
        "providers tick": _every(_TICK_SECONDS, "nodeops.providers_tick") | at_once,
        "poll the scheduler": _every(settings.poll_interval, "nodeops.poll_scheduler"),
        "book": _every(settings.poll_interval, "nodeops.book"),
        **{
            f"poll {name}": _every(each.poll_interval, "nodeops.poll_provider", name)
            for name, each in settings.providers.items()
        },
    }


beat_scheduler = "tasks.beat:BeatScheduler"
beat_schedule = schedule_for(settings)
