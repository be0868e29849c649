"""Judges a run from the records of Slurm, the cloud and the power switch. It reads nothing of nodeops's."""

import math
import re
from collections import Counter
from itertools import combinations
from typing import NamedTuple

from tests.chaos.site import CROWD, MAX_PRICE, POOLS

_POOL_OF = {node: name for name, pool in POOLS.items() for node in pool.nodes}


class Violation(Exception):
    def __init__(self, kind, evidence):
        super().__init__(f"{kind}: {evidence}")
        self.kind = kind


class Life(NamedTuple):
    """One machine."""

    node: str
    born: float
    died: float = math.inf
    id: str = ""


class Run(NamedTuple):
    """One start of a job's script."""

    job: str
    nodes: list
    began: float
    ended: bool


class Promise(NamedTuple):
    """An accepted cancel."""

    node: str
    since: float
    until: float


def check_jobs(lives, runs, completions):
    for run in runs:
        for life in () if run.ended else lives:
            if life.node in run.nodes and life.born < run.began < life.died < math.inf:
                raise Violation(
                    "job killed", f"job {run.job} was running when its machine was stopped: {life}"
                )
    begun = Counter(run.job for run in runs)
    for line in completions:
        job, state, pool = re.search(r"JobId=(\d+).* JobState=(\S+) Partition=(\S+)", line).groups()
        # Slurm gives a job its nodes before they boot, and nodeops hands back those that get no machine.
        handed_back = POOLS[pool].demand == "scheduler" and state in ("NODE_FAIL", "REQUEUED", "PENDING")
        if begun[job] > 1 or not (state == "COMPLETED" or handed_back):
            raise Violation("job killed", f"it began {begun[job]} times, and Slurm logged: {line}")


def check_made_once(lives):
    by_node = {}
    for life in lives:
        by_node.setdefault(life.node, []).append(life)
    for node, its in by_node.items():
        for one, other in combinations(its, 2):
            if one.born < other.died and other.born < one.died:
                raise Violation("made twice", f"{node} had two machines at once: {one} and {other}")


def check_limits(lives):
    """Returns how often each limit was reached."""
    changes = [(life.born, 1, life) for life in lives] + [(life.died, -1, life) for life in lives]
    on, reached = Counter(), Counter()
    for when, step, life in sorted(changes):
        name = _POOL_OF[life.node]
        on[name] += step
        if step < 0 or name not in CROWD:
            continue
        price = sum(count * POOLS[each].price for each, count in on.items())
        for limit, used, most in ((name, on[name], POOLS[name].max_nodes), ("price", price, MAX_PRICE)):
            if used > most:
                raise Violation(
                    "limit passed", f"{limit} was {used}, over {most}, at {when:.2f}, with {life}"
                )
            reached[limit] += used == most
    return reached


def check_promises(lives, promises):
    for promise in promises:
        for life in lives:
            if life.node == promise.node and life.born < promise.since < life.died < promise.until:
                raise Violation("cancel ignored", f"{life} was stopped in spite of {promise}")


class Judge:
    def __init__(self, site):
        self._site, self._folder = site, site.cluster.slurm.dir
        self.promises = []
        self.overwritten = 0  # an administrator's drains that fell in the window between a read and a write

    def check(self):
        """Raises Violation, or returns what has happened so far."""
        # In this order, since a job that ends between the two reads must not look cut short.
        lives = self._lives()
        runs, completions = self._runs(), self._completions()
        check_made_once(lives)
        check_jobs(lives, runs, completions)
        check_promises(lives, list(self.promises))
        reached = check_limits(lives)
        done = sum("JobState=COMPLETED" in line for line in completions)
        return {
            "jobs": done,
            "requeued before they began": len(completions) - done,
            "boots": len(lives),
            "stops": sum(life.died < math.inf for life in lives),
            "limits reached": reached.total(),
            "drains overwritten in the window": self.overwritten,
        }

    def leftovers(self):
        """What keeps the cluster from being empty, with every node ready for its next boot."""
        site = self._site
        nodes = site.slurm("sinfo", "-h", "-N", "-O", "NodeList:|,StateComplete:|,Reason:").splitlines()
        found = {
            "jobs": site.slurm("squeue", "-h", "-o", "%i %P %T %r").splitlines(),
            "machines": sorted({*site.cluster.power.machines(), *site.cloud.nodes()}),
            "disks": site.cloud.leftovers(),
            "nodes": [line for line in nodes if not _is_parked(*line.split("|", 2))],
        }
        return {what: some for what, some in found.items() if some}

    def check_every_job_completed(self):
        last = {re.search(r"JobId=(\d+)", line)[1]: line for line in self._completions()}
        for line in last.values():
            if "JobState=COMPLETED" not in line:
                raise Violation("job killed", f"it never ran again: {line}")

    def _lives(self):
        cloud = self._site.cloud
        with cloud.lock:
            lives = [Life(each.node, each.made_at, each.gone_at or math.inf, each.id) for each in cloud.made]
        on = {}
        for line in self._site.cluster.power.journal():
            if line.changed and POOLS[_POOL_OF[line.node]].provider == "switch":
                if line.action == "on":
                    on[line.node] = line.time
                elif line.node in on:
                    lives.append(Life(line.node, on.pop(line.node), line.time))
        return lives + [Life(node, born) for node, born in on.items()]

    def _runs(self):
        runs = []
        for file in self._folder.glob("job-*.out"):
            starts = re.findall(r"^(\S+) ([\d.]+)\n(ended)?", file.read_text(), re.MULTILINE)
            job = file.stem.removeprefix("job-")
            runs += [Run(job, nodes.split(","), float(began), bool(end)) for nodes, began, end in starts]
        return runs

    def _completions(self):
        log = self._folder / "completions.log"
        return log.read_text().split("\n")[:-1] if log.exists() else []


def _is_parked(node, state, reason):
    flags = set(state.replace("*", "").lower().split("+")) - {"not_responding", "cloud"}
    if POOLS[_POOL_OF[node]].demand == "queue":
        return flags == {"down"} and reason.strip() == "nodeops: off"
    return flags == {"idle", "powered_down"} or reason.strip() == "nodeops: withheld"
