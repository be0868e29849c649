"""Slurm with `demand = "scheduler"`: Slurm's power saving chooses the nodes, and nodeops carries that out.

    OFF ─► (Slurm allocates a job) ─► POWERING_UP ─► ON ─► POWERING_DOWN ─► OFF

Slurm gives a job its nodes while they are off. So a drain or a failed boot can kill a job that has not started,
and the limits can only be kept by withholding off nodes before Slurm chooses them.
"""

from nodeops.model import WITHHELD_REASON, Cause, NodeRecord, Power, SchedulerNode, Status, Work
from nodeops.model.lifecycle import State
from nodeops.rules.joining import has_been_up
from nodeops.rules.modes.base import ModeRules
from nodeops.rules.modes.replacements import must_restart_timeout, replacements_so_far
from nodeops.settings import Pool, Settings


def jobs_survive_requeue(node: SchedulerNode, settings: Settings) -> bool:
    """Whether every job on a node allows a requeue, and has not been requeued too often."""
    most = settings.policy.max_requeues
    return all(job.requeueable and max(job.restarts - job.excused_restarts, 0) < most for job in node.jobs)


def is_woken_for_launch_check(record: NodeRecord, node: SchedulerNode) -> bool:
    """Slurm is still powering it up for a check's boot that was refused or dropped, and has given it no job."""
    if record.launch_check is None or record.state is not State.OFF:
        return False
    return node.power is Power.POWERING_UP and not (node.busy or node.drained or node.admin_action)


class PowerSavingRules(ModeRules):
    off_reason = WITHHELD_REASON  # only such a node has a reason; a free one is just POWERED_DOWN
    allocates_before_boot = True

    def _work_to_park(
        self, record: NodeRecord, node: SchedulerNode, pool: Pool, drained: bool
    ) -> Work | None:
        if node.power is Power.ON:
            slurm_will_power_it_down = node.power_down_asap and not node.busy
            return None if slurm_will_power_it_down else Work.PARK
        if node.is_powering_up:
            # A drain would now kill the job that waits for it.
            return Work.PARK if node.drained and not node.busy else None
        if drained:
            is_withheld = node.drained and node.our_reason == self.parking_reason(record)
            return None if is_withheld else Work.WITHHOLD
        is_free = node.power is Power.OFF and not node.drained and not node.down
        return None if is_free else Work.PARK

    def may_park(self, gone_at: float, late_message_delay: float, now: float) -> bool:
        return True  # Slurm ignores the messages of a node that is powered down

    def is_parked(self, record: NodeRecord, node: SchedulerNode, pool: Pool, may_park: bool) -> bool:
        return bool(node.admin_action) or node.power is not Power.ON

    def work_to_start(self, record: NodeRecord, node: SchedulerNode, pool: Pool) -> Work | None:
        if node.power_up_pending and node.busy:
            return None
        if node.power is Power.POWERING_UP and must_restart_timeout(record, node):
            return Work.WAKE
        if node.power is Power.POWERING_UP:
            return super().work_to_start(record, node, pool)
        # Slurm refuses a machine that booted before the node was POWERING_UP.
        if parking := self.work_to_park(record, node, pool):
            return parking
        return Work.WAKE if node.power is Power.OFF and not node.busy else None

    def must_retry_start(self, node: SchedulerNode, settings: Settings) -> bool:
        return node.is_powering_up and not jobs_survive_requeue(node, settings)

    def has_ignored_machine(self, record: NodeRecord, node: SchedulerNode) -> bool:
        # For another job, it is simply a new cycle: the first job came and went between two polls.
        assert record.machine is not None
        waiting_jobs = [job.id for job in node.jobs] or [""]
        return record.machine.job in waiting_jobs and self.awaits_next_machine(record, node)

    def wants_node(self, record: NodeRecord, node: SchedulerNode, now: float) -> bool:
        return node.power is Power.POWERING_UP and not _has_just_lost_its_job(node)

    def request_keeps_node_on(self, job: str) -> bool:
        # A node that powers up for no job may be a spare of ours, and must still count as one.
        return bool(job)

    def is_allocated_while_off(self, node: SchedulerNode) -> bool:
        return node.power is Power.OFF and node.busy

    def is_about_to_change(self, record: NodeRecord, node: SchedulerNode) -> bool:
        if node.power_up_pending and node.busy:
            return True
        if node.power is Power.OFF:
            # Not if Slurm has only given it a job. ResumeProgram then asks for a poll, which ours would delay.
            return record.state is State.BOOTING and not node.drained
        return node.power is Power.ON and node.power_down_asap and not node.busy

    def can_requeue(self, node: SchedulerNode, settings: Settings) -> bool:
        if node.power is not Power.POWERING_UP or node.admin_action:
            return False
        return jobs_survive_requeue(node, settings)

    def work_to_keep_jobs_off(self, node: SchedulerNode) -> Work | None:
        if not node.jobs or node.power_down_asap or node.admin_action:
            return None
        # The request is safe for its jobs only once Slurm has marked the node POWERING_UP.
        return None if node.power is Power.OFF else Work.POWER_DOWN_ASAP

    def has_powered_down(self, record: NodeRecord, node: SchedulerNode) -> bool:
        if node.is_powering_up:
            return self.awaits_next_machine(record, node)
        return node.power in (Power.POWERING_DOWN, Power.OFF)

    def awaits_next_machine(self, record: NodeRecord, node: SchedulerNode) -> bool:
        """Between two polls, Slurm can power a node down, give it a new job, and begin to power it up again.

        The old machine is then still on. It can never join, since Slurm refuses one that booted before it asked.
        """
        if not node.is_powering_up or node.admin_action:
            return False
        if record.shutdown and record.shutdown.woken_again and not node.power_up_pending:
            return True
        return has_been_up(record, node) or _has_lost_machine_in_failed_boot(record)

    def may_be_on_for_repair(self, record: NodeRecord, node: SchedulerNode) -> bool:
        assert record.machine is not None
        we_started_it = bool(record.machine.launch)
        return bool(node.admin_action) and node.power is Power.OFF and not we_started_it

    def must_wake_again(self, record: NodeRecord, node: SchedulerNode, settings: Settings) -> bool:
        """See `replacements`. A machine that no other could follow stays on, since it is its job's only chance."""
        shutdown = record.shutdown
        if shutdown is None or shutdown.cause is not Cause.FAILED_BOOT or record.state is not State.DRAINING:
            return False
        if node.power is not Power.POWERING_UP or node.admin_action or jobs_survive_requeue(node, settings):
            return False
        if shutdown.woken_again or shutdown.kept_until or self.awaits_next_machine(record, node):
            return False
        return not record.must_not_boot and replacements_so_far(record, node) < settings.policy.max_requeues

    def has_missed_its_drain(self, record: NodeRecord, node: SchedulerNode) -> bool:
        # It was powering up for a job, which the drain would have killed.
        return record.shutdown is not None and not record.shutdown.drained and node.power is Power.ON


def _has_just_lost_its_job(node: SchedulerNode) -> bool:
    """A read takes the nodes first, and then the jobs. ResumeTimeout or a requeue can fall in between.

    The node then seems to be powering up for no job, and would get a machine although its job was held back.
    """
    return node.allocated and not node.jobs


def _has_lost_machine_in_failed_boot(record: NodeRecord) -> bool:
    machine, shutdown = record.machine, record.shutdown
    if machine is None or shutdown is None or shutdown.cause is not Cause.FAILED_BOOT:
        return False
    if machine.missing_since:
        return True
    return machine.reported is not None and machine.reported.status in (Status.STOPPED, Status.DYING)
