"""A real providers worker, with one more task that a test controls through files."""

import os
import subprocess
import sys
from contextlib import suppress

import psutil
from celery import Celery

from tests.waiting import wait_for

PROGRAM = """
import os, signal, time
from pathlib import Path
import tasks.growing_pool, tasks.roles
from billiard import current_process
from tasks.celery import task

tasks.growing_pool._SECONDS_BETWEEN_SHRINKS = 0.5

@task()
def hold(name):
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # the soft time limit
    Path(f"{name}.child").write_text(str(current_process().index + 1))
    with open(f"{name}.began", "a") as file:
        print(os.getpid(), file=file)
    while not Path(f"{name}.go").exists():
        time.sleep(0.05)
    Path(f"{name}.ended").touch()
"""


class Worker:
    def __init__(self, settings, more_code=""):
        self.folder, self._queue = settings.path.parent, settings.provider_queue
        self._log = self.folder / "worker.log"
        self._sender = Celery(broker=settings.redis_url, set_as_current=False)
        self._sender.conf.broker_transport_options = {"global_keyprefix": "nodeops:lab:celery:"}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", f"{PROGRAM}{more_code}\ntasks.roles.run('providers')"],
                cwd=self.folder,
                env=os.environ | {"NODEOPS_CONFIG": str(settings.path)},
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()  # its children end with it
        self.process.wait()
        self._sender.close()

    def log(self):
        return self._log.read_text()

    def children(self):
        return {child.pid for child in psutil.Process(self.process.pid).children()}

    def send(self, *names, **options):
        """A task for each name, which runs until `release`."""
        for name in names:
            self.send_task("hold", name, **options)

    def send_task(self, task, *arguments, **options):
        self._sender.send_task(f"nodeops.{task}", arguments, queue=self._queue, **options)

    def runs(self, name):
        """The child of each time that the task began."""
        with suppress(FileNotFoundError):
            return [int(pid) for pid in (self.folder / f"{name}.began").read_text().split()]
        return []

    def child_number(self, name):
        """Counted from 1, in the order in which the worker made them."""
        return int((self.folder / f"{name}.child").read_text())

    def inspect(self, kind):
        """Its "active" tasks, or those that are "reserved" and have not begun."""
        (tasks,) = getattr(self._sender.control.inspect(limit=1, timeout=30), kind)().values()
        return tasks

    def command(self, name):
        self._sender.control.broadcast(name)

    def restart(self, redis):
        connections = self.log().count("Connected to")
        redis.restart()
        wait_for(lambda: self.log().count("Connected to") > connections)

    def hold(self, *names, **options):
        self.send(*names, **options)
        wait_for(lambda: all(map(self.runs, names)), 60)

    def release(self, *names):
        for name in names:
            (self.folder / f"{name}.go").touch()
        wait_for(lambda: all((self.folder / f"{name}.ended").exists() for name in names), 60)
