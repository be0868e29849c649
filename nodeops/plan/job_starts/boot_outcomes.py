"""Follows each machine that was booted for a job, until it runs something or is shut down unused.

A job can start and end between two polls. So a boot counts as unused only on evidence: its job was seen to stay
pending although the node was in service, or left the queue at a time when it cannot have run there.
"""

from collections.abc import Callable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from nodeops.model import Cause, SchedulerNode
from nodeops.model.jobs import job_number
from nodeops.model.lifecycle import ON, State
from nodeops.model.planner_state import JobBoot
from nodeops.plan.state.cluster import Cluster
from nodeops.plan.state.pending_jobs import PendingJobs, request_key
from nodeops.rules.idle_time import LAST_BUSY_RESET_SECONDS
from nodeops.rules.spot import is_preempted

# A job that the scheduler requeues as it launches holds its node for less than this.
_LAUNCH_SECONDS = 60


class BootOutcomes(Struct):
    used: list[tuple[JobBoot, SchedulerNode]] = []  # ran work, whoever's it was
    # The rest came up, and were shut down without being seen to run anything.
    unused: list[JobBoot] = []  # its job did not start on it
    cancelled: list[JobBoot] = []  # its job went before it could be judged
    may_have_run: list[JobBoot] = []  # its job ran elsewhere, or unseen


class JobBoots:
    def __init__(self, cluster: Cluster, pending: PendingJobs) -> None:
        self._cluster, self._pending = cluster, pending
        self.by_node = {} if cluster.snapshot.was_resumed else dict(cluster.snapshot.planner_state.boots)

    def follow(
        self, added: Mapping[str, str], fails_to_start: Callable[[str], bool], searching: set[str]
    ) -> BootOutcomes:
        """After a pass has decided what to start and stop.

        `added` are the nodes that it has added, with their jobs. `searching` are the jobs that have a node search.
        `fails_to_start(job)` is whether the job has had nodes for long enough that it should have started.
        """
        outcomes = BootOutcomes(used=self._take_used())
        self._note_successes(outcomes.used)
        for name, boot in self.by_node.items():
            if not boot.stopped_at:
                self.by_node[name] = self._follow_boot(name, boot, fails_to_start)
        self._excuse_incomplete_jobs()
        for boot in self._take_ended(searching):
            if boot.broke or not boot.up_at:
                continue  # a failed boot or a dead machine counts toward the pool's breaker instead
            if self._job_failed_to_start(boot):
                outcomes.unused.append(boot)
            elif boot.cancelled:
                outcomes.cancelled.append(boot)
            elif boot.job_ran or self._pending.is_gone(boot.job):
                outcomes.may_have_run.append(boot)
        if added:
            self._begin(added)
        return outcomes

    def _take_used(self) -> list[tuple[JobBoot, SchedulerNode]]:
        """Stop following the machines that have run something, and return them."""
        used = []
        for name, boot in list(self.by_node.items()):
            node = self._cluster.nodes.get(name)
            if node and not boot.stopped_at and self._has_machine(name) and self._has_run_work(boot, node):
                used.append((self.by_node.pop(name), node))
        return used

    def _take_ended(self, searching: set[str]) -> list[JobBoot]:
        """The same for those that were shut down. The nodes of one search are one try, so they wait for its end."""
        ended = [name for name, boot in self.by_node.items() if boot.stopped_at and boot.job not in searching]
        return [self.by_node.pop(name) for name in ended]

    def _begin(self, added: Mapping[str, str]) -> None:
        cluster, booting = self._cluster, State.BOOTING
        of_pending_jobs = self._pending.keys_and_owners(set(added.values()))
        scheduler_chosen = cluster.settings.scheduler_chosen
        for name, job in added.items():
            record = cluster.records[name]
            self.by_node.pop(name, None)
            if record.machine is None:
                continue
            by_scheduler = name in scheduler_chosen or job not in of_pending_jobs
            if not by_scheduler:
                key, owner = of_pending_jobs[job]
            elif job or record.has_power_request(True, cluster.now):
                key, owner = request_key(job, record.pool), f"pool {record.pool}"
            else:
                continue
            price, was_draining = cluster.prices.of_node(record), record.state is not booting
            self.by_node[name] = JobBoot(
                job, key, cluster.now, price, was_draining, by_scheduler, owner=owner
            )

    def _has_machine(self, name: str) -> bool:
        record = self._cluster.records.get(name)
        return bool(record and record.machine)

    def _has_run_work(self, boot: JobBoot, node: SchedulerNode) -> bool:
        if boot.by_scheduler and boot.job:
            # Slurm gives its job the node before the boot, so being busy with that job proves nothing at first.
            has_launched = boot.up_at > 0 and boot.up_at < self._cluster.now - _LAUNCH_SECONDS
            return any(has_launched or job.id != boot.job for job in node.jobs)
        if self._cluster.records[node.name].state is State.BOOTING:
            return False
        if node.busy:
            return True
        restarted_at = self._cluster.snapshot.scheduler.restarted_at
        was_reset = restarted_at > 0 and 0 <= node.last_busy - restarted_at <= LAST_BUSY_RESET_SECONDS
        return boot.up_at > 0 and node.last_busy != boot.last_busy and not was_reset

    def _note_successes(self, used: list[tuple[JobBoot, SchedulerNode]]) -> None:
        """Once a job has started, its other nodes and those of similar jobs no longer count as refused."""
        ran = [boot for boot, node in used if self._pending.has_run_on(boot.job, node)]
        jobs, keys = {boot.job for boot in ran}, {boot.key for boot in ran}
        for name, boot in self.by_node.items():
            if boot.key in keys:
                self.by_node[name] = replace(boot, refused=False, job_ran=boot.job_ran or boot.job in jobs)

    def _excuse_incomplete_jobs(self) -> None:
        """A job cannot use the nodes that the scheduler chose for it if one of them never came up."""
        lost = (each for each in self.by_node.values() if each.stopped_at and (each.broke or not each.up_at))
        keys = {boot.key for boot in lost if boot.by_scheduler and boot.job}
        for name, boot in self.by_node.items():
            if boot.key in keys:
                self.by_node[name] = replace(boot, broke=True)

    def _follow_boot(self, name: str, boot: JobBoot, fails_to_start: Callable[[str], bool]) -> JobBoot:
        cluster = self._cluster
        if name not in cluster.nodes or not self._has_machine(name):
            return replace(boot, stopped_at=cluster.now)
        record, node = cluster.records[name], cluster.nodes[name]
        assert record.machine is not None
        has_failed = record.shutdown and record.shutdown.cause in (Cause.FAILED_BOOT, Cause.DEAD, Cause.ZONE)
        if has_failed or is_preempted(record, node):
            return replace(boot, stopped_at=cluster.now, broke=True)
        is_in_service = node.up and not node.drained
        # Taking our drain off a node changes its `last_busy`, so that is noted only afterwards.
        if is_in_service and record.machine.joined and not boot.up_at:
            boot = replace(boot, up_at=cluster.now, last_busy=node.last_busy)
        if boot.by_scheduler:
            boot = self._follow_request(boot, node)
            self._look_again_after_launch(boot, node)
        else:
            # Later on, `last_busy` shows a job that ran between two polls. As the node joins, nothing does.
            has_just_joined = is_in_service and boot.up_at in (0, cluster.now)
            boot = self._follow_job(boot, fails_to_start, has_just_joined)
        return boot if record.state in ON else replace(boot, stopped_at=cluster.now)

    def _look_again_after_launch(self, boot: JobBoot, node: SchedulerNode) -> None:
        """If its job is still on the node by then, the boot counts as used."""
        if boot.job and boot.up_at and node.jobs:
            self._cluster.look_again_at(boot.up_at + _LAUNCH_SECONDS)

    def _follow_request(self, boot: JobBoot, node: SchedulerNode) -> JobBoot:
        """A job that leaves the queue before its node has come up cannot have run there."""
        if not boot.job or node.up or boot.up_at:
            return boot
        is_running = job_number(boot.job) in self._pending.running
        return replace(boot, cancelled=not is_running and not self._pending.awaits_nodes(boot.job))

    def _follow_job(
        self, boot: JobBoot, fails_to_start: Callable[[str], bool], has_just_joined: bool
    ) -> JobBoot:
        pending, job = self._pending, boot.job
        if job in pending.by_id:
            is_refused = boot.up_at and not boot.refused and fails_to_start(job)
            return replace(boot, refused=True) if is_refused else boot
        if reason := pending.why_blocked(job):
            return replace(boot, refused=True, reason=reason) if boot.up_at else boot
        if pending.awaits_nodes(job):
            # Slurm has given it nodes under power saving instead. If those cannot boot, it will be pending again.
            return replace(boot, refused=True) if boot.up_at else boot
        if job_number(job) in pending.running:
            return replace(boot, job_ran=True)
        if boot.job_ran or boot.refused:
            return boot
        # It was cancelled. If it is submitted again, this machine serves the new job.
        if similar := pending.with_key(boot.key):
            self._cluster.look_again_at(self._cluster.now)  # which may be overdue already
            return replace(boot, job=similar[0].id, cancelled=False)
        return replace(boot, job="", cancelled=not has_just_joined) if job else boot

    def _job_failed_to_start(self, boot: JobBoot) -> bool:
        """Whether its job failed to start on it. That is forgiven if the job has since started elsewhere."""
        if boot.by_scheduler:
            return not boot.job or self._pending.awaits_nodes(boot.job)
        if not boot.refused:
            return False
        job_ran = boot.job_ran or job_number(boot.job) in self._pending.running
        return not (job_ran and self._pending.is_gone(boot.job))
