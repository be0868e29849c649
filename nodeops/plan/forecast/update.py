"""Teaches each pool's forecast the jobs that have come and gone since the last pass."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct

from nodeops.model import CountedJobs, Forecast, Hardware, RecentJob, SchedulerNode
from nodeops.packing.job_size import sample_of
from nodeops.plan.forecast.learning import Learner
from nodeops.plan.forecast.new_jobs import Change, JobEvent, new_events, without_foreseen_jobs
from nodeops.plan.forecast.pool_choice import NO_POOL, PoolChooser
from nodeops.plan.state.boot_times import boot_time
from nodeops.plan.state.cluster import Cluster
from nodeops.settings import Settings


class Learned(Struct, frozen=True):
    forecasts: dict[str, Forecast]  # by pool
    counted: CountedJobs
    # The new jobs, by pool:
    arrived: Mapping[str, int] = {}
    started: Mapping[str, int] = {}
    started_warm: Mapping[str, int] = {}


def learn_from_new_jobs(cluster: Cluster, room_in: Callable[[str], int]) -> Learned:
    """`room_in(pool)` is how many of its nodes the new jobs found free."""
    settings, earlier = cluster.settings, cluster.snapshot.planner_state
    # A pool that has been given a fixed timer keeps what it has learned, in case it gets "auto" back.
    forecasts = {pool: forecast for pool, forecast in earlier.forecasts.items() if pool in settings.pools}
    events, counted = new_events(cluster.snapshot.scheduler.recent_jobs, earlier.counted_jobs, cluster.now)
    if any(pool.has_forecast for pool in settings.pools.values()):
        events, counted = without_foreseen_jobs(events, counted, cluster.snapshot.scheduler.queue.later)
    if not events:
        return Learned(forecasts, counted)

    learners = {
        name: Learner(
            forecasts.get(name, Forecast()), boot_time(cluster, name), len(pool.nodes), settings.zone
        )
        for name, pool in settings.pools.items()
        if pool.has_forecast
    }
    room = {pool: room_in(pool) for pool in settings.pools} | {NO_POOL: _idle_in_no_pool(cluster)}
    chooser = PoolChooser(settings, hardware_by_pool(settings, cluster.nodes, cluster.names_in_no_pool), room)
    arrived = teach(learners, chooser, events)
    forecasts |= {name: learner.forecast for name, learner in learners.items()}
    return Learned(forecasts, counted, arrived, *_count_starts(cluster, events))


def teach(learners: Mapping[str, Learner], chooser: PoolChooser, events: Iterable[JobEvent]) -> Counter[str]:
    """`learners` is by pool. Returns how many jobs arrived for each."""
    arrived: Counter[str] = Counter()
    for time, change, job, shape in events:
        if change is Change.ARRIVED:
            for pool, size, count in chooser.credit_arrival(job, shape):
                arrived[pool] += count
                if pool in learners:
                    learners[pool].arrived(time, size, count)
        elif job.nodes:
            ran_in, credit = chooser.where_it_ran(job, shape), chooser.would_serve(job, shape)
            if change is Change.ENDED and ran_in.pool in learners:
                learners[ran_in.pool].freed(ran_in.size.total)
            if learner := learners.get(credit.pool):
                learner.started()
                if change is Change.ENDED:
                    learner.ended(time, credit.size, time - job.started_at)
    return arrived


def hardware_by_pool(
    settings: Settings, nodes: Mapping[str, SchedulerNode], in_no_pool: Sequence[str]
) -> dict[str, list[Hardware]]:
    """The kinds of node in each."""
    names: dict[str, Sequence[str]] = {name: pool.nodes for name, pool in settings.pools.items()}
    names[NO_POOL] = in_no_pool
    return {
        pool: list(dict.fromkeys([nodes[name].hardware for name in sample_of(its_nodes) if name in nodes]))
        for pool, its_nodes in names.items()
    }


def _idle_in_no_pool(cluster: Cluster) -> int:
    others = [cluster.nodes[name] for name in cluster.names_in_no_pool]
    return sum(node.up and not node.busy and not node.drained for node in others)


def _count_starts(cluster: Cluster, events: list[JobEvent]) -> tuple[Counter[str], Counter[str]]:
    started: Counter[str] = Counter()
    warm: Counter[str] = Counter()
    for event in events:
        if event.change is Change.STARTED and event.job.nodes:
            pool = cluster.settings.pool_of.get(event.job.nodes[0], NO_POOL)
            started[pool] += 1
            warm[pool] += _started_warm(cluster, event.job)
    return started, warm


def _started_warm(cluster: Cluster, job: RecentJob) -> bool:
    machines = (cluster.records[name].machine for name in job.nodes if name in cluster.records)
    wanted_at = job.waiting_since or job.arrived_at
    return all(machine and machine.joined and machine.joined_at <= wanted_at for machine in machines)
