"""The clusters that `power_saving` compares, and when each stage of a job's start ended on them."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from nodeops.formats import hostlist
from nodeops.host.programs import find_program
from tests.hooks.rig import BOOT_SECONDS, PROGRAMS, hooked_cluster, write_script
from tests.system.cluster import Cluster

_IDLE_SECONDS = 5
_COMMON = [
    "SchedulerParameters=batch_sched_delay=3",  # Slurm's default. The sandbox schedules sooner.
    # Without these two, Slurm 26.05 does not log the jobs that its backfill starts.
    "DebugFlags=Hetjob",
    "SlurmctldDebug=verbose",
]
_NODEOPS_DEFAULTS = ("poll_interval", "lease", "providers.switch.poll_interval", "providers.switch.list_lag")

# Each stage, and what ends it. Built-in power saving has no hook, tick or poll.
STAGES = {
    "allocate": "Slurm allocates the node",
    "resume": "Slurm runs ResumeProgram",
    "hook": "our hook exits",
    "tick": "the poll that finds the node begins",
    "poll": "the pass decides to boot it",
    "start": "the power switch is called",
    "boot": "slurmd registers",
    "configure": "Slurm finds the job's node ready",
    "launch": "the job's script runs",
}


def _nodes(count: int) -> list[str]:
    return [f"NodeName=c[1-{count}] CPUs=1 RealMemory=1000 State=CLOUD"]


@contextmanager
def built_in(count: int, *more: str) -> Iterator[Cluster]:
    lines = ["ResumeProgram={dir}/on", "SuspendProgram={dir}/off", f"SuspendTime={_IDLE_SECONDS}"]
    lines += ["PrivateData=cloud", *_COMMON, *more]
    with Cluster(
        _nodes(count), lines, files={"on": "#!/bin/sh\n", "off": "#!/bin/sh\n"}, start=False
    ) as cluster:

        def switch(command: Sequence[str]) -> str:
            return (
                f"exec </dev/null >/dev/null 2>&1; PATH={shlex.quote(cluster.slurm.env['PATH'])}\n"
                f'for node in $(scontrol show hostnames "$1"); do {shlex.join(command[:-1])} "$node"; done'
            )

        write_script(
            cluster.slurm.dir / "on", f"{note(cluster, 'resume', '$1')}\n{switch(cluster.power.start)}"
        )
        write_script(cluster.slurm.dir / "off", switch(cluster.power.stop))
        cluster.power.delay_boot(BOOT_SECONDS)
        yield cluster


@contextmanager
def with_nodeops(
    count: int, python: Path, *more: str, hooks: Sequence[str] = tuple(PROGRAMS)
) -> Iterator[Cluster]:
    """The nodeops that this Python has installed, at its defaults. `more` are lines for slurm.conf."""
    nodeops = [str(python), "-m", "nodeops"]
    settings = dict.fromkeys(_NODEOPS_DEFAULTS) | {
        "pools.main.demand": "scheduler",
        "pools.main.idle_timeout": _IDLE_SECONDS,
    }
    conf = ["PartitionName=main Nodes=ALL Default=YES SuspendTime=INFINITE", *_COMMON, *more]
    with hooked_cluster(_nodes(count), conf, settings, hooks, nodeops) as cluster:
        _note_hook_and_polls(cluster)
        cluster.up()
        yield cluster


def _note_hook_and_polls(cluster: Cluster) -> None:
    script = re.search(r"^ResumeProgram=(.*)", cluster.slurm.conf_path.read_text(), re.MULTILINE)
    assert script
    hook = shlex.join([*cluster.program, "--config", str(cluster.config), "hook", "resume"])
    write_script(
        Path(script[1]), f'{note(cluster, "resume", "$1")}\n{hook} "$1"\n{note(cluster, "hook", "$1")}'
    )
    # A poll begins by reading all the nodes. Any other read names some.
    scontrol = f'case "$*" in *"show node") {note(cluster, "tick", "all")} ;; esac; exec "$0" "$@"'
    cluster.gates.wrap(
        "scontrol", "/bin/sh", "-c", scontrol, find_program("scontrol", path=cluster.slurm.env["PATH"])
    )


def note(cluster: Cluster, stage: str, nodes: str) -> str:
    """A shell command that writes down the end of a stage."""
    return f'/bin/date "+%s.%N {stage} {nodes}" >>{cluster.dir}/times'


def noted(cluster: Cluster, stage: str) -> list[tuple[float, str]]:
    """Each time, with its hostlist."""
    lines = [line.split() for line in (cluster.dir / "times").read_text().splitlines()]
    return [(float(when), nodes) for when, what, nodes in lines if what == stage]


def ends_of_stages(cluster: Cluster, node: str, job: str) -> dict[str, float]:
    """In the order of STAGES."""
    ends = {
        "allocate": _logged(cluster, rf"(Allocate|Started) JobId={job} "),
        "start": next(line.time for line in cluster.power.journal() if line.node == node),
        "boot": _logged(cluster, f"Node {node} now responding"),
        "configure": _logged(cluster, f"Configuration for JobId={job} "),
    }
    for stage in ("resume", "hook", "launch"):
        if times := [when for when, nodes in noted(cluster, stage) if node in hostlist.expand(nodes)]:
            ends[stage] = times[0]
    if cluster.process:
        events = cluster.get(f"/events?nodes={node}")["items"]
        ends["poll"] = min(event["time"] for event in events if event["to"] == "booting")
        ends["tick"] = max(when for when, _ in noted(cluster, "tick") if when < ends["poll"])
    return {stage: ends[stage] for stage in STAGES if stage in ends}


def _logged(cluster: Cluster, pattern: str) -> float:
    """When slurmctld first logged this."""
    found = re.search(
        rf"^\[(\S+)\] .*{pattern}", (cluster.slurm.dir / "slurmctld.log").read_text(), re.MULTILINE
    )
    assert found, f"slurmctld has not logged {pattern!r}"
    return datetime.fromisoformat(found[1]).timestamp()
