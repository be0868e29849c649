import os
import signal
import socket
import sys
from pathlib import Path

import psutil
import pytest

from tests.processes import alive
from tests.system.cluster import NODEOPS, ROLES

UP_WHOSE_PROCESSES_WAIT_FOR_GO = """
import os, time
from nodeops.__main__ import main

def wait(go=os.path.abspath("go")):
    while not os.path.exists(go):
        time.sleep(0.1)

os.register_at_fork(after_in_child=wait)
main()
"""


@pytest.fixture
def cluster(make_cluster):
    return make_cluster(settings={"state_dir": "st%te ;#1", "pools.main.idle_timeout": 0}, start=False)


def runs_a_job_from_zero_nodes_to_zero(cluster):
    """Only possible if beat, both queues' workers and Redis are at work."""
    cluster.finish(cluster.occupy("n1"))
    cluster.wait_off("n1")


def family(cluster):
    """The service's own processes, without the commands that they are running for a moment."""
    children = psutil.Process(cluster.process.pid).children()
    return [process.pid for child in children for process in (child, *child.children())]


def assert_refused(cluster, args, code, text):
    done = cluster.cli(*args, check=False)
    assert (done.returncode, len(done.stderr.splitlines())) == (code, 1), done.stderr
    assert text in done.stderr


def test_up_restarts_whatever_dies_and_stops_everything_on_sigterm_redis_last(cluster):
    cluster.env["CELERY_BROKER_URL"] = f"redis://127.0.0.1:{cluster.slurm.free_port()}"
    for stray in ("tasks.py", "celeryconfig.py", "web.py"):
        (cluster.dir / stray).write_text("raise SystemExit('imported from the working directory')")
    cluster.up()
    up, settings = cluster.process, cluster.settings
    assert f"{cluster.url}/" in cluster.output.read_text()
    assert str(settings.token_file) in cluster.output.read_text()
    assert settings.token_file.exists()
    assert_refused(cluster, ["up"], 1, f"process {up.pid}")
    before = cluster.pids()
    assert before.keys() == ROLES.keys()
    assert not psutil.Process(before["redis"]).net_connections("inet")
    assert settings.redis_socket.parent.stat().st_mode & 0o777 == 0o700

    for pid in before.values():
        os.kill(pid, signal.SIGKILL)
    cluster.wait(lambda: len(set(cluster.pids().values()) - set(before.values())) == len(ROLES))
    runs_a_job_from_zero_nodes_to_zero(cluster)
    cluster.wait(cluster.healthy)

    pids = family(cluster)
    up.terminate()
    assert up.wait(20) == 0
    assert not any(map(alive, pids))
    logs = cluster.logs()
    stops = [line for line in logs["supervisord.log"].splitlines() if " stopped: " in line]
    assert len(stops) == len(ROLES)
    assert " stopped: redis" in stops[-1]
    for worker in ("planner", "providers"):
        assert f"{worker:9} | {logs[f'{worker}.log'].strip().splitlines()[0]}" in logs["output.log"]


def test_a_killed_up_takes_its_processes_along_and_the_next_stops_on_ctrl_c(cluster):
    cluster.up()
    pids = family(cluster)
    cluster.process.kill()
    cluster.wait(lambda: not any(map(alive, pids)))

    cluster.up()
    readies = cluster.logs()["planner.log"].count(" ready.")
    (last_good,) = cluster.settings.state_dir.glob("last-good*")
    in_force = last_good.read_text()
    cluster.settings.path.write_text(
        f"dry_run = true\n{in_force}"
    )  # this needs a restart of the whole service
    os.kill(cluster.pids()["planner"], signal.SIGHUP)  # on which Celery starts the worker again
    cluster.wait(lambda: cluster.logs()["planner.log"].count(" ready.") > readies)
    assert last_good.read_text() == in_force
    cluster.settings.path.write_text(in_force)
    pids = family(cluster)
    os.killpg(cluster.process.pid, signal.SIGINT)
    assert cluster.process.wait(20) == 0
    assert not any(map(alive, pids))


def test_up_starts_while_slurm_cannot_be_read_and_says_so(cluster):
    with cluster.gates.failing("scontrol", message="Unable to contact slurm controller"):
        cluster.spawn(*NODEOPS, "up")
        cluster.wait(lambda: "cannot read scheduler" in cluster.output.read_text())
        assert "until the scheduler can be read: scontrol exited 1: Unable" in cluster.output.read_text()
    cluster.wait(cluster.healthy)


def test_a_single_role_needs_redis_url(cluster):
    assert_refused(cluster, ["run", "beat"], 2, "redis_url")


def test_a_plain_celery_worker_serves_both_queues(cluster, redis_url):
    cluster.configure({"redis_url": redis_url})
    for role in ("worker", "beat"):
        cluster.spawn(Path(sys.executable).with_name("celery"), "-A", "tasks", role)
    runs_a_job_from_zero_nodes_to_zero(cluster)


def test_nodes_that_slurm_does_not_know_are_named(cluster):
    cluster.configure({"pools.main.nodes": "n[1-4]"})
    assert_refused(cluster, ["up"], 2, "pools.main.nodes: the scheduler has no node n[3-4]")


def test_a_port_in_use_is_one_line(cluster):
    host, port = cluster.settings.web.listen.split(":")
    with socket.create_server((host, int(port))):
        assert_refused(cluster, ["up"], 1, f"cannot listen on {host}:{port}")


def test_a_port_that_is_taken_after_it_was_found_free_ends_up_with_the_same_line(cluster):
    host, port = cluster.settings.web.listen.split(":")
    go = cluster.dir / "go"
    up = cluster.spawn(sys.executable, "-c", UP_WHOSE_PROCESSES_WAIT_FOR_GO, "up")
    cluster.wait(lambda: "Dashboard:" in cluster.output.read_text())
    with socket.create_server((host, int(port))):
        go.touch()
        assert up.wait(90) == 1
    last_line = cluster.output.read_text().splitlines()[-1]
    assert last_line == f"nodeops: cannot listen on {host}:{port}: Address already in use; change web.listen"


def test_an_empty_token_file_is_one_line(cluster):
    cluster.settings.state_dir.mkdir()
    cluster.settings.token_file.touch()
    assert_refused(cluster, ["up"], 2, "token is empty")


def test_a_state_dir_that_cannot_be_made_is_one_line(cluster):
    cluster.settings.state_dir.touch()
    assert_refused(cluster, ["up"], 1, "cannot use state_dir")


def test_a_missing_redis_is_named_with_its_package(cluster):
    cluster.env["PATH"] = str(cluster.dir)
    assert_refused(cluster, ["up"], 1, "apt-get install redis-server")
