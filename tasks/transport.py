"""kombu's transport for Redis, mended for what it does on a channel that has lost its connection."""

from contextlib import suppress
from typing import Any

from kombu.transport import redis as kombu_redis


class Channel(kombu_redis.Channel):
    def _get_pool(self, asynchronous: bool = False) -> Any:
        if self.closed:
            # kombu reconnected while it declared the queue, but sends on the channel that it had before.
            # This error makes it try again; its own would be an AttributeError.
            raise ConnectionError("the channel was closed")
        return super()._get_pool(asynchronous)  # type: ignore[no-untyped-call]

    def basic_reject(self, delivery_tag: str, requeue: bool = False) -> None:
        # The connection is lost while a child runs a task, and then the child is killed. The channel no longer has
        # the message: it put that back as it closed, or Redis was away and the lease brings the work back.
        with suppress(KeyError):
            super().basic_reject(delivery_tag, requeue)  # type: ignore[no-untyped-call]

    def _receive(self) -> Any:
        # Redis freezes, and kombu replaces its silent connections. It may then call this when another socket is
        # readable, and the subscription's is not. It would wait on that for ever, and the worker would run no tasks.
        if not self.subclient.connection.can_read(timeout=1):
            raise ConnectionError("the subscription to Celery's commands is out of step")
        return super()._receive()  # type: ignore[no-untyped-call]


class Transport(kombu_redis.Transport):
    Channel = Channel
