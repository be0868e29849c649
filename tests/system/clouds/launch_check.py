"""Runs `nodeops check --launch` as its user does."""

import json
import os
import subprocess
from contextlib import contextmanager, suppress

import psutil

from tests.system.clouds.rig import cloud_cluster
from tests.system.cluster import NODEOPS

NODES = ["NodeName=n[1-3] CPUs=1 RealMemory=1000"]


def site(name="ec2", conf=(), start=True, **more):
    """Nothing but the check's own clean-up would stop a machine within a test."""

    def settings(cloud):
        pool = {"provider": "cloud", "nodes": "n[1-3]", "idle_timeout": "1d", "price_per_hour": 36}
        return {"pools": {"small": pool | {"launch": cloud.launch_settings()} | more}}

    return cloud_cluster(name, NODES, settings, conf, start=start)


def is_clean(cluster):
    return not cluster.cloud.nodes() and not cluster.cloud.leftovers()


def own_services(cluster):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_ours = {"nodeops.service.for_launch_check", str(cluster.config)} <= set(process.cmdline())
            # What it supervises has the same command line, but only it leads the session.
            if is_ours and process.pid == os.getsid(process.pid):
                found.append(process)
    return found


@contextmanager
def site_without_service(name="ec2", **more):
    with site(name, start=False, **more) as cluster:
        try:
            yield cluster
        finally:
            for process in own_services(cluster):
                process.terminate()
                process.wait(45)


def launch_check(cluster, pool, *options):
    """The exit code, and the report."""
    with running_launch_check(cluster, pool, *options) as process:
        return ending_of(process)


@contextmanager
def running_launch_check(cluster, pool, *options):
    argv = [*NODEOPS, "--config", str(cluster.config), "check", "--launch", pool, "--yes", "--json", *options]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A test run in the background, or under nohup, would pass on its ignored signals.
    argv = ["env", "--default-signal", *argv]
    with subprocess.Popen(argv, env=cluster.env, cwd=cluster.dir, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def await_line(process, words):
    seen = []
    for line in process.stderr:
        seen.append(line)
        if words in line:
            return
    raise AssertionError(f"it never said {words!r}:\n{''.join(seen)}{process.stdout.read()}")


def ending_of(process):
    output, progress = process.communicate(timeout=180)
    print(progress)
    assert '"launch"' in output, output + progress
    document = json.loads(output)
    assert document["ok"] == (process.returncode == 0)
    return process.returncode, document["launch"]


def results(report):
    return {stage["stage"]: stage["result"] for stage in report["stages"]}


def stage(report, name):
    return next(each for each in report["stages"] if each["stage"] == name)
