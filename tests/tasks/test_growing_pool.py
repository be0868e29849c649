"""The pool that grows and shrinks, in a real worker. With one provider, it has at most five children."""

import os
import signal

import psutil
import pytest

from tests.tasks.worker import Worker
from tests.waiting import wait_for
from tests.web.seeded import Seeded


@pytest.fixture(scope="module")
def shared_worker(redis, tmp_path_factory):
    with Worker(Seeded(tmp_path_factory.mktemp("pool"), redis.url).settings) as worker:
        wait_for(lambda: " ready." in worker.log(), 60)
        assert len(worker.children()) == 1
        yield worker


@pytest.fixture
def worker(shared_worker):
    wait_for(lambda: len(shared_worker.children()) == 1)
    return shared_worker


def names(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


def test_it_grows_to_its_limit_and_shrinks_to_its_oldest_child_without_a_word(worker):
    oldest, log, seven = worker.children(), worker.log(), names("many", 7)
    worker.send(*seven)
    wait_for(lambda: all(map(worker.runs, seven[:5])))
    assert len(worker.children()) == 5
    assert not any(map(worker.runs, seven[5:]))
    worker.release(*seven)
    wait_for(lambda: worker.children() == oldest)
    assert worker.log() == log


def test_it_shrinks_around_a_task_that_still_runs(worker):
    oldest = worker.children()
    worker.hold(*names("short", 3))
    worker.hold("long")
    worker.release(*names("short", 3))
    wait_for(lambda: worker.children() == oldest | set(worker.runs("long")))
    worker.release("long")
    assert len(worker.runs("long")) == 1


def test_a_task_with_a_countdown_does_not_wait_for_one_that_hangs(worker):
    worker.hold("hung")
    worker.hold("later", countdown=0.5)
    worker.release("hung", "later")


def test_in_a_new_child_a_time_limit_ends_a_task_and_a_killed_one_is_run_again(worker):
    worker.hold("first")
    worker.hold("stuck", soft_time_limit=0.5, time_limit=1)
    wait_for(lambda: worker.runs("stuck")[0] not in worker.children())
    assert "Hard time limit (1s) exceeded" in worker.log()

    worker.hold("killed")
    os.kill(worker.runs("killed")[0], signal.SIGKILL)
    wait_for(lambda: len(worker.runs("killed")) == 2)
    worker.release("first", "killed")
    assert len(worker.runs("first")) == 1


def test_growing_and_shrinking_leaves_no_descriptor_open(worker):
    def after_a_round(prefix):
        worker.hold(*names(prefix, 5))
        worker.release(*names(prefix, 5))
        wait_for(lambda: len(worker.children()) == 1)
        return psutil.Process(worker.process.pid).num_fds()

    first, *_, last = [after_a_round(prefix) for prefix in "abc"]
    assert last < first + 4  # one for each child of a round


def test_it_still_grows_to_its_limit_and_shrinks_after_redis_has_restarted(worker, redis):
    worker.restart(redis)
    worker.hold(*names("after", 5))
    worker.release(*names("after", 5))
    wait_for(lambda: len(worker.children()) == 1)


def test_a_large_site_has_all_its_children_at_once_and_a_task_goes_to_the_oldest_idle_one(
    tmp_path, redis_url
):
    with Worker(Seeded(tmp_path, redis_url, small="n[1-98]").settings) as worker:
        wait_for(lambda: " ready." in worker.log(), 60)
        assert len(worker.children()) == 5
        # A child takes tasks only once it has started, so the order of this first round may be any.
        worker.hold(*names("warm", 5))
        worker.release(*names("warm", 5))
        wait_for(lambda: not worker.inspect("active"))
        for name in names("then", 5):
            worker.hold(name)
        assert [worker.child_number(name) for name in names("then", 5)] == [1, 2, 3, 4, 5]


NOTE_CALLS_WHILE_STOPPING = """
from billiard.pool import RUN

def noting(method):
    def noted(pool, *arguments):
        if pool._state != RUN:
            with open("pool.calls", "a") as file:
                print(method.__name__, file=file)
        method(pool, *arguments)
    return noted

children = tasks.growing_pool._Children
children._shrink, children._end = noting(children._shrink), noting(children._end)
"""


def test_it_ends_no_child_while_the_worker_stops(tmp_path, redis_url):
    with Worker(Seeded(tmp_path, redis_url).settings, NOTE_CALLS_WHILE_STOPPING) as worker:
        calls = worker.folder / "pool.calls"
        worker.hold("long")
        worker.hold("short")
        worker.process.terminate()
        wait_for(calls.exists)
        worker.release("short")
        shrinks = calls.read_text().count("_shrink")
        wait_for(lambda: calls.read_text().count("_shrink") > shrinks + 4)
        worker.release("long")
        assert worker.process.wait(60) == 0
        assert "_end" not in calls.read_text()
