"""No job is killed. Only the preemption of one of its own machines excuses an interruption."""

import math
from collections import defaultdict
from itertools import pairwise

from tests.chaos.judge.records import Violation
from tests.chaos.pools import LOOP_POOLS, POOL_OF, POOLS, STALE_AFTER

_REQUEUED = ("NODE_FAIL", "REQUEUED")


class Machines:
    def __init__(self, machines):
        self._by_node = defaultdict(list)
        for machine in sorted(machines):
            self._by_node[machine.node].append(machine)

    def under(self, nodes, time):
        """Each node's latest machine at that time. It may have gone, since Slurm is slow to notice that."""
        earlier = ([each for each in self._by_node[node] if each.started <= time] for node in nodes)
        return [its[-1] for its in earlier if its]

    def first_to_stop(self, run):
        under = self.under(run.nodes, run.began)
        return min(under, key=lambda machine: machine.stopped, default=None)

    def was_preempted_under(self, allocation):
        """sacct rounds down to whole seconds."""
        return any(
            each.preempted and each.stopped < allocation.end + 1
            for time in (allocation.start, allocation.start + 1, allocation.end)
            for each in self.under(_possible_nodes(allocation), time)
        )


def _possible_nodes(allocation):
    """If Slurm could not launch a job, the record has no length, and may be given the nodes of its next run."""
    return POOLS[allocation.pool].nodes if allocation.start == allocation.end else allocation.nodes


def _may_get_no_machine(allocation, resumes):
    """Under power saving a job has its nodes before they boot. So it does on a CLOUD node that is resumed while off."""
    pool = POOLS[allocation.pool]
    was_resumed = any(
        node in _possible_nodes(allocation) and allocation.start - STALE_AFTER < at < allocation.start + 1
        for node, at in resumes
    )
    return pool.demand == "scheduler" or (pool.provider == "cloud" and was_resumed)


def check_jobs(machines, runs, allocations, resumes=()):
    """`resumes` are an administrator's, and those of nodeops whose reservation expired, as (node, time).

    Returns the jobs that were preempted, and those requeued before they began.
    """
    machines = Machines(machines)
    runs_of = defaultdict(list)
    # The jobs that tempt a boot loop are never meant to end.
    for run in (run for run in runs if POOL_OF[run.nodes[0]] not in LOOP_POOLS):
        runs_of[run.job].append(run)
        machine = None if run.ended else machines.first_to_stop(run)
        if machine and machine.stopped < math.inf and not machine.preempted:
            raise Violation(
                "job killed", f"job {run.job} was running when its machine was stopped: {machine}"
            )

    preempted, requeued = set(), set()
    for each in allocations:
        if each.state in ("RUNNING", "COMPLETED") or each.pool in LOOP_POOLS:
            continue
        begun = [run for run in runs_of[each.job] if each.start <= run.began < each.end + 1]
        if each.state in _REQUEUED and machines.was_preempted_under(each):
            preempted.add(each.job)
        elif begun or each.state not in _REQUEUED or not _may_get_no_machine(each, resumes):
            raise Violation("job killed", f"its script began {len(begun)} times in {each}")
        else:
            requeued.add(each.job)
    return preempted, requeued


def check_each_completed_once(submitted, machines, runs, allocations):
    """At the end of a run. sacct may lack a job's earlier runs, so those are judged by its output."""
    completed = {each.job for each in allocations if each.state == "COMPLETED"}
    if unfinished := sorted(submitted - (completed & {run.job for run in runs if run.ended})):
        raise Violation("job killed", f"these never ran to their end: {', '.join(unfinished)}")
    machines = Machines(machines)
    for run, following in pairwise(sorted(runs, key=lambda run: (run.job, run.began))):
        if run.job == following.job and run.job in submitted:
            first = machines.first_to_stop(run)
            if not (first and first.preempted and first.stopped < following.began):
                raise Violation("job killed", f"it began twice without a preemption: {run} and {following}")
