"""A private Slurm that calls the hooks, for the system tests and the benchmark."""

import shlex
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.system.cluster import NODEOPS, Cluster

PROGRAMS = {
    "resume": "ResumeProgram",
    "suspend": "SuspendProgram",
    "resume-fail": "ResumeFailProgram",
    "prolog": "PrologSlurmctld",
    "epilog": "EpilogSlurmctld",
}
# Slurm ignores a slurmd that starts in the second of its request.
BOOT_SECONDS = 1.1
POWER_SAVING = ["SuspendTime=600", "SuspendTimeout=300", "ResumeTimeout=300", "PrivateData=cloud"]


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@contextmanager
def hooked_cluster(nodes, conf, settings, hooks=tuple(PROGRAMS), nodeops=NODEOPS):
    """A Cluster that is not yet up. `nodeops` is the command of the service and of the hooks."""
    with tempfile.TemporaryDirectory() as name:
        scripts = {hook: Path(name, hook) for hook in hooks}
        for script in scripts.values():
            write_script(script, "")
        lines = [*POWER_SAVING, *(f"{PROGRAMS[hook]}={script}" for hook, script in scripts.items()), *conf]
        with Cluster(nodes, lines, settings=settings, start=False) as cluster:
            cluster.program = nodeops
            for hook, script in scripts.items():
                command = shlex.join([*nodeops, "--config", str(cluster.config), "hook", hook])
                write_script(script, f'NODEOPS_HOOK_LOG={cluster.dir}/hooks.log exec {command} "$@"')
            cluster.power.delay_boot(BOOT_SECONDS)
            yield cluster


def waiting_prologs(config):
    """Job id -> process, for the prologs of these settings that wait for the poller."""
    found = {}
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or [""]
        if words[0] == "nodeops-prolog" and str(config) in words:
            with suppress(psutil.Error, KeyError):
                found[process.environ()["SLURM_JOB_ID"]] = process
    return found
