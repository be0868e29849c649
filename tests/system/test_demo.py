import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import requests

from tests.processes import alive
from tests.waiting import wait_for


class Demo:
    def __init__(self, process, output, folder):
        self.process, self.output, self.folder = process, output, folder

    def said(self, pattern):
        def search():
            ended = self.process.poll() is not None
            found = re.search(pattern, self.output.read_text())
            assert found or not ended, self.output.read_text()
            return found

        return wait_for(search, 120)

    def processes(self):
        """Everything that the demo starts, however detached, works in its folder."""
        found = psutil.process_iter(["cwd"])
        return [
            each for each in found if (each.info["cwd"] or "").startswith(self.folder) and alive(each.pid)
        ]

    def assert_ends_cleanly(self, code, timeout):
        assert self.process.wait(timeout) == code, self.output.read_text()
        assert self.processes() == []
        assert list(Path(self.folder).glob("slurm-*")) == []


@pytest.fixture
def demo(tmp_path, free_port):
    @contextmanager
    def start(*args):
        # Not under tmp_path, which is too long for the sockets of Slurm's jobs.
        with tempfile.TemporaryDirectory() as folder, (tmp_path / "output").open("w") as output:
            the_hosts_own = {
                "SLURM_CONF": str(tmp_path / "absent.conf"),
                "NODEOPS_CONFIG": str(tmp_path / "absent.toml"),
                "NODEOPS_REDIS_URL": f"redis://127.0.0.1:{free_port()}",
            }
            process = subprocess.Popen(
                [sys.executable, "-m", "nodeops", "demo", *args],
                stdout=output,
                stderr=output,
                env=os.environ | the_hosts_own | {"TMPDIR": folder},
                start_new_session=True,
            )
            try:
                yield Demo(process, tmp_path / "output", folder)
            finally:
                process.terminate()
                process.wait(60)

    return start


def test_one_wave_uses_each_pool_and_fails_if_a_job_does_not_complete(demo):
    """`make check-install` runs the wave that succeeds."""
    with demo("--once") as run:
        conf = shlex.split(run.said(r"SLURM_CONF=(\S+)")[1])[0]
        job = run.said(r"job (\d+) +submitted")[1]
        subprocess.run(["scancel", job], env=os.environ | {"SLURM_CONF": conf}, check=True)
        run.assert_ends_cleanly(1, 220)
        assert run.said(f"job {job} is CANCELLED")
        for pool in ("large", "himem"):
            assert run.said(rf"completed on {pool}\d")


def test_ctrl_c_while_jobs_run_leaves_nothing_behind(demo):
    with demo() as run:
        url, token = run.said(r"Dashboard: (\S+)\nToken: +(\S+)\n").groups()
        run.said("running on")
        status = requests.get(f"{url}api/v1/status", headers={"Authorization": f"Bearer {token}"}, timeout=10)
        assert status.json()["nodes"]["off"] < 11
        wait_for(lambda: {"sleep", "slurmd", "slurmctld", "redis-server"} <= names_of(run.processes()))
        os.killpg(run.process.pid, signal.SIGINT)
        run.assert_ends_cleanly(0, 40)


def test_sigterm_while_it_starts_leaves_nothing_behind_and_is_no_success(demo):
    with demo("--once") as run:
        wait_for(run.processes)
        run.process.terminate()
        run.assert_ends_cleanly(1, 40)


def names_of(processes):
    names = set()
    for process in processes:
        with suppress(psutil.Error):
            names.add(process.name())
    return names
