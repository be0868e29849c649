"""What the cloud, the power switch, Slurm's accounting and the jobs themselves have recorded."""

import math
import re
from datetime import datetime
from typing import NamedTuple

from tests.chaos.pools import POOL_OF, POOLS


class Violation(Exception):
    def __init__(self, kind, evidence):
        super().__init__(f"{kind}: {evidence}")
        self.kind = kind


class MachineSpan(NamedTuple):
    """When one machine was on."""

    node: str
    started: float
    stopped: float = math.inf
    id: str = ""
    preempted: bool = False

    @property
    def pool(self):
        return POOL_OF[self.node]


class Run(NamedTuple):
    """One start of a job's script."""

    job: str
    nodes: list
    began: float
    ended: bool


class Allocation(NamedTuple):
    """One time that Slurm gave a job nodes, in whole seconds. A requeued job has several."""

    job: str
    state: str
    nodes: list
    start: float
    end: float = math.inf
    time_limit: float = 60

    @property
    def pool(self):
        return POOL_OF[self.nodes[0]]


def seconds_within(spans, since, until):
    return sum(max(min(end, until) - max(start, since), 0) for start, end in spans)


def highest(history, since, until):
    """Of a setting, whose history is (time, value)."""
    earlier = [value for at, value in history if at <= since]
    return max(earlier[-1:] + [value for at, value in history if since < at <= until])


def read_machines(site):
    with site.cloud.lock:
        machines = [
            MachineSpan(each.node, each.made_at, each.gone_at or math.inf, each.id, each.id in site.preempted)
            for each in site.cloud.made
        ]
    on = {}
    for line in site.cluster.power.journal():
        if line.changed and POOLS[POOL_OF[line.node]].provider == "switch":
            if line.action == "on":
                on[line.node] = line.time
            elif line.node in on:
                machines.append(MachineSpan(line.node, on.pop(line.node), line.time))
    return machines + [MachineSpan(node, started) for node, started in on.items()]


def read_runs(site):
    runs = []
    for file in site.cluster.slurm.dir.glob("job-*.out"):
        # Slurm may write between a script's two lines.
        for start in re.split(r"^began ", file.read_text(), flags=re.MULTILINE)[1:]:
            nodes, began, *rest = start.split()
            runs.append(Run(file.stem.removeprefix("job-"), nodes.split(","), float(began), "ended" in rest))
    return runs


def read_allocations(site):
    fields = "--format=JobIDRaw,State,NodeList,Start,End,TimelimitRaw"
    argv = ("sacct", "--allusers", "--allocations", "--duplicates", "-nP", "--starttime=now-1days", fields)
    allocations = []
    for line in site.slurm(*argv, env={"SLURM_TIME_FORMAT": "%s"}).splitlines():
        job, state, nodes, start, end, minutes = line.split("|")
        if start.isdigit() and nodes != "None assigned":
            ended = int(end) if end.isdigit() else math.inf
            limit = 60 * int(minutes) if minutes.isdigit() else math.inf
            allocations.append(Allocation(job, state.split()[0], nodes.split(","), int(start), ended, limit))
    return allocations


def read_expired_fences(site):
    """When the reservations that kept jobs off resumed CLOUD nodes ran out, as (node, time)."""
    return expired_fences((site.cluster.slurm.dir / "slurmctld.log").read_text(errors="replace"))


def expired_fences(log):
    deleted = set(re.findall(r"delete_reservation complete for (nodeops-fence-\w+)", log))
    created = re.findall(r"Created reservation=(nodeops-fence-\w+) .*? nodes=(\S+) .*? end=(\S+)", log)
    return [
        (node, datetime.fromisoformat(end).timestamp())
        for name, nodes, end in created
        if name not in deleted
        for node in nodes.split(",")
    ]
