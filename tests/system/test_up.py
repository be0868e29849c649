import os
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
import requests

from nodeops.sandbox import PrivateSlurm
from nodeops.settings import load_settings
from tests.processes import alive
from tests.waiting import wait_for

NODEOPS = [sys.executable, "-m", "nodeops"]
MARKS = {
    "planner": "nodeops.lab.plan",
    "providers": "nodeops.lab.providers",
    "beat": "beat",
    "web": "gunicorn",
    "redis": "redis-server",
}


@pytest.fixture(scope="module")
def slurm():
    with PrivateSlurm() as cluster:
        yield cluster


class Site:
    """A settings file, and the nodeops commands started with it."""

    def __init__(self, folder, slurm, port, stack):
        self.folder, self.slurm, self.port, self.stack = folder, slurm, port, stack
        self.output = folder / "output"
        self.configure()

    def configure(self, extra=""):
        path = self.folder / "nodeops.toml"
        path.write_text(f"""
            cluster = "lab"
            state_dir = "st%te ;#1"
            poll_interval = "1s"
            {extra}
            web.listen = "127.0.0.1:{self.port}"
            scheduler.conf = "{self.slurm.conf_path}"
            [providers.switch]
            type = "command"
            start = {self.slurm.power.start}
            stop = {self.slurm.power.stop}
            list = {self.slurm.power.list}
            poll_interval = "1s"
            [pools.all]
            provider = "switch"
            nodes = "n[1-2]"
        """)
        self.settings = load_settings(path)
        self.argv = [*NODEOPS, "--config", str(path)]

    def start(self, *args, **env):
        with self.output.open("a") as output:
            process = subprocess.Popen(
                [*self.argv, *args],
                stdout=output,
                stderr=output,
                env=os.environ | env,
                start_new_session=True,
            )
        self.stack.callback(process.wait, 30)
        self.stack.callback(process.terminate)
        return process

    def run(self, *args, **env):
        return subprocess.run(
            [*self.argv, *args], capture_output=True, text=True, env=os.environ | env, timeout=60
        )

    def healthy(self):
        with suppress(requests.RequestException):
            return requests.get(f"http://127.0.0.1:{self.port}/healthz", timeout=5).status_code == 200

    def runs_a_job(self):
        """Only possible if beat, both workers and Redis are at work."""
        node = min({"n1", "n2"} - self.slurm.power.machines())
        job = self.slurm.submit("true", "-w", node)
        return wait_for(lambda: self.slurm.job_state(job) == "COMPLETED", 90, interval=0.3)


@pytest.fixture
def site(tmp_path, slurm, free_port):
    with ExitStack() as stack:
        yield Site(tmp_path, slurm, free_port(), stack)


def children_by_role(up):
    found = {}
    for child in psutil.Process(up.pid).children():
        with suppress(psutil.Error):
            words = [Path(word).name for word in " ".join(child.cmdline()).split()]
            found |= {role: child.pid for role, mark in MARKS.items() if mark in words}
    return found


def family(up):
    """The service's own processes, without the commands that they are running for a moment."""
    children = psutil.Process(up.pid).children()
    return [process.pid for child in children for process in (child, *child.children())]


def assert_one_line(done, code, text):
    assert (done.returncode, len(done.stderr.splitlines())) == (code, 1), done.stderr
    assert text in done.stderr


def test_up_restarts_whatever_dies_and_stops_everything_on_sigterm_redis_last(site):
    up = site.start("up", CELERY_BROKER_URL=f"redis://127.0.0.1:{site.slurm.free_port()}")
    wait_for(site.healthy, 90, interval=0.3)
    assert f"http://127.0.0.1:{site.port}/" in site.output.read_text()
    assert str(site.settings.token_file) in site.output.read_text()
    assert site.settings.token_file.exists()
    assert_one_line(site.run("up"), 1, f"process {up.pid}")
    before = children_by_role(up)
    assert before.keys() == MARKS.keys()
    assert not psutil.Process(before["redis"]).net_connections("inet")
    assert site.settings.redis_socket.parent.stat().st_mode & 0o777 == 0o700

    for pid in before.values():
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: len(set(children_by_role(up).values()) - set(before.values())) == len(MARKS))
    assert site.runs_a_job()
    wait_for(site.healthy, 60, interval=0.3)

    pids = family(up)
    up.terminate()
    assert up.wait(20) == 0
    assert not any(map(alive, pids))
    logs = site.settings.state_dir / "logs"
    stops = [line for line in (logs / "supervisord.log").read_text().splitlines() if " stopped: " in line]
    assert len(stops) == len(MARKS)
    assert " stopped: redis" in stops[-1]
    for worker in ("planner", "providers"):
        line = (logs / f"{worker}.log").read_text().strip().splitlines()[0]
        assert f"{worker:9} | {line}" in site.output.read_text()


def test_a_killed_up_takes_its_processes_along_and_the_next_stops_on_ctrl_c(site):
    up = site.start("up")
    wait_for(site.healthy, 90, interval=0.3)
    pids = family(up)
    up.kill()
    wait_for(lambda: not any(map(alive, pids)), 60)

    up = site.start("up")
    wait_for(site.healthy, 90, interval=0.3)
    pids = family(up)
    os.killpg(up.pid, signal.SIGINT)
    assert up.wait(20) == 0
    assert not any(map(alive, pids))


def test_the_procfile_runs_the_service_against_redis_url(site, redis_url):
    assert_one_line(site.run("run", "beat"), 2, "redis_url")
    site.configure(f'redis_url = "{redis_url}"')
    for line in (Path(__file__).parents[2] / "Procfile").read_text().splitlines():
        program, *args = shlex.split(line.partition(":")[2])
        assert program == "nodeops"
        site.start(*args)
    wait_for(site.healthy, 90, interval=0.3)
    assert site.runs_a_job()


def test_a_port_in_use_is_one_line(site):
    with socket.create_server(("127.0.0.1", site.port)):
        assert_one_line(site.run("up"), 1, f"cannot listen on 127.0.0.1:{site.port}")


def test_a_state_dir_that_cannot_be_made_is_one_line(site):
    site.settings.state_dir.touch()
    assert_one_line(site.run("up"), 1, "cannot use state_dir")


def test_a_missing_redis_is_named_with_its_package(site):
    assert_one_line(site.run("up", PATH=str(site.folder)), 1, "apt-get install redis-server")
