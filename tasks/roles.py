"""The two workers and beat, as `nodeops up` and `nodeops run` start them."""

import socket
import sys
import warnings

import celeryconfig
from tasks.celery import app
from tasks.pool import GrowingPool

_PLANNER_PROCESSES = 3


def run(role: str) -> None:
    settings = celeryconfig.settings
    if role == "planner":
        _run_worker(role, settings.plan_queue, _PLANNER_PROCESSES)
    elif role == "providers":
        _run_worker(role, settings.provider_queue, settings.provider_processes)
    else:
        app.Beat(loglevel="WARNING", quiet=True).run()


def _run_worker(role: str, queue: str, most_processes: int) -> None:
    # Only the scheduler's administrator may drain a node, so the workers often run as root.
    warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
    worker = app.Worker(
        hostname=f"{role}.{celeryconfig.settings.cluster}@{socket.gethostname()}",
        queues=[queue],
        pool_cls=GrowingPool,
        concurrency=most_processes,
        loglevel="INFO",
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    sys.exit(worker.exitcode)
