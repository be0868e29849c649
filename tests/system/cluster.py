"""A private Slurm with a real `nodeops up` beside it, for the system tests and the benchmarks.

with Cluster(["NodeName=n[1-2] CPUs=2 RealMemory=1000"], settings={"pools.main.idle_timeout": 5}) as cluster:
    job = cluster.occupy("n1")
    with cluster.gates.failing("list"):
        ...
    cluster.finish(job)
    cluster.wait_parked("n1")
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

import psutil
import requests

from nodeops.host.programs import find_program
from nodeops.sandbox import PrivateSlurm
from nodeops.settings import load_settings
from nodeops.store import Store
from tests.processes import alive
from tests.system.gates import Gates
from tests.waiting import wait_for

NODEOPS = [sys.executable, "-m", "nodeops"]
# The name of each process that `up` supervises. Linux keeps 15 characters.
ROLES = {
    "planner": "nodeops-planner",
    "providers": "nodeops-provide",
    "beat": "nodeops-beat",
    "web": "nodeops-web",
    "redis": "redis-server",
}
# As Python prints one, or within a line of the log.
_TRACEBACK = re.compile(
    r"^Traceback \(most recent call last\):\n(?:[ \t].*\n|\n)*.*|^.*Traceback \(most recent call last\):\\n.*",
    re.MULTILINE,
)


class Cluster:
    """By default every node is in the pool ``main``, behind the `command` provider ``switch``.

    nodes, conf, files: as for PrivateSlurm.
    settings: dotted key -> value, laid over the defaults. A table replaces all that is under its key, and
              None removes it. A function is called with this cluster, once Slurm is up, to give the value.
    env:      added to the environment of nodeops.
    slurm:    a PrivateSlurm of the test's own, not yet entered, in place of nodes, conf and files.
    start:    False leaves it to the test to call ``up()``.

    ``gates`` wraps start, stop and list, and Slurm's clients as nodeops (but not the test) runs them.
    """

    def __init__(self, nodes=None, conf=(), *, files=None, settings=None, env=None, slurm=None, start=True):
        self.slurm = slurm or PrivateSlurm(
            nodes or ["NodeName=n[1-2] CPUs=2 RealMemory=1000"], conf, files=files
        )
        self._overrides, self._start = settings or {}, start
        self.env = os.environ | (env or {})
        self.program = NODEOPS
        self.process = None
        self._expected_tracebacks = []

    def __enter__(self):
        with ExitStack() as stack:
            self.dir = Path(tempfile.mkdtemp(prefix="cluster-"))
            stack.callback(shutil.rmtree, self.dir, ignore_errors=True)
            self.power = stack.enter_context(self.slurm).power
            self.config, self.output = self.dir / "nodeops.toml", self.dir / "output.log"
            self.url = f"http://127.0.0.1:{self.slurm.free_port()}"
            self.gates = Gates(self.dir / "gates")
            self._values = self._default_settings()
            self.configure(self._overrides)
            self._started = []
            stack.callback(self.down)
            if self._start:
                self.up()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, failure, *_):
        with self._cleanup:
            tracebacks = self.tracebacks()
        assert failure or not tracebacks, "\n\n".join(tracebacks)

    # The service

    def configure(self, settings):
        """Lay more settings over the file. They take effect at the next ``up()``."""
        for key, value in settings.items():
            *tables, last = key.split(".")
            table = self._values
            for name in tables:
                table = table.setdefault(name, {})
            table[last] = value(self) if callable(value) else value
        self.config.write_text("\n".join(_pairs(self._values)) + "\n")
        self.settings = load_settings(self.config)

    def reconfigure(self, settings):
        """The same for a running service, which takes a changed file only after a second."""
        self.configure(settings)
        copies, text = self.settings.state_dir.glob, self.config.read_text()
        self.wait(lambda: any(copy.read_text() == text for copy in copies("last-good-*.toml")))

    def up(self, *flags):
        """Start `nodeops up`, and wait until it is healthy."""
        self.process = self.spawn(*self.program, "up", *flags)
        try:
            self.wait(lambda: self.process.poll() is not None or self.healthy(), 90)
            assert self.process.poll() is None, "`nodeops up` exited"
        except AssertionError as error:
            error.add_note(self.dump())
            raise

    def spawn(self, *argv):
        """Start a process with this cluster's settings. It runs until ``down()``."""
        with self.output.open("a") as output:
            process = subprocess.Popen(
                argv, stdout=output, stderr=output, env=self._env(), cwd=self.dir, start_new_session=True
            )
        self._started.append(process)
        return process

    def down(self):
        for process in self._started:
            process.terminate()
        while self._started:
            process = self._started.pop()
            try:
                process.wait(45)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise

    def pids(self):
        """The id of each process that `up` supervises, by role."""
        found = {}
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                found |= {role: child.pid for role, name in ROLES.items() if child.name() == name}
        return found

    def kill(self, *roles):
        """kill -9 these processes and their workers, but not the commands that those are running."""
        self.wait(lambda: set(roles) <= self.pids().keys())
        parents = [psutil.Process(pid) for role, pid in self.pids().items() if role in roles]
        victims = [each.pid for parent in parents for each in (parent, *parent.children())]
        for pid in victims:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.wait(lambda: not any(map(alive, victims)))

    # What nodeops says

    def cli(self, *args, check=True):
        done = subprocess.run(
            [*self.program, *args], capture_output=True, text=True, env=self._env(), cwd=self.dir, timeout=90
        )
        assert not (check and done.returncode), f"{args} exited {done.returncode}: {done.stderr}"
        return done

    def api(self, method, path, body=None):
        """The response, whatever its status. ``path`` starts after /api/v1."""
        headers = {"Authorization": f"Bearer {self.settings.token_file.read_text().strip()}"}
        return requests.request(method, f"{self.url}/api/v1{path}", json=body, headers=headers, timeout=15)

    def get(self, path):
        response = self.api("GET", path)
        assert response.status_code == 200, response.text
        return response.json()

    def health(self):
        return requests.get(f"{self.url}/healthz", timeout=15)

    def healthy(self):
        with suppress(requests.RequestException):
            return self.health().status_code == 200
        return False

    @cached_property
    def store(self):
        return Store(self.settings)

    def record(self, node):
        return self.store.records.get([node]).get(node)

    def state(self, node):
        return record.state.value if (record := self.record(node)) else "off"

    def events(self, node=None):
        """Oldest first."""
        events = [event for _, event in reversed(self.store.events.newest(10_000))]
        return [event for event in events if node in (None, event.node)]

    # What Slurm and the switch say

    def occupy(self, node=None, *options, wait=True):
        """Submit a job that runs until ``finish(job)``, and by default wait until it is running."""
        script = f"until [ -e {self.dir}/finish-$SLURM_JOB_ID ]; do sleep 0.3; done"
        job = self.slurm.submit(script, *(("-w", node) if node else ()), *options)
        if wait:
            self.wait_job(job, "RUNNING")
        return job

    def occupy_each(self, *nodes):
        """Boot the nodes together, with a job on each, and return the jobs once nodeops has seen them."""
        jobs = [self.occupy(node, wait=False) for node in nodes]
        for node, job in zip(nodes, jobs, strict=True):
            self.wait_job(job, "RUNNING")
            self.wait_state(node, "busy")
        return jobs

    def finish(self, *jobs):
        for job in jobs:
            (self.dir / f"finish-{job}").touch()
        for job in jobs:
            self.wait_job(job, "COMPLETED")

    def restarts(self, job):
        return int(re.search(r"\sRestarts=(\d+)", self.slurm.run("scontrol", "show", "job", job).stdout)[1])

    def reason(self, node):
        """The node's reason in Slurm."""
        return self.slurm.run("sinfo", "-h", "-N", "-n", node, "-o", "%E").stdout.removesuffix("\n")

    def switched(self, node):
        """Every call to the node's switch so far, such as ``["on", "off"]``."""
        return [line.action for line in self.power.journal() if line.node == node]

    def is_parked(self, node):
        state = self.slurm.node_state(node) - {"NOT_RESPONDING", "RESERVED"}
        return node not in self.power.machines() and state == {"DOWN"} and self.reason(node) == "nodeops: off"

    # Holding the shutdown chain. These need a name that does not end in a digit, or Slurm's hostlists fold it.

    def holding_drain(self, node):
        return self.gates.holding("scontrol", f"update NodeName=*{node}* State=DRAIN *")

    def holding_recheck(self, node):
        """Holds the fresh read with which a task of the chain begins, if the node is alone in its batch."""
        return self.gates.holding("scontrol", f"*show node*{node}")

    # Waiting

    def wait(self, condition, timeout=60):
        __tracebackhide__ = True
        return wait_for(condition, timeout, interval=0.3)

    def wait_job(self, job, state, timeout=60):
        self.wait(lambda: self.slurm.job_state(job) == state, timeout)

    def wait_state(self, node, *states, timeout=60):
        self.wait(lambda: self.state(node) in states, timeout)

    def wait_drained(self, node, timeout=60):
        self.wait(lambda: "DRAIN" in self.slurm.node_state(node), timeout)

    def wait_off(self, *nodes, timeout=60):
        """The switch has cut the power. Parking takes some seconds more."""
        self.wait(lambda: all(self.switched(node)[-1:] == ["off"] for node in nodes), timeout)

    def wait_parked(self, *nodes, timeout=60):
        """Off at the switch, in nodeops and in Slurm."""
        for node in nodes:
            self.wait(lambda node=node: self.state(node) == "off" and self.is_parked(node), timeout)

    def wait_passes(self, count=3):
        """Give nodeops this many chances to act, each after a new try at reading the scheduler."""
        for _ in range(count):
            now = self.store.now()
            self.wait(lambda now=now: self.store.views.polls()["scheduler"].tried_at > now)
            now = self.store.now()
            self.wait(lambda now=now: self.store.passes.summary().at > now)

    # Logs

    def logs(self):
        """File name -> text. Under `up`, each process has a file; otherwise all is in output.log."""
        files = [*sorted((self.settings.state_dir / "logs").glob("*.log")), self.output]
        return {file.name: file.read_text(errors="replace") for file in files if file.exists()}

    def expect_traceback(self, pattern):
        """Allow tracebacks that this regular expression is found in."""
        self._expected_tracebacks.append(pattern)

    def tracebacks(self):
        """Those that were not expected."""
        return [
            f"{name}: {traceback}"
            for name, text in self.logs().items()
            for traceback in _TRACEBACK.findall(text)
            if not any(re.search(pattern, traceback) for pattern in self._expected_tracebacks)
        ]

    def dump(self):
        parts = {name: "\n".join(text.splitlines()[-40:]) for name, text in self.logs().items()}
        if self.process and self.process.poll() is None:
            del parts["output.log"]  # It repeats the workers' logs.
        parts["switch"] = "\n".join(map(str, self.power.journal()[-30:]))
        for argv in (("sinfo", "-N", "-o", "%N %T %E"), ("squeue", "-t", "all", "-o", "%i %T %N %r")):
            with suppress(subprocess.TimeoutExpired):
                parts[argv[0]] = self.slurm.run(*argv, check=False, timeout=3).stdout
        with suppress(Exception):
            records = self.store.records.all().values()
            parts["nodes with a machine"] = "\n".join(str(each) for each in records if each.machine)
        return "\n".join(f"--- {name}\n{text}" for name, text in parts.items())

    def _env(self):
        return self.env | {"NODEOPS_CONFIG": str(self.config)}

    def _default_settings(self):
        for client in ("scontrol", "squeue", "sinfo", "scancel", "sacct", "sacctmgr", "srun"):
            self.gates.wrap(client, find_program(client, path=self.slurm.env["PATH"]))
        switch = {
            "type": "command",
            "start": [self.gates.wrap("start", *self.power.start[:-1]), "{node}"],
            "stop": [self.gates.wrap("stop", *self.power.stop[:-1]), "{node}"],
            "list": [self.gates.wrap("list", *self.power.list)],
            "poll_interval": 3,
            "list_lag": 1,
            "hardware": False,
        }
        pool = {"provider": "switch", "nodes": ",".join(self.slurm.node_names), "idle_timeout": 2}
        return {
            "cluster": "lab",
            "state_dir": "state",
            "poll_interval": 1,
            "lease": 4,
            "web": {"listen": self.url.removeprefix("http://")},
            "scheduler": {"conf": str(self.slurm.conf_path), "bin_dir": str(self.gates.folder)},
            "providers": {"switch": switch},
            "pools": {"main": pool},
        }


def _pairs(table):
    return [f"{json.dumps(key)} = {_toml(value)}" for key, value in table.items() if value is not None]


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(_pairs(value)) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(str(value) if isinstance(value, Path) else value, ensure_ascii=False)
