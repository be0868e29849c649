"""More of the service's own problems than `make test` has time for. `make outages` runs them."""

import socket
from contextlib import suppress

import psutil
import pytest
import redis

from nodeops.sandbox import PrivateRedis
from nodeops.store.signs_of_life import Sign
from tests.system.test_service_problems import frozen, said

# Longer than a worker may be silent.
LONG_SECONDS = 30


def stays_healthy_for_long(cluster):
    end = cluster.store.now() + LONG_SECONDS
    cluster.wait(lambda: not cluster.healthy() or cluster.store.now() > end)
    return cluster.healthy()


def test_a_hung_provider_is_blamed_and_its_worker_is_not(make_cluster):
    cluster = make_cluster(settings={"providers.switch.timeout": LONG_SECONDS + 10})
    with cluster.gates.holding("list") as gate:
        gate.wait()
        assert stays_healthy_for_long(cluster)
        cluster.wait(lambda: not cluster.healthy())
        (problem,) = cluster.health().json()["problems"]
        assert problem.startswith("cannot read provider switch")


def test_a_worker_whose_every_process_is_busy_is_not_called_stopped(make_cluster):
    nodes = [f"n{number}" for number in range(1, 5)]
    settings = {
        "providers.switch.timeout": 120,
        "pools": {node: {"provider": "switch", "nodes": node} for node in nodes},
    }
    cluster = make_cluster(["NodeName=n[1-4] CPUs=1 RealMemory=1000"], settings=settings)
    with cluster.gates.holding("start") as starts:
        cluster.cli("start", "n[1-4]")
        starts.wait(4)
        with cluster.gates.holding("list") as lists:
            lists.wait()
            assert stays_healthy_for_long(cluster)
            assert cluster.store.now() - cluster.store.signs_of_life.latest()[Sign.PROVIDERS_TICK] > 20


def test_a_worker_whose_main_process_is_frozen_is_named(make_cluster):
    cluster = make_cluster()
    with frozen(cluster.pids()["providers"]):
        cluster.wait(lambda: "the providers worker has not run" in cluster.health().text, 40)
    cluster.wait(cluster.healthy)


def test_a_worker_whose_every_child_freezes_is_named(make_cluster):
    cluster = make_cluster()
    worker, seen = psutil.Process(cluster.pids()["providers"]), set()

    def is_named_after_freezing_new_children():
        for child in set(worker.children()) - seen:
            seen.add(child)
            with suppress(psutil.NoSuchProcess):
                child.suspend()
        return "the providers worker has not run a task" in cluster.health().text

    try:
        cluster.wait(is_named_after_freezing_new_children, 90)
    finally:
        for child in seen:
            with suppress(psutil.NoSuchProcess):
                child.resume()
    cluster.wait(cluster.healthy)


def test_a_frozen_beat_is_not_blamed_on_the_providers_worker(make_cluster):
    cluster = make_cluster()
    with frozen(cluster.pids()["beat"]):
        cluster.wait(lambda: "has not run for 3" in cluster.health().text)
        assert "providers worker" not in cluster.health().text
        assert "service is not running" not in said(cluster, "status")


def test_a_process_that_cannot_start_is_named_until_it_can(make_cluster):
    cluster = make_cluster()
    host, port = cluster.settings.web.listen.split(":")

    def listen_once_its_last_thread_is_gone():
        with suppress(OSError):
            return socket.create_server((host, int(port)))

    with frozen(cluster.process.pid):
        cluster.kill("web")
        other_listener = cluster.wait(listen_once_its_last_thread_is_gone)
    with other_listener:
        cluster.wait(lambda: "the web process keeps exiting" in said(cluster, "status"))
        assert "the web process keeps exiting" in said(cluster, "check")
        assert "web keeps exiting" in (line := cluster.output.read_text().rpartition("web       |")[2])
        assert "in use" in line
    cluster.wait(cluster.healthy)


def test_up_gives_up_on_a_private_redis_that_cannot_start_and_says_why(make_cluster):
    cluster = make_cluster(start=False)
    cluster.settings.redis_socket.mkdir(parents=True)
    done = cluster.cli("up", check=False)
    assert done.returncode == 1
    assert "redis keeps exiting" in done.stderr and "Address already in use" in done.stderr


@pytest.mark.parametrize(
    ("breakage", "fix", "cause"),
    [
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "out of memory"),
        ("REPLICAOF 127.0.0.1 {port}", "REPLICAOF NO ONE", "read-only replica"),
        ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0", "min-replicas-to-write"),
    ],
)
def test_the_service_outlasts_a_redis_that_refuses_writes(make_cluster, breakage, fix, cause):
    with PrivateRedis() as server, redis.Redis.from_url(server.url) as admin:
        cluster = make_cluster(settings={"redis_url": server.url})
        admin.execute_command(*breakage.format(port=server.port).split())
        since = admin.time()[0]
        cluster.wait(lambda: admin.time()[0] > since + LONG_SECONDS)
        assert cause in cluster.health().text and "worker" not in cluster.health().text
        admin.execute_command(*fix.split())
        cluster.finish(cluster.occupy("n1"))
        cluster.wait(cluster.healthy)
        cluster.down()
