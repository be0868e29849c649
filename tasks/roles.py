"""The two workers and beat, as `nodeops up` and `nodeops run` start them."""

import socket
import sys
import warnings

import celeryconfig
from tasks.celery import app
from tasks.growing_pool import GrowingPool

# From this size on, a worker keeps all its children. Their memory is little beside the work to fill their caches.
_LARGE_SITE_NODES = 100


def run(role: str) -> None:
    settings = celeryconfig.settings
    if role == "planner":
        # With two, a poll behind a change in the scheduler still finds a child that has polled before.
        _run_worker(role, settings.plan_queue, fewest=2, most=3)
    elif role == "providers":
        _run_worker(role, settings.provider_queue, fewest=1, most=settings.provider_processes)
    else:
        app.Beat(loglevel="WARNING", quiet=True).run()


def _run_worker(role: str, queue: str, fewest: int, most: int) -> None:
    settings = celeryconfig.settings
    app.conf.fewest_children = fewest if len(settings.pool_of) < _LARGE_SITE_NODES else most
    # Only the scheduler's administrator may drain a node, so the workers often run as root.
    warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
    worker = app.Worker(
        hostname=f"{role}.{settings.cluster}@{socket.gethostname()}",
        queues=[queue],
        pool_cls=GrowingPool,
        concurrency=most,
        loglevel="INFO",
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    sys.exit(worker.exitcode)
