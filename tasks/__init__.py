"""The Celery app: the schedule, retries and chains around the steps. Run it with `celery -A tasks worker`.

roles           starts a worker or beat, for `nodeops up` and `nodeops run`
growing_pool    gives a worker only as many processes as it needs
celery          the app, the `task` decorators, and each process's `Context`
loop            the tasks that poll, and the pass
machines        the tasks that carry out a pass's orders
beat            sends the scheduled tasks, and those that a trigger asks for
signs_of_life   how the providers worker shows that it is alive
crashes, logs   counting unexpected exceptions; keeping Celery's logs short
garbage         has a child collect its garbage between tasks
consumer        waits for Redis before a worker connects, and exits if the worker crashes
prefork         mends what Celery does when a child dies, or cannot be forked
transport       mends what kombu does after a lost connection
sentinel        follows Redis's primary through a fail-over

`celeryconfig.py` has the queues and the schedule. A task's name and arguments are stored in queued messages, which
outlive an upgrade, so they must keep working.
"""

from tasks import crashes, garbage, loop, machines
from tasks.celery import app

__all__ = ["app", "crashes", "garbage", "loop", "machines"]
