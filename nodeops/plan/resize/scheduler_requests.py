"""Where the scheduler chooses the nodes: boots those that it asks for, or requeues their jobs."""

from collections import Counter, defaultdict
from collections.abc import Callable

from msgspec import Struct

from nodeops.model import Cause, NodeRecord, SchedulerNode
from nodeops.model.lifecycle import State
from nodeops.plan.budgets.balance import seconds_left
from nodeops.plan.budgets.caps import Refusal
from nodeops.plan.resize.result import Needed
from nodeops.plan.resize.scaler import Scaler
from nodeops.plan.resize.shared_limits import alert_if_over_shared_limit
from nodeops.plan.state.cluster import Cluster
from nodeops.rules.boot_phases import START_RETRY_SECONDS
from nodeops.rules.modes import mode_of
from nodeops.rules.modes.slurm_power_saving import is_woken_for_launch_check, jobs_survive_requeue

# Given a job and a pool: why its request must wait because earlier boots for it went unused. Empty if it need not.
HoldBack = Callable[[str, str], str]


class AnsweredRequests(Struct, frozen=True):
    needed: Needed = {}
    to_requeue: dict[str, str] = {}  # node -> why it gets no machine
    held_back: set[str] = set()
    refused: set[str] = set()  # by a limit, a pause, a backoff or a breaker
    over_budget: dict[str, Refusal] = {}  # by job


def boot_requested_nodes(scaler: Scaler, hold_back: HoldBack) -> AnsweredRequests:
    """A job's nodes are all booted, or none of them."""
    cluster, answered = scaler.cluster, AnsweredRequests()
    # By job. A node that is wanted for no job is a request of its own, under its name.
    requests: dict[tuple[str, str], list[NodeRecord]] = defaultdict(list)
    for record, node, _ in cluster.managed_nodes_except_steady():
        if node.admin_action or not mode_of(node).wants_node(record, node, cluster.now):
            continue
        job = node.jobs[0].id if node.jobs else node.planned_for
        if record.state is not State.OFF:
            answered.needed.update(_keep_on(scaler, job, record, hold_back))
        elif is_woken_for_launch_check(record, node):
            if record.launch_check and record.launch_check.ended:
                answered.to_requeue[record.name] = "its launch check is over"  # this powers it down
        elif _can_boot(scaler, record, node):
            requests[job, "" if job else record.name].append(record)

    for (job, _), records in requests.items():
        nodes_of_job = cluster.records_given_to(job)
        if why := _hold_back(cluster, job, records, hold_back):
            # The job is not requeued, since Slurm would power up another node for it at once.
            answered.held_back.update(record.name for record in records)
            _note_wait(cluster, records, why)
        elif obstacle := _why_must_start_over(cluster, records, nodes_of_job) or _why_cannot_boot(
            scaler, job, records
        ):
            answered.to_requeue.update(_refuse(cluster, records, obstacle))
            answered.refused.update(record.name for record in records)
            alert_if_over_shared_limit(cluster, job, nodes_of_job)
        elif refusal := _commit_to_budgets(scaler, records):
            answered.to_requeue.update(_refuse(cluster, records, refusal.reason.removeprefix("waits for ")))
            if job:
                answered.over_budget[job] = refusal
        else:
            answered.needed.update(
                _boot(scaler, job, records, together=len(records) > 1 or len(nodes_of_job) > 1)
            )
    return answered


def _why_must_start_over(
    cluster: Cluster, records: list[NodeRecord], nodes_of_job: list[NodeRecord]
) -> str | None:
    """Some of the job's machines are in a zone that it is to leave. Only a requeue gets it other nodes."""
    leaving = [record for record in nodes_of_job if record.is_draining_for(Cause.ZONE)]
    return leaving[0].reason if leaving and _survive_requeue(cluster, records) else None


def _keep_on(scaler: Scaler, job: str, record: NodeRecord, hold_back: HoldBack) -> Needed:
    """For a requested node that has a machine already."""
    cluster, name = scaler.cluster, record.name
    reason = f"the scheduler wants it for job {job}" if job else "the scheduler wants it"
    if name in scaler.pools[record.pool].draining and not _hold_back(cluster, job, [record], hold_back):
        scaler.cancel_shutdown(name, reason, job)
    return {name: reason} if mode_of(cluster.nodes[name]).request_keeps_node_on(job) else {}


def _can_boot(scaler: Scaler, record: NodeRecord, node: SchedulerNode) -> bool:
    cluster = scaler.cluster
    if not mode_of(node).allocates_before_boot:
        return scaler.is_off(record.name)
    # A node that is drained and has no job is left over from a shutdown, and is about to be parked.
    if node.drained and not node.busy:
        return False
    return record.is_shown_by_read(cluster.read_at) and record.name not in cluster.lists.by_node


def _hold_back(cluster: Cluster, job: str, records: list[NodeRecord], hold_back: HoldBack) -> str:
    """At ResumeTimeout, Slurm requeues the jobs of a node that has not come up, or ends those that it cannot requeue.

    So nodes are never held back if they have another job too, or one that would be ended.
    """
    jobs = [each for record in records for each in cluster.nodes[record.name].jobs]
    if any(each.id != job or not each.requeueable for each in jobs):
        return ""
    return hold_back(job, records[0].pool)


def _why_cannot_boot(scaler: Scaler, job: str, records: list[NodeRecord]) -> str | None:
    cluster, first = scaler.cluster, records[0]
    boots = Counter(record.pool for record in records)
    shortage = scaler.headroom.first_shortage(boots)
    if shortage and (_survive_requeue(cluster, records) or not _may_try_anyway(scaler, records, boots)):
        pool = shortage.pool
        return f"needs {boots[pool]} of {pool}; {shortage.limit} leaves room for {shortage.room}"
    # OAR's requests that name no job come one by one, and a tripped breaker tries only the first.
    is_one_of_many = not job and not mode_of(cluster.nodes[first.name]).allocates_before_boot
    if is_one_of_many and not scaler.breaker_allows(first.pool):
        return f"the breaker of pool {first.pool} is trying another node"
    return None


def _commit_to_budgets(scaler: Scaler, records: list[NodeRecord]) -> Refusal | None:
    """Returns why they do not allow the boots. A job that a refusal would kill gets its nodes all the same.

    But Slurm let that job start at the first type's price. So it waits for a fallback that costs more to end.
    """
    if not scaler.caps:
        return None
    cluster = scaler.cluster
    names = [record.name for record in records]
    costs_more = any(scaler.headroom.pools[record.pool].surcharge for record in records)
    for limit in sorted({each for name in names for each in seconds_left(cluster.nodes[name], cluster.now)}):
        refusal = scaler.caps.commit_job(names, limit)
        if refusal and (costs_more or _survive_requeue(cluster, records)):
            return refusal
    return None


def _survive_requeue(cluster: Cluster, records: list[NodeRecord]) -> bool:
    return all(jobs_survive_requeue(cluster.nodes[record.name], cluster.settings) for record in records)


def _may_try_anyway(scaler: Scaler, records: list[NodeRecord], boots: Counter[str]) -> bool:
    """A backoff, a quota or a breaker is only our own guess, so a job that cannot go elsewhere may try again."""
    cluster = scaler.cluster
    if any(pool in cluster.stale_pools or cluster.why_paused(pool) for pool in boots):
        return False
    if scaler.configured_limit_on(boots):
        return False
    return all(cluster.now > record.failed_at + START_RETRY_SECONDS for record in records)


def _boot(scaler: Scaler, job: str, records: list[NodeRecord], together: bool) -> Needed:
    reason = f"the scheduler woke it for job {job}" if job else "the scheduler woke it"
    needed = {}
    for record in records:
        scaler.boot(record.name, reason, job, together)
        if mode_of(scaler.cluster.nodes[record.name]).request_keeps_node_on(job):
            needed[record.name] = reason
    return needed


def _refuse(cluster: Cluster, records: list[NodeRecord], why: str) -> dict[str, str]:
    """Returns the nodes whose jobs are to be requeued, each with the reason. The other nodes wait."""
    # If the provider has just refused one of them, its words say more than the backoff that followed.
    just_failed = [record for record in records if cluster.now - record.failed_at < START_RETRY_SECONDS]
    if just_failed and just_failed[0].reason:
        why = just_failed[0].reason
    is_stale = any(record.pool in cluster.stale_pools for record in records)
    may_requeue = _survive_requeue(cluster, records) and not is_stale
    to_requeue = {
        record.name: why
        for record in records
        if may_requeue and mode_of(cluster.nodes[record.name]).allocates_before_boot
    }
    _note_wait(cluster, [record for record in records if record.name not in to_requeue], why)
    return to_requeue


def _note_wait(cluster: Cluster, records: list[NodeRecord], why: str) -> None:
    for record in records:
        cluster.messages.note(record.name, f"the scheduler wants it, and it waits: {why}")
        cluster.look_again_at(cluster.now)
