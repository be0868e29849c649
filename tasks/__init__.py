"""The Celery app: the schedule, retries and chains around the steps. Run it with `celery -A tasks worker`."""

from tasks import crashes, loop, machines
from tasks.celery import app

__all__ = ["app", "crashes", "loop", "machines"]
