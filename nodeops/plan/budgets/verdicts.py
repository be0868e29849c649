"""Goes through a placement in the order of the queue, and commits what each job may cost, or refuses it.

An allowed job's nodes are then opened to its time limit; see `time_limits`.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from operator import itemgetter

from nodeops.model import NO_TIME_LIMIT, Job
from nodeops.packing.interface import Allocation, Candidates, Placement, Tier
from nodeops.plan.budgets.balance import NO_LIMIT
from nodeops.plan.budgets.caps import Caps, Refusal
from nodeops.plan.budgets.time_limits import shortest_limit
from nodeops.plan.state.cluster import Cluster

_MOST_TURNS = 10  # how many long jobs at a time have a busy node opened to them
_WAIT_STEP_SECONDS = 600  # a wait is rounded up to this, so that its reservation seldom changes

_Claim = tuple[int, Callable[[], None]]  # a job's rank, and what judges it


def time_limit_of(job: Job) -> float:
    seconds = job.time_limit if job.longest_run is None else job.longest_run
    return seconds if 0 < seconds < NO_TIME_LIMIT else NO_LIMIT


class Verdicts:
    def __init__(
        self, cluster: Cluster, caps: Caps, placement: Placement, longest_refused: Mapping[str, Job]
    ) -> None:
        """`longest_refused` is, by pool, the job with the longest time limit that a budget keeps out of it."""
        self._cluster, self._caps, self._longest_refused = cluster, caps, longest_refused
        self._pending = cluster.pending
        self.refused: dict[str, Refusal] = {}  # by job
        self.refused_on: dict[str, Sequence[str]] = {}  # job -> the nodes
        self.allowed_tasks: dict[str, int] = {}  # by job
        self.open_to: dict[str, float] = {}  # by node: the longest time limit of its allowed jobs

        claims: list[_Claim] = [
            (each.jobs[0].rank, partial(self._judge_allocation, each)) for each in placement.allocations
        ]
        claims += [*self._wide_jobs(placement), *self._long_jobs(placement), *self._searches()]
        for _, judge in sorted(claims, key=itemgetter(0)):
            judge()

    # Jobs that have their nodes

    def _judge_allocation(self, allocation: Allocation) -> None:
        """Its jobs share their nodes, so one verdict often does for the next job too."""
        longest = 0.0  # of the time limits that are paid for
        is_paid_for_no_limit = False  # That counts as `assumed_time_limit`, and so not as the longest.
        refused: dict[float, Refusal] = {}  # by time limit, since the last job that was allowed
        for job in allocation.jobs:
            limit = time_limit_of(job)
            if is_paid_for_no_limit if limit == NO_LIMIT else limit <= longest:
                self._allow(job)
            elif refusal := refused.get(limit) or self._commit(allocation.nodes, limit):
                refused[limit] = refusal
                self._refuse(job, allocation.nodes, refusal)
            else:
                self._allow(job)
                refused.clear()
                if limit == NO_LIMIT:
                    is_paid_for_no_limit = True
                else:
                    longest = limit

    def _judge(self, job: Job, nodes: Sequence[str], wait: float = 0) -> bool:
        if refusal := self._commit(nodes, time_limit_of(job), wait):
            self._refuse(job, nodes, refusal)
            return False
        self._allow(job)
        return True

    def _commit(self, nodes: Sequence[str], limit: float, wait: float = 0) -> Refusal | None:
        """Pay for a job on these nodes, and open them to it. `wait` is the seconds until they are empty."""
        refusal = self._refuse_if_open_to_a_refused_job(nodes, wait) if limit == NO_LIMIT else None
        if refusal := refusal or self._caps.commit_job(nodes, limit, wait):
            return refusal
        for name in nodes:
            # Slurm's backfill keeps the job's turn only if it can see the job's end before the reservation.
            sees_the_wait = 0 < wait < NO_LIMIT and self._is_on(name)
            self.open_to[name] = max(limit + wait if sees_the_wait else limit, self.open_to.get(name, 0))
        return None

    def _allow(self, job: Job) -> None:
        self.allowed_tasks[job.id] = self.allowed_tasks.get(job.id, 0) + 1

    def _refuse(self, job: Job, nodes: Sequence[str], refusal: Refusal) -> None:
        if job.id not in self.refused:
            self.refused[job.id], self.refused_on[job.id] = refusal, nodes

    def _refuse_if_open_to_a_refused_job(self, nodes: Sequence[str], wait: float) -> Refusal | None:
        """Any reservation bars a job without a time limit. With none, Slurm may start a refused job there instead."""
        if not self._longest_refused:
            return None
        pools = {self._cluster.settings.pool_of.get(name) for name in nodes}
        rivals = [job for pool, job in self._longest_refused.items() if pool in pools]
        rival = max(rivals, key=time_limit_of, default=None)
        if rival is None or not (refusal := self._caps.commit_job(nodes, time_limit_of(rival), wait)):
            return None
        why = f"it has no time limit, so a node that is open to it could start job {rival.id}, which does not fit"
        return Refusal(refusal.cap, f"waits for {refusal.cap.in_words}: {why}")

    def _is_on(self, name: str) -> bool:
        record = self._cluster.records.get(name)
        return record is not None and record.machine is not None

    # Jobs that wait for busy nodes

    def _wide_jobs(self, placement: Placement) -> Iterator[_Claim]:
        for wide_job in placement.wide_jobs:
            if wide_job.starts_in is not None:
                job = self._pending.by_id[wide_job.job]
                yield job.rank, partial(self._judge_turn, job, wide_job.nodes, wide_job.starts_in)

    def _long_jobs(self, placement: Placement) -> Iterator[_Claim]:
        """A one-node job that is too long for the reservation would be overtaken for ever.

        Slurm gives each node that falls free to a shorter job before the next pass. So one busy node is opened to it.
        """
        shortest = shortest_limit(self._cluster.snapshot.planner_state.reserved)
        if shortest == NO_LIMIT:
            return
        waiting = []
        for each in placement.candidates:
            too_long = (job for job in each.jobs[each.placed :] if time_limit_of(job) > shortest)
            if each.width == 1 and (job := next(too_long, None)):
                waiting.append((job, each))
        taken: set[str] = set()
        for job, candidates in sorted(waiting, key=lambda each: each[0].rank)[:_MOST_TURNS]:
            if found := min(self._busy_nodes(candidates, taken), default=None):
                wait, name = found
                taken.add(name)
                yield job.rank, partial(self._judge_turn, job, [name], wait)

    def _busy_nodes(self, candidates: Candidates, taken: set[str]) -> Iterator[tuple[float, str]]:
        """Those under a cap, each with the seconds until it is empty."""
        cluster = self._cluster
        for pool in filter(self._caps.of_pool, candidates.offers):
            for offer in (offer for offers in candidates.offers[pool] for offer in offers):
                node = offer.node
                if offer.tier is Tier.ON and node.jobs and node.name not in taken:
                    yield max(job.ends_at or NO_LIMIT for job in node.jobs) - cluster.now, node.name

    def _judge_turn(self, job: Job, nodes: Sequence[str], wait: float) -> None:
        if wait > NO_TIME_LIMIT / 2:
            self._judge(job, nodes, NO_LIMIT)
        else:
            self._judge(job, nodes, math.ceil(max(wait, 0) / _WAIT_STEP_SECONDS) * _WAIT_STEP_SECONDS)

    # Jobs for which other nodes are being tried

    def _searches(self) -> Iterator[_Claim]:
        for search in self._cluster.snapshot.planner_state.node_searches.values():
            if job := self._pending.by_id.get(search.jobs[0]):
                nodes = [name for name in search.nodes if self._is_on(name)]
                yield job.rank, partial(self._judge_search, job, nodes, max(search.width, 1))

    def _judge_search(self, job: Job, nodes: list[str], width: int) -> None:
        """The newest nodes are opened first, as far as the money goes. The job has been tried on the oldest."""
        for end in range(len(nodes), 0, -width):
            if not self._judge(job, nodes[max(end - width, 0) : end]):
                self.allowed_tasks.pop(job.id, None)  # so that the search boots no more
                return
