"""The pools that each pending job must stay out of, because a budget could not pay for it there."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property

from msgspec.structs import replace

from nodeops.model import Job, JobGroup, Queue
from nodeops.packing.interface import Candidates, Placement
from nodeops.plan.budgets.balance import NO_LIMIT
from nodeops.plan.budgets.caps import Caps, Refusal
from nodeops.plan.budgets.verdicts import Verdicts, time_limit_of
from nodeops.plan.state.cluster import Cluster

# Each pool, and whether the job may still share its busy nodes. Those are paid for already, at least in part.
_Pools = frozenset[tuple[str, bool]]
_NO_POOLS: _Pools = frozenset()


class Exclusions:
    def __init__(self, cluster: Cluster, caps: Caps, first: Placement) -> None:
        """`first` is the placement of the whole queue."""
        self._cluster, self._first = cluster, first
        self._pools: dict[str, _Pools] = {}  # by job; most jobs share theirs with many others
        self._tasks: dict[str, int] = {}  # by array: how many of its tasks are allowed
        self.refusals: dict[str, Refusal] = {}  # by job
        self.longest_refused: dict[str, Job] = {}  # by pool, of the jobs that have a time limit
        self._to_share = {
            name
            for cap in caps.all
            for name in cap.until_a_limit
            if (node := cluster.nodes[name]).used_cpus < node.hardware.cpus
        }
        self._pools_to_share = {cluster.settings.pool_of[name] for name in self._to_share}
        self._excluded_nodes = cache(self._find_excluded_nodes)
        self._with_pool = cache(self._find_with_pool)
        self._leave_no_pool = cache(_leave_no_pool)

    @cached_property
    def _candidates(self) -> dict[str, tuple[Job, frozenset[str]]]:
        """By id: each job, and the pools that could run it."""
        of_classes = [(each.jobs, frozenset(each.offers)) for each in self._first.candidates]
        return {job.id: (job, pools) for jobs, pools in of_classes for job in jobs}

    def add(self, verdicts: Verdicts, caps: Caps, placement: Placement) -> bool:
        """`caps` are as the verdicts have left them. Returns whether the queue must be packed again."""
        is_news = False
        for job, refusal in verdicts.refused.items():
            if job not in self._candidates:
                continue
            if tasks := verdicts.allowed_tasks.get(job):
                is_news |= self._tasks.get(job) != tasks
                self._tasks[job] = tasks
            else:
                is_news |= self._exclude_refused(job, refusal, verdicts.refused_on[job])

        # Without this, each packing would find only the next few jobs that do not fit.
        for candidates in placement.candidates:
            if candidates.placed < len(candidates.jobs):
                is_news |= self._exclude_unplaced(candidates, verdicts, caps)
        return is_news

    def _exclude_refused(self, job_id: str, refusal: Refusal, nodes: Sequence[str]) -> bool:
        """From the pools of the nodes that it was refused on. Returns whether that is new."""
        self.refusals[job_id] = refusal
        job, _ = self._candidates[job_id]
        pools = before = self._pools.get(job_id, _NO_POOLS)
        for name in nodes:
            if refusal.cap.price_of(name):
                pool, node = self._cluster.settings.pool_of[name], self._cluster.nodes.get(name)
                pools = self._with_pool(pools, pool, not (node and node.busy))
                self._note_if_longest(job, pool)
        self._pools[job_id] = pools
        return pools != before

    def _exclude_unplaced(self, candidates: Candidates, verdicts: Verdicts, caps: Caps) -> bool:
        capped = sorted(filter(caps.of_pool, candidates.offers), key=self._cluster.boot_price, reverse=True)
        # If it could also use nodes that cost nothing here, it might need only one of a pool's.
        nodes = candidates.width if len(capped) == len(candidates.offers) else 1

        def exclude(job: Job, pools: _Pools) -> tuple[_Pools, Refusal | None]:
            news = None
            for pool in capped:  # the cheapest comes last, and gives the reason
                if refusal := caps.refusal_in_pool(pool, nodes, time_limit_of(job)):
                    self._note_if_longest(job, pool)
                    if (more := self._with_pool(pools, pool, True)) != pools:
                        pools, news = more, refusal
            return pools, news

        is_news = False
        outcomes: dict[tuple[float, _Pools], tuple[_Pools, Refusal | None]] = {}  # for all the like jobs
        for job in candidates.jobs[candidates.placed :]:
            if job.id in verdicts.allowed_tasks or job.id in verdicts.refused:
                continue
            before = self._pools.get(job.id, _NO_POOLS)
            key = (time_limit_of(job), before)
            if key not in outcomes:
                outcomes[key] = exclude(job, before)
            pools, refusal = outcomes[key]
            if refusal:
                self._pools[job.id], self.refusals[job.id], is_news = pools, refusal, True
        return is_news

    def _find_with_pool(self, pools: _Pools, pool: str, may_share: bool) -> _Pools:
        may_share = may_share and pool in self._pools_to_share and (pool, False) not in pools
        return (pools - {(pool, True)}) | {(pool, may_share)}

    def _note_if_longest(self, job: Job, pool: str) -> None:
        longest = self.longest_refused.get(pool)
        if (time_limit_of(longest) if longest else 0) < time_limit_of(job) < NO_LIMIT:
            self.longest_refused[pool] = job

    def applied_to(self, queue: Queue) -> Queue:
        return replace(queue, groups=tuple(part for group in queue.groups for part in self._split(group)))

    def _split(self, group: JobGroup) -> Iterator[JobGroup]:
        by_pools: dict[_Pools, list[Job]] = {}
        for job in group.jobs:
            pools = self._pools.get(job.id, _NO_POOLS)
            if pools and self._leave_no_pool(pools, self._candidates[job.id][1]):
                continue
            allowed = replace(job, count=self._tasks[job.id]) if job.id in self._tasks else job
            by_pools.setdefault(pools, []).append(allowed)
        for key, jobs in by_pools.items():
            nodes = self._excluded_nodes(key)
            parts = tuple(replace(shape, excluded=shape.excluded + nodes) for shape in group.parts)
            yield replace(group, parts=parts, jobs=tuple(jobs))

    def _find_excluded_nodes(self, pools: _Pools) -> tuple[str, ...]:
        return tuple(
            name
            for pool, may_share in sorted(pools)
            for name in self._cluster.settings.pools[pool].nodes
            if not (may_share and name in self._to_share)
        )


def _leave_no_pool(excluded: _Pools, fitting: frozenset[str]) -> bool:
    return all((pool, False) in excluded for pool in fitting)
