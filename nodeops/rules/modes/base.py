"""The questions on which the modes differ. The answer here holds for every mode that does not give its own."""

from nodeops.model import BLACKLISTED_REASON, OFF_REASON, NodeRecord, SchedulerNode, Work
from nodeops.model.lifecycle import State
from nodeops.rules.joining import has_registered
from nodeops.settings import Pool, Settings


class ModeRules:
    # Our reason on a node that has no machine, where the scheduler shows one.
    off_reason = OFF_REASON
    # The scheduler gives a job its nodes while they are off. Such a job must be requeued if they cannot boot.
    allocates_before_boot = False
    # The scheduler plans only on nodes that are not withheld, and asks for a boot only once it has a plan.
    plans_before_boot = False
    # We tell the scheduler each machine's address.
    takes_addresses = True
    # We can reserve its nodes, and so keep long jobs off them.
    takes_reservations = True
    # The scheduler hears from a machine's daemon. If not, only the readiness check shows that it has booted.
    hears_from_machines = True

    # A node without a machine. To park it is to leave it ready for its next boot, and unable to get a job before.

    def parking_reason(self, record: NodeRecord) -> str:
        """Our reason for the scheduler to show."""
        wont_stop = record.state is State.BLACKLISTED and record.has_machine
        return BLACKLISTED_REASON if record.must_not_boot or wont_stop else self.off_reason

    def work_to_park(
        self, record: NodeRecord, node: SchedulerNode, pool: Pool, withhold: bool = False
    ) -> Work | None:
        """None if it is parked, is an administrator's, or waits for the scheduler's next step."""
        if node.admin_action:
            return None
        return self._work_to_park(record, node, pool, withhold or record.must_not_boot)

    def _work_to_park(
        self, record: NodeRecord, node: SchedulerNode, pool: Pool, drained: bool
    ) -> Work | None:
        if node.down and node.drained == drained and node.our_reason == self.parking_reason(record):
            return None
        return Work.WITHHOLD if drained else Work.PARK

    def may_park(self, gone_at: float, late_message_delay: float, now: float) -> bool:
        """Whether our drain may come off a node whose machine is gone.

        A destroyed machine's last message can reach Slurm late. Slurm would put the parked node back into
        service, and give it a job. Our drain prevents that until no such message can come.
        """
        return now >= gone_at + late_message_delay

    def is_parked(self, record: NodeRecord, node: SchedulerNode, pool: Pool, may_park: bool) -> bool:
        """Whether a node whose machine is gone can be booted again."""
        return may_park and self.work_to_park(record, node, pool) is None

    def is_up_on_new_machine(self, record: NodeRecord, node: SchedulerNode) -> bool:
        """Up, and not just because the scheduler has yet to miss its last machine."""
        return node.up and node.registration != record.old_registration

    def runs_unknown_machine(self, record: NodeRecord, node: SchedulerNode) -> bool:
        """For a node that we have no machine for: whether it may be up on one that we cannot see."""
        return self.is_up_on_new_machine(record, node) and not record.shutdown

    # A boot

    def work_to_start(self, record: NodeRecord, node: SchedulerNode, pool: Pool) -> Work | None:
        """For BootPhase.UNSENT: START, or what the scheduler must be told first. None to wait."""
        if node.up or (pool.ready and not node.drained):
            return self.work_to_park(record, node, pool)
        return Work.START

    def starts_at_once(self, node: SchedulerNode) -> bool:
        """Whether `work_to_start` is sure to say START, in a pool without a readiness check."""
        return False

    def seems_to_have_booted(self, record: NodeRecord, node: SchedulerNode, pool: Pool) -> bool:
        """Whether it is time for the readiness check, or to put the node into service."""
        return has_registered(record, node)

    def lacks_our_drain(self, record: NodeRecord, node: SchedulerNode, pool: Pool) -> bool:
        """Whether we must drain a booting node again, or it would get jobs before its readiness check."""
        return False

    def must_retry_start(self, node: SchedulerNode, settings: Settings) -> bool:
        """Whether a failed start is tried again on this same node, because its job cannot go elsewhere."""
        return False

    def has_ignored_machine(self, record: NodeRecord, node: SchedulerNode) -> bool:
        """Whether the scheduler heard from the new machine, and still waits for one."""
        return False

    # What the scheduler decides by itself

    def wants_node(self, record: NodeRecord, node: SchedulerNode, now: float) -> bool:
        """Whether it has asked for the node to be on."""
        return False

    def request_keeps_node_on(self, job: str) -> bool:
        """Whether a node that it wants, for this job or for none, counts as needed."""
        return True

    def is_allocated_while_off(self, node: SchedulerNode) -> bool:
        """Whether it has given the node a job, and is about to ask for its boot."""
        return False

    def is_about_to_change(self, record: NodeRecord, node: SchedulerNode) -> bool:
        """Whether its next step with the node is a moment away, so that the next poll is worth hurrying."""
        return False

    def can_requeue(self, node: SchedulerNode, settings: Settings) -> bool:
        """Whether the jobs that wait for the node to boot can be sent back to the queue now."""
        return False

    def work_to_keep_jobs_off(self, node: SchedulerNode) -> Work | None:
        """For a node that has been given jobs, and must get no others."""
        return None

    def has_powered_down(self, record: NodeRecord, node: SchedulerNode) -> bool:
        """Whether it has powered the node down, so that no job can start on the present machine."""
        return False

    def awaits_next_machine(self, record: NodeRecord, node: SchedulerNode) -> bool:
        """Whether it is done with the present machine, and is already powering the node up again."""
        return False

    def may_be_on_for_repair(self, record: NodeRecord, node: SchedulerNode) -> bool:
        """Whether a machine under a powered-down node may be an administrator's, and must be left on."""
        return False

    def is_down_on_purpose(self, record: NodeRecord, node: SchedulerNode, now: float) -> bool:
        """Whether a node that is down with its machine on is so on purpose, and must not be taken for dead."""
        return False

    # A shutdown

    def must_wake_again(self, record: NodeRecord, node: SchedulerNode, settings: Settings) -> bool:
        """Whether the scheduler must be told to await a new machine, so that a failed one can be stopped."""
        return False

    def has_missed_its_drain(self, record: NodeRecord, node: SchedulerNode) -> bool:
        """Whether our drain had to be put off, and can be written now."""
        return False

    def work_to_mark_wont_stop(self, node: SchedulerNode) -> Work | None:
        """For a node whose machine will not stop, if the scheduler would otherwise take it for a free one."""
        return None
