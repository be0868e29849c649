"""The Procfile under honcho, a second host and a second cluster, all on one guarded Redis."""

import os
import re
import select
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import requests

from nodeops.settings import load_settings
from nodeops.state_dir.trigger_pipe import TRIGGER_PIPE
from nodeops.store import Store
from tests.deploy.guarded_redis import MARK, guarded_redis
from tests.processes import alive
from tests.system.cluster import Cluster
from web import create_app

PROCFILE = Path(__file__).parents[2] / "Procfile"
BIN = Path(sys.executable).parent
# Each user may touch only its own cluster's keys, so one that strayed would be refused.
TLS = "rediss://lab:{password}@127.0.0.1:{tls}/2?ssl_ca_certs={folder}/ca"
SOCKET = "unix://lab:{password}@{folder}/socket?db=2"
TCP = "redis://other:{password}@127.0.0.1:{port}/2"
# Both queues and beat, for a third of the CPU that three processes take to start.
ALL_IN_ONE = "-m celery -A tasks worker -B -c 2 -l INFO --without-mingle --without-gossip"


def start_host(cluster, name, changes):
    """With a settings file and a state_dir of its own."""
    first, cluster.config = cluster.config, cluster.dir / f"{name}.toml"
    cluster.configure(changes | {"state_dir": name})
    settings, process = cluster.settings, cluster.spawn(sys.executable, *ALL_IN_ONE.split(), "-n", name)
    cluster.config, cluster.settings = first, load_settings(first)
    return settings, process


def family(*processes):
    parents = [psutil.Process(process.pid) for process in processes]
    return [each for parent in parents for each in (parent, *parent.children(recursive=True))]


def assert_the_trigger_pipe_is_read(cluster, settings):
    cluster.wait((settings.state_dir / TRIGGER_PIPE).exists)
    with os.fdopen(os.open(settings.state_dir / TRIGGER_PIPE, os.O_RDWR), "wb", buffering=0) as pipe:
        pipe.write(b"\n")
        cluster.wait(lambda: not select.select([pipe], [], [], 0)[0])


def assert_logins_carry_over_once_the_secrets_are_copied(cluster, second):
    token = cluster.settings.token_file.read_text().strip()
    with requests.Session() as browser:
        form = browser.get(f"{cluster.url}/login", timeout=15).text
        csrf = re.search(r'name="csrf_token" value="([^"]+)"', form)[1]
        browser.post(f"{cluster.url}/login", {"token": token, "csrf_token": csrf}, timeout=15)

    def answers():
        client = create_app(second).test_client()
        client.set_cookie("nodeops-lab", browser.cookies["nodeops-lab"])
        api = client.get("/api/v1/status", headers={"Authorization": f"Bearer {token}"})
        return api.status_code == 200, client.get("/").status_code == 200

    assert answers() == (False, False)
    shutil.copy(cluster.settings.token_file, second.state_dir)
    assert answers() == (True, False)
    shutil.copy(cluster.settings.state_dir / "cookie-key", second.state_dir)
    assert answers() == (True, True)


def test_two_hosts_and_two_clusters_share_one_redis():
    with (
        guarded_redis("lab", "other") as addresses,
        Cluster(
            settings={"redis_url": TLS.format(**addresses), "pools.main.nodes": "n1", "poll_interval": 2},
            env={"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"},
            start=False,
        ) as cluster,
    ):
        honcho = cluster.spawn(BIN / "honcho", "-f", PROCFILE, "start")
        second, worker = start_host(cluster, "second", {"redis_url": SOCKET.format(**addresses)})
        other, neighbour = start_host(
            cluster,
            "other",
            {"cluster": "other", "redis_url": TCP.format(**addresses), "pools.main.nodes": "n2"},
        )
        jobs = [cluster.occupy(node, wait=False) for node in ("n1", "n2")]
        cluster.wait(cluster.healthy, 120)
        for job in jobs:
            cluster.wait_job(job, "RUNNING", 120)
        cluster.wait_state("n1", "busy")

        assert_the_trigger_pipe_is_read(cluster, cluster.settings)
        assert_the_trigger_pipe_is_read(cluster, second)
        assert_logins_carry_over_once_the_secrets_are_copied(cluster, second)
        for process in family(honcho, worker, neighbour):
            with suppress(psutil.Error):
                assert MARK not in " ".join(process.cmdline())

        # The second host finishes what the first began.
        first_host = family(honcho)
        cluster.expect_traceback("WorkerLostError.*SIGTERM")  # honcho signals the workers' children too
        honcho.terminate()
        honcho.wait(45)
        cluster.wait(lambda: not any(alive(process.pid) for process in first_host))
        cluster.finish(*jobs)
        cluster.wait_off("n1", "n2")
        assert cluster.switched("n1") == cluster.switched("n2") == ["on", "off"]
        assert {event.node for event in cluster.events() if event.node} == {"n1"}
        assert {event.node for _, event in Store(other).events.newest(100) if event.node} == {"n2"}

        log = cluster.output.read_text()
        assert all(f"Connected to {scheme}://" in log for scheme in ("rediss", "redis+socket", "redis"))
        assert re.findall(f".*(?:{MARK}|no permissions).*", log) == []
