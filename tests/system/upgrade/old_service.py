"""The last release's processes and Celery queues. Its names are fixed, so none is taken from today's code."""

import base64
import json
import shutil
import signal
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil
import redis

from nodeops.sandbox import PrivateRedis
from tests.processes import alive


@dataclass
class Message:
    id: str
    task: str
    retries: int
    keywords: dict
    then: list  # the tasks that follow it in its chain


class OldService:
    """Ends a running `nodeops up` one process at a time, so that a test can fill the queues meanwhile."""

    def __init__(self, cluster, killed):
        self._cluster, self._killed = cluster, killed
        self._up = psutil.Process(cluster.process.pid)

    @contextmanager
    def ending(self):
        """Within the block, no process is restarted. After it, all have ended."""
        self._up.suspend()
        try:
            yield
            self._end(self._up)
        finally:
            with suppress(psutil.NoSuchProcess):
                self._up.resume()

    def end_worker(self, queue):
        living = [each for each in self._up.children() if alive(each.pid)]
        (worker,) = [each for each in living if f"nodeops.lab.{queue}" in each.cmdline()]
        self._end(worker)

    def _end(self, parent):
        family = [parent, *parent.children(recursive=True)]
        for process in family if self._killed else [parent]:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL if self._killed else signal.SIGTERM)
        with suppress(psutil.NoSuchProcess):
            parent.resume()
        self._cluster.wait(lambda: not any(alive(process.pid) for process in family))


def queued(redis_url):
    with redis.Redis.from_url(redis_url) as client:
        queues = client.scan_iter("nodeops:lab:celery:*", _type="list")
        return [_message(text) for queue in queues for text in client.lrange(queue, 0, -1)]


def queued_while_stopped(settings):
    """A private Redis has stopped with the service, so a copy of its files is read."""
    if settings.redis_url:
        return queued(settings.redis_address)
    copy = PrivateRedis()
    shutil.copytree(settings.state_dir / "redis", copy.dir / "data", ignore=shutil.ignore_patterns("*.sock"))
    with copy:
        return queued(copy.url)


def _message(text):
    message = json.loads(text)
    _, keywords, links = json.loads(base64.b64decode(message["body"]))
    then = [link["task"].removeprefix("nodeops.") for link in reversed(links["chain"] or [])]
    headers = message["headers"]
    return Message(
        headers["id"], headers["task"].removeprefix("nodeops."), headers["retries"], keywords, then
    )
