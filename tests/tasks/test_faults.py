"""Faults of Celery's and kombu's that `tasks` mends, in a real worker whose Redis restarts and whose children die."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from nodeops.sandbox import PrivateRedis
from tests.deploy.test_sentinel import send_a_task
from tests.processes import alive
from tests.tasks.worker import Worker
from tests.waiting import wait_for
from tests.web.seeded import Seeded

# The harm itself needs bad luck. So the worker reports the state that it comes from, or brings that about.
PROBES = """
import sys
from tasks.prefork import Children

real_on_exit, real_track = Children._event_process_exit, Children._track_child_process

def on_exit(pool, hub, child):
    real_on_exit(pool, hub, child)
    left = [child in pool._pool, child in pool._fileno_to_outq.values()]
    print(f"{child.pid} is {'still known' if any(left) else 'forgotten'}", file=sys.__stderr__)

Children._event_process_exit = on_exit

def on_track(pool, child, hub):
    real_track(pool, child, hub)
    if Path("false-alarm").exists():
        real_on_exit(pool, hub, child)
        print("gave a false alarm", file=sys.__stderr__)

Children._track_child_process = on_track

@task()
def exit_slowly():
    os.closerange(3, 1024)
    time.sleep(0.3)
    os._exit(1)

exit_slowly.acks_late = False
"""


@pytest.fixture(scope="module")
def worker(redis, tmp_path_factory):
    settings = Seeded(tmp_path_factory.mktemp("faults"), redis.url).settings
    with Worker(settings, PROBES) as worker:
        yield worker


def test_a_child_that_is_killed_after_a_reconnection_raises_no_key_error(worker, redis):
    worker.hold("old")
    worker.restart(redis)
    os.kill(worker.runs("old")[0], signal.SIGKILL)
    wait_for(lambda: "WorkerLostError" in worker.log())
    worker.hold("new")
    worker.release("new")
    assert "KeyError" not in worker.log()


def test_a_child_that_is_slow_to_exit_is_forgotten(worker):
    reports = worker.log().count(" is forgotten")
    worker.send_task("exit_slowly")
    wait_for(lambda: worker.log().count(" is forgotten") > reports or "still known" in worker.log())
    assert "still known" not in worker.log()


def test_the_worker_survives_a_reconnection_after_a_live_child_was_reported_dead(worker, redis):
    alarm = worker.folder / "false-alarm"
    alarm.touch()
    worker.restart(redis)
    wait_for(lambda: "gave a false alarm" in worker.log())
    alarm.unlink()
    worker.restart(redis)
    worker.hold("afterwards")
    worker.release("afterwards")


def test_a_child_that_dies_before_it_has_read_its_task_is_forgotten_and_the_task_runs(worker):
    worker.hold("one", "two", "three")  # so that its replacement gets other descriptors
    worker.release("one", "two", "three")
    wait_for(lambda: len(worker.children()) == 1)
    (child,) = worker.children()
    os.kill(child, signal.SIGSTOP)
    worker.send("unread")
    wait_for(lambda: worker.inspect("reserved"))
    os.kill(child, signal.SIGKILL)
    wait_for(lambda: worker.runs("unread") and f"{child} is " in worker.log())
    worker.release("unread")
    assert f"{child} is forgotten" in worker.log()


def test_a_task_is_sent_though_the_connection_is_lost_while_its_queue_is_declared(tmp_path, redis_url):
    lose_it_once = """
from kombu.transport.redis import Channel
def fail(*_, real=Channel._new_queue, **__):
    Channel._new_queue = real
    raise ConnectionResetError
Channel._new_queue = fail
"""
    done = send_a_task(tmp_path, redis_url, lose_it_once)
    assert (done.returncode, done.stderr) == (0, "")


# The child writes the first half of a message, and the rest only when it is told to.
SLOW_MESSAGE = """
import sys
from billiard.connection import Connection
from celery.worker.request import Request

real_send = Connection._send

def send(connection, data, *more):
    if Path("half").exists() and b"long result" in bytes(data):
        real_send(connection, data[:100], *more)
        Path("half").unlink()
        while not Path("rest").exists():
            time.sleep(0.05)
        data = data[100:]
    real_send(connection, data, *more)

Connection._send = send
Request.on_failure = lambda *_, **__: print("the worker has the result", file=sys.__stderr__)

@task()
def fail():
    raise ValueError("long result")
"""


@pytest.fixture
def own_redis():
    with PrivateRedis() as server:
        yield server


def test_a_childs_message_that_was_half_read_when_redis_restarted_is_read_to_its_end(tmp_path, own_redis):
    with Worker(Seeded(tmp_path, own_redis.url).settings, SLOW_MESSAGE) as worker:
        (worker.folder / "half").touch()
        wait_for(lambda: "ready" in worker.log())
        worker.send_task("fail")
        wait_for(lambda: not (worker.folder / "half").exists())
        assert worker.inspect("active")  # its event loop has gone round since
        worker.restart(own_redis)
        (worker.folder / "rest").touch()
        wait_for(lambda: "the worker has the result" in worker.log(), 15)


def test_a_worker_whose_event_loop_crashes_exits_although_a_task_never_ends(tmp_path, own_redis):
    crash = """
from celery.worker.control import control_command

@control_command()
def crash(state):
    state.consumer.hub.call_soon(lambda: 1 / 0)
"""
    with Worker(Seeded(tmp_path, own_redis.url).settings, crash) as worker:
        worker.hold("endless")
        worker.command("crash")
        wait_for(lambda: worker.process.poll() == 1)
        assert "ZeroDivisionError" in worker.log()


def open_pipes(worker):
    return sum(each.is_fifo() for each in Path(f"/proc/{worker.process.pid}/fd").iterdir())


def test_a_worker_that_cannot_fork_runs_the_waiting_task_once_it_can(tmp_path, own_redis):
    no_more_processes = """
real_fork = os.fork

def fork():
    if Path("no-fork").exists():
        raise BlockingIOError(11, "Resource temporarily unavailable")
    return real_fork()

os.fork = fork
"""
    with Worker(Seeded(tmp_path, own_redis.url).settings, no_more_processes) as worker:
        worker.hold("first")
        (worker.folder / "no-fork").touch()
        worker.send("second")
        wait_for(lambda: "cannot start another child" in worker.log())
        pipes, tries = open_pipes(worker), worker.log().count("cannot start another child")
        wait_for(lambda: worker.log().count("cannot start another child") > tries + 3)
        wait_for(lambda: open_pipes(worker) <= pipes, 5)
        (worker.folder / "no-fork").unlink()
        wait_for(lambda: worker.runs("second"))
        assert len(worker.runs("first")) == 1


def test_a_child_whose_worker_is_killed_just_after_the_fork_exits(tmp_path, own_redis):
    slow_start = """
tasks.roles._LARGE_SITE_NODES = 0  # several at once, so each holds the others' pipes open

def wait_for_the_kill():
    parent = os.getppid()
    Path(f"{os.getpid()}.forked").touch()
    while os.getppid() == parent:
        time.sleep(0.05)

os.register_at_fork(after_in_child=wait_for_the_kill)
"""
    worker_settings = Seeded(tmp_path, own_redis.url).settings
    with Worker(worker_settings, slow_start) as worker:
        wait_for(lambda: len(list(worker.folder.glob("*.forked"))) == worker_settings.provider_processes)
        children = [psutil.Process(pid) for pid in worker.children()]
    try:
        wait_for(lambda: not any(alive(child.pid) for child in children), 15)
    finally:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
