"""Has nodes up on time for what is known to be coming: jobs with a begin time, and reservations."""

import math
from collections import defaultdict
from collections.abc import Container, Mapping

from msgspec.structs import replace

from nodeops.model import Job, JobGroup, LaterJobs, Queue, Shape
from nodeops.packing.interface import Assignment, JobOverrides, Offer
from nodeops.plan.budgets.admission import Admission
from nodeops.plan.resize.result import Needed
from nodeops.plan.resize.scaler import Scaler
from nodeops.plan.state.boot_times import LEAD_TIMES_TO_STAY, first_lead_time, lead_times_by_pool
from nodeops.plan.state.cluster import Cluster
from nodeops.plan.state.pending_jobs import request_key, similar_key


def boot_for_reservations(scaler: Scaler, may_boot: bool) -> Needed:
    """Once a reservation has begun, its nodes stay on as an administrator's, unless `stop_when_reserved` is set."""
    cluster = scaler.cluster
    needed: Needed = {}
    if not cluster.settings.policy.boot_for_reservations:
        return needed
    pools, pool_of, lead_times = cluster.settings.pools, cluster.settings.pool_of, lead_times_by_pool(cluster)
    for reservation in cluster.snapshot.scheduler.coming_reservations:
        reason = f"needed for reservation {reservation.name}, which is about to begin"
        for name in reservation.nodes:
            if name in pool_of and name in cluster.nodes and not pools[pool_of[name]].stop_when_reserved:
                lead = lead_times[pool_of[name]]
                if _have_up(scaler, name, reservation.start, lead, reason, may_boot):
                    needed[name] = reason
    return needed


def boot_for_later_jobs(
    scaler: Scaler, taken: Container[str], turn_at: Mapping[str, float], may_boot: bool
) -> Needed:
    """They are placed as if their time had come, on the nodes that are not `taken` by the jobs that wait now.

    `turn_at` is, for the nodes that are kept for a wide job, when that is to start.
    """
    cluster = scaler.cluster
    needed: Needed = {}
    if not cluster.snapshot.scheduler.queue.later:
        return needed
    pool_of, lead_times = cluster.settings.pool_of, lead_times_by_pool(cluster)
    notices = [
        max(LEAD_TIMES_TO_STAY * lead, first_lead_time(cluster, pool)) for pool, lead in lead_times.items()
    ]
    soon = _beginning_within(cluster, max(notices, default=0))
    if not soon:
        return needed
    begin_at = {job.id: later.begin_at for later in soon for job in later.group.jobs}
    offers = [_as_at(soon[0].begin_at, offer) for offer in scaler.offers() if offer.node.name not in taken]
    admission = Admission(cluster, scaler.caps, JobOverrides(), wide_job_rules=None)
    placement = admission.try_placing(_as_a_queue(cluster, soon, turn_at), offers, scaler.headroom)
    for name, assignment in placement.used.items():
        if name in pool_of:
            reason = f"needed for job {assignment.job}, whose begin time is near"
            was_off = scaler.is_off(name)
            if _have_up(scaler, name, begin_at[assignment.job], lead_times[pool_of[name]], reason, may_boot):
                needed[name] = reason
                if was_off and assignment.together:
                    _launch_with_its_job(cluster, name, assignment)
    return needed


def _launch_with_its_job(cluster: Cluster, name: str, assignment: Assignment) -> None:
    """On a cloud, a multi-node job's machines are launched whole, in one zone."""
    record = cluster.records[name]
    if cluster.settings.provider_of(record.pool).is_cloud:
        cluster.put(record.with_machine(job=assignment.job, task=assignment.task, together=True))


def _have_up(scaler: Scaler, name: str, needed_at: float, lead: float, reason: str, may_boot: bool) -> bool:
    """Boot a node if the time has come for that. Returns whether it must now be on."""
    cluster, is_off = scaler.cluster, scaler.is_off(name)
    if scaler.caps.is_low(cluster.records[name].pool):
        return False
    due_at = needed_at - lead * (1 if is_off else LEAD_TIMES_TO_STAY)
    if cluster.now < due_at and not _has_booted_too_early(cluster, name, needed_at):
        cluster.look_again_at(due_at)
        return False
    return (may_boot or not is_off) and scaler.add_node(name, reason)


def _has_booted_too_early(cluster: Cluster, name: str, needed_at: float) -> bool:
    """A pool's first boot may show that `boot_time` is far too long. The node must not be stopped for that."""
    record = cluster.records[name]
    # A machine that was booted for a job only happens to be on, as when Slurm requeues that job with a begin time.
    if record.machine is None or record.machine.job:
        return False
    return record.machine.started_at >= needed_at - first_lead_time(cluster, record.pool)


def _beginning_within(cluster: Cluster, seconds: float) -> list[LaterJobs]:
    soon = []
    for later in cluster.snapshot.scheduler.queue.later:
        if cluster.now < later.begin_at - seconds:
            cluster.look_again_at(later.begin_at - seconds)
            break
        soon.append(later)
    return soon


def _as_a_queue(cluster: Cluster, soon: list[LaterJobs], turn_at: Mapping[str, float]) -> Queue:
    """In the order of their begin times.

    A job that has left a boot unused is left out. One that fails at each launch is requeued with a begin time two
    minutes away, and would otherwise keep a node on for ever.
    """
    unused_boots = cluster.snapshot.planner_state.unused_boots
    by_shape: dict[tuple[Shape, ...], list[Job]] = defaultdict(list)
    kept, first_turn_at = tuple(sorted(turn_at)), min(turn_at.values(), default=math.inf)
    jobs = [(later, job) for later in soon for job in later.group.jobs]
    for rank, (later, job) in enumerate(jobs):
        if not unused_boots.keys().isdisjoint((similar_key(later.group, job.owner), request_key(job.id, ""))):
            continue
        parts = later.group.parts
        if later.begin_at + job.time_limit >= first_turn_at:
            parts = tuple(replace(part, excluded=part.excluded + kept) for part in parts)
        by_shape[parts].append(replace(job, rank=rank))
    return Queue(tuple(JobGroup(parts, tuple(alike)) for parts, alike in by_shape.items()))


def _as_at(time: float, offer: Offer) -> Offer:
    """Its node is empty by then, if all its jobs reach their time limits before."""
    node = offer.node
    jobs_end_in_time = node.jobs and all(0 < job.ends_at <= time for job in node.jobs)
    if not (jobs_end_in_time or node.job_has_just_ended):
        return offer
    return replace(
        offer, node=replace(node, allocated=False, jobs=(), used_cpus=0, used_memory_mb=0, used_gres=())
    )
