"""Finds jobs in the scheduler's view. Each index is built when it is first used, since most passes need none."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from functools import cached_property, lru_cache

from msgspec import json
from msgspec.structs import replace

from nodeops.model import Job, JobGroup, RunningJob, SchedulerNode, SchedulerView, Shape
from nodeops.model.jobs import job_number
from nodeops.plan.state.steady_nodes import SteadyNodes


def similar_key(group: JobGroup, owner: str) -> str:
    """The same for similar jobs: those of one user, account and QOS that ask for the same resources."""
    return f"{_digest(group.parts)} {owner}"


def request_key(job: str, pool: str) -> str:
    """Stands in for `similar_key` where the scheduler chooses the nodes. OAR may ask for one and name no job."""
    return f"job {job}" if job else f"pool {pool}"


@lru_cache(maxsize=65536)
def _digest(parts: tuple[Shape, ...]) -> str:
    # The reservations that a job would overlap change as time passes, while the job stays the same.
    lasting = [replace(shape, overlaps=()) for shape in parts]
    return hashlib.sha256(json.encode(lasting)).hexdigest()[:16]


def name_jobs(jobs: Sequence[str]) -> str:
    """Such as "job 7 and 2 more"."""
    return f"job {jobs[0]}" + (f" and {len(jobs) - 1} more" if len(jobs) > 1 else "")


class PendingJobs:
    def __init__(self, view: SchedulerView, steady: SteadyNodes, in_no_pool: Sequence[str]) -> None:
        self._view, self._steady, self._in_no_pool = view, steady, in_no_pool
        self._by_owner: dict[str, dict[str, list[Job]]] = {}  # by the digest of their shape

    @cached_property
    def by_id(self) -> dict[str, Job]:
        """The jobs that more nodes could start."""
        return {job.id: job for group in self._view.queue.groups for job in group.jobs}

    @cached_property
    def group_of(self) -> dict[str, JobGroup]:
        return {job.id: group for group in self._view.queue.groups for job in group.jobs}

    def running_on(self, is_chosen: Callable[[str], bool]) -> list[RunningJob]:
        """The jobs on the chosen nodes that are up, in no particular order, and some more than once."""
        nodes = {node.name: node for node in self._unsteady_nodes() if node.up and is_chosen(node.name)}
        # A job looks the same on all its nodes, so one of them is enough.
        for names in self._steady.nodes_of_job.values():
            if name := next(filter(is_chosen, names), None):
                nodes[name] = self._steady.busy[name]
        return [job for node in nodes.values() for job in node.jobs]

    @cached_property
    def holding_nodes(self) -> set[str]:
        """The ids of the jobs that hold a node."""
        on_others = {job.id for node in self._unsteady_nodes() for job in node.jobs}
        return self._steady.nodes_of_job.keys() | on_others

    @cached_property
    def running(self) -> set[str]:
        """The numbers of the jobs that hold a node."""
        return set(map(job_number, self.holding_nodes))

    @cached_property
    def nodes_given_to(self) -> dict[str, list[str]]:
        """By job, in no particular order: the nodes that the scheduler has allocated to it, or plans it on."""
        found = {job: list(nodes) for job, nodes in self._steady.nodes_of_job.items()}
        for node in self._unsteady_nodes():
            for job in node.given_to:
                found.setdefault(job, []).append(node.name)
        return found

    def keys_and_owners(self, jobs: Container[str]) -> dict[str, tuple[str, str]]:
        """By id, for those of some jobs that are in `by_id`. For many at once, this is quicker than that index."""
        found = {}
        for group in self._view.queue.groups:
            of_owner: dict[str, tuple[str, str]] = {}
            for job in group.jobs:
                if job.id in jobs:
                    if job.owner not in of_owner:
                        of_owner[job.owner] = (similar_key(group, job.owner), job.owner)
                    found[job.id] = of_owner[job.owner]
        return found

    def key_of(self, job: str) -> str:
        return similar_key(self.group_of[job], self.by_id[job].owner)

    def with_key(self, key: str) -> list[Job]:
        """Similar jobs, in rank order."""
        digest, _, owner = key.partition(" ")
        if digest not in self._by_owner:
            by_owner = self._by_owner[digest] = defaultdict(list)
            jobs = [job for group in self._groups.get(digest, ()) for job in group.jobs]
            for job in sorted(jobs, key=lambda job: job.rank):
                by_owner[job.owner].append(job)
        return self._by_owner[digest][owner]

    def why_blocked(self, job: str) -> str:
        """The reason why no node would start it, or any task of its array. Empty if there is none."""
        return self._blocked.get(job) or self._blocked_numbers.get(job_number(job), "")

    def is_blocked(self, job: str) -> bool:
        return job not in self.by_id and bool(self.why_blocked(job))

    def is_gone(self, job: str) -> bool:
        """It no longer waits: it has started or was cancelled."""
        return not self.awaits_nodes(job) and not self.why_blocked(job)

    def has_started(self, job: str, tasks: int) -> bool:
        """Whether it runs, or another of its tasks does, since it was seen with so many pending."""
        queued = self.by_id.get(job)
        fewer_are_pending = queued.pending < tasks if queued else self.is_gone(job)
        return fewer_are_pending and job_number(job) in self.running

    def has_run_on(self, job: str, node: SchedulerNode) -> bool:
        """Whether the work that a node has run was probably this job's."""
        if node.jobs:
            return any(job_number(each.id) == job_number(job) for each in node.jobs)
        return bool(job) and self.is_gone(job)

    def awaits_nodes(self, job: str) -> bool:
        """It is pending, or holds nodes that Slurm is powering up for it."""
        return job in self.by_id or job in self._blocked or job in self._on_nodes_powering_up

    @cached_property
    def _groups(self) -> dict[str, list[JobGroup]]:
        groups = defaultdict(list)
        for group in self._view.queue.groups:
            groups[_digest(group.parts)].append(group)
        return groups

    @cached_property
    def _blocked(self) -> dict[str, str]:
        return {job: wait.reason for wait in self._view.queue.blocked for job in wait.jobs}

    @cached_property
    def _blocked_numbers(self) -> dict[str, str]:
        return {job_number(job): reason for job, reason in self._blocked.items() if not job.isdecimal()}

    @cached_property
    def _on_nodes_powering_up(self) -> set[str]:
        return {job.id for node in self._unsteady_nodes() if node.is_powering_up for job in node.jobs}

    def _unsteady_nodes(self) -> list[SchedulerNode]:
        nodes = self._view.nodes
        return [nodes[name] for name in (*self._steady.others(), *self._in_no_pool) if name in nodes]
