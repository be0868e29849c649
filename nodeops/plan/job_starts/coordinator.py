"""Calls this package's modules at the right points of a pass. The methods are in the order of their calls."""

from msgspec.structs import replace

from nodeops.model import JobGroup, PlannerState, Queue
from nodeops.packing.interface import JobOverrides, Placement
from nodeops.plan.job_starts.boot_outcomes import JobBoots
from nodeops.plan.job_starts.node_search import NodeSearches
from nodeops.plan.job_starts.stuck_jobs import JobTimers
from nodeops.plan.job_starts.unused_boots import UnusedBootBackoff
from nodeops.plan.job_starts.unused_by_owner import OwnerBackoff
from nodeops.plan.job_starts.wrong_pools import PoolsToAvoid
from nodeops.plan.resize.result import Needed
from nodeops.plan.resize.scaler import Scaler
from nodeops.plan.state.cluster import Cluster


class JobStarts:
    """Begins with what the last pass left in its `PlannerState`, and gives the next pass its part of that."""

    def __init__(self, cluster: Cluster) -> None:
        self._queue = cluster.snapshot.scheduler.queue
        pending = cluster.pending
        self._timers = JobTimers(cluster, pending)
        self._searches = NodeSearches(cluster, pending, self._timers)
        self._pools_to_avoid = PoolsToAvoid(cluster, pending)
        self._boots = JobBoots(cluster, pending)
        self._job_backoff = UnusedBootBackoff(cluster, pending)
        self._owner_backoff = OwnerBackoff(cluster, pending)

    def hold_back_request(self, job: str, pool: str) -> str:
        return self._job_backoff.hold_back_request(job, pool)

    def keep_search_nodes(self, scaler: Scaler) -> Needed:
        return self._searches.keep_nodes(scaler)

    def prepare_queue(self) -> tuple[Queue, JobOverrides]:
        """Hold back the jobs that must get no boot now. Returns the queue as the packing should see it."""
        left_out = self._timers.stuck() | self._searches.jobs()
        left_out |= self._owner_backoff.hold_back_jobs(left_out)
        allowed_tasks = self._job_backoff.hold_back_jobs(left_out)
        left_out.update(job for job, tasks in allowed_tasks.items() if tasks == 0)
        fewer_tasks = {job: tasks for job, tasks in allowed_tasks.items() if tasks > 0}
        queue = self._queue
        if fewer_tasks or self._pools_to_avoid.by_key:
            groups = [_with_fewer_tasks(group, fewer_tasks) for group in queue.groups]
            split = [part for group in groups for part in self._pools_to_avoid.split(group)]
            queue = replace(queue, groups=tuple(split))
        return queue, JobOverrides(alone=self._timers.alone(), left_out=left_out)

    def follow_placement(self, scaler: Scaler, needed: Needed, placement: Placement) -> Needed:
        """Time the jobs that have room, and search for those that are overdue. Returns the nodes that this adds.

        It also writes into `placement` why the jobs that were left out of the packing wait.
        """
        self._pools_to_avoid.forget_if_impossible(placement)
        self._owner_backoff.explain(placement)
        self._job_backoff.explain(placement)
        added = self._searches.take_steps(scaler, needed, placement)
        self._timers.update(placement)
        return added

    def count_unused_boots(self, scaler: Scaler, placement: Placement) -> None:
        """Last of all, when it is known which nodes start and stop."""
        searching, stuck = self._searches.jobs(), self._timers.stuck()

        def fails_to_start(job: str) -> bool:
            # Only on empty nodes. Room that the scheduler may be keeping for a wider job never counts as empty.
            is_overdue = placement.has_room.get(job, False) and self._timers.is_overdue(job)
            return is_overdue or job in searching or job in stuck

        outcomes = self._boots.follow(scaler.added, fails_to_start, searching)
        self._owner_backoff.update(outcomes)
        self._job_backoff.update(outcomes)

    def added_to(self, state: PlannerState) -> PlannerState:
        return replace(
            state,
            job_timers=self._timers.jobs,
            node_searches=self._searches.by_key,
            wrong_pools=self._pools_to_avoid.by_key,
            boots=self._boots.by_node,
            unused_boots=self._job_backoff.by_key,
            unused_by_owner=self._owner_backoff.by_owner,
        )


def _with_fewer_tasks(group: JobGroup, counts: dict[str, int]) -> JobGroup:
    jobs = tuple(replace(job, count=counts[job.id]) if job.id in counts else job for job in group.jobs)
    return replace(group, jobs=jobs)
