"""Notes the restarts of the jobs that run on cloud machines; `rules.restarts` says why."""

from nodeops.plan.state.cluster import Cluster

_MOST_WAITING_JOBS = 10_000


def restarts_to_excuse(cluster: Cluster) -> dict[str, int]:
    """By job: its restarts when it last ran, and one for the end of that run."""
    settings = cluster.settings
    if not any(pool.scheduler_chooses for pool in settings.pools.values()):
        return {}
    on_clouds = {name for name in settings.pools if settings.provider_of(name).is_cloud}
    if not on_clouds:
        return {}

    def is_on_a_cloud(node: str) -> bool:
        return settings.pool_of.get(node) in on_clouds and node in cluster.nodes

    running = {
        job.id: job.restarts + 1
        for job in cluster.pending.running_on(is_on_a_cloud)
        if job.requeueable and not (job.configuring or job.completing)
    }
    waiting = [
        (job, restarts)
        for job, restarts in cluster.snapshot.planner_state.excused_restarts.items()
        if job not in running and (job in cluster.pending.holding_nodes or not cluster.pending.is_gone(job))
    ]
    # The tasks of a large array do not seem gone while others of it wait.
    return dict(waiting[-_MOST_WAITING_JOBS:]) | running
