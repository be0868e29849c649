"""What the operator is told when the service itself has a problem. `make outages` has more of these."""

import errno
import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from redis import Redis

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount")


@pytest.fixture
def cluster(make_cluster):
    return make_cluster(settings={"pools.main.idle_timeout": 0}, start=False)


@pytest.fixture
def small_disk(cluster):
    """The state_dir, on a file system of its own."""
    folder = cluster.settings.state_dir
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(folder, cluster):
    """Every file is kept open. Otherwise SQLite deletes its journal a moment later, and Redis gets that room."""
    ballast, service = folder / "ballast", psutil.Process(cluster.process.pid)
    with ExitStack() as open_files:
        with frozen(service.pid, *(child.pid for child in service.children(recursive=True))):
            for file in filter(Path.is_file, folder.rglob("*")):
                open_files.enter_context(file.open("rb"))
            with pytest.raises(OSError) as full:
                ballast.write_bytes(bytes(9 << 20))
        assert full.value.errno == errno.ENOSPC
        yield
    ballast.unlink()


@contextmanager
def frozen(*pids):
    send(signal.SIGSTOP, pids)
    try:
        yield
    finally:
        send(signal.SIGCONT, pids)


def send(number, pids):
    for pid in pids:
        with suppress(ProcessLookupError):  # a command that a worker ran has ended
            os.kill(pid, number)


def said(cluster, *command):
    done = cluster.cli(*command, check=False)
    return done.stdout + done.stderr


@needs_root
def test_a_full_state_dir_is_named_everywhere_and_the_service_goes_on_once_there_is_room(cluster, small_disk):
    cause = f"state_dir {small_disk} is full"
    cluster.up()
    redis = Redis(unix_socket_path=str(cluster.settings.redis_socket))
    # Redis has done this by itself at any site that has run for a while. Only then does a full disk damage its file.
    redis.bgrewriteaof()
    cluster.wait(lambda: not redis.info()["aof_rewrite_in_progress"])
    with filled(small_disk, cluster):
        assert cause in cluster.health().json()["error"]
        # Redis goes on until the last block of its file is full too.
        cluster.wait(lambda: f"waiting for Redis: {cause}" in cluster.output.read_text())
        assert cause in cluster.api("PUT", "/nodes/n2/hold").json()["error"]
        for command in (["status"], ["check"], ["pause"], ["up"]):
            answer = said(cluster, *command)
            assert cause in answer and "running" not in answer
        cluster.wait(lambda: f"error   {cause}" in cluster.output.read_text())
    cluster.finish(cluster.occupy("n1"))
    cluster.wait(cluster.healthy)
    assert "supervisor/loggers.py" not in cluster.output.read_text()

    cluster.wait(
        lambda: not ("errorstat_MISCONF" in (info := redis.info()) or info["aof_rewrite_in_progress"])
    )
    cluster.down()
    cluster.up()
    assert cluster.healthy()


@needs_root
def test_a_read_only_state_dir_is_named(cluster, small_disk):
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    for command in ("up", "check", "status"):
        assert f"state_dir {small_disk} is on a read-only file system" in said(cluster, command)


def test_a_frozen_providers_worker_is_named_and_then_damaged_redis_files_end_the_service(cluster):
    cluster.up()
    worker = psutil.Process(cluster.pids()["providers"])
    with frozen(worker.pid, *(child.pid for child in worker.children())):
        cluster.wait(lambda: not cluster.healthy(), 40)
        (problem,) = cluster.health().json()["problems"]
        assert problem.startswith("the providers worker has not run for")
        assert "recorded, but the providers worker has not run" in said(cluster, "shutdown", "n1")
    cluster.wait(cluster.healthy)

    cluster.expect_traceback(r"(redis|kombu)\.exceptions\.")
    (file,) = (cluster.settings.state_dir / "redis").rglob("*.incr.aof")
    with file.open("r+b") as opened:
        opened.write(b"garbage")
    cluster.kill("redis")
    assert cluster.process.wait(60) == 1
    damaged = file.read_bytes()
    assert "redis-check-aof --fix" in cluster.output.read_text()
    done = cluster.cli("up", check=False)
    assert done.returncode == 1 and "are damaged: Bad file format" in done.stderr
    assert damaged.startswith(b"garbage") and file.read_bytes() == damaged
