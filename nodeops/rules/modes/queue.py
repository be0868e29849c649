"""Slurm with `demand = "queue"`: nodeops reads the pending jobs and chooses the nodes.

A node without a machine is DOWN with our reason, and Slurm returns it to service when its slurmd registers. If the
pool has a readiness check, the node is drained as well, and we lift the drain once the machine has passed.

A node that slurm.conf marks as CLOUD must also be powered down in Slurm, or Slurm would keep its last address.
"""

from nodeops.model import CloudState, NodeRecord, SchedulerNode, Work
from nodeops.rules.joining import awaits_check, has_been_up, has_registered
from nodeops.rules.modes.base import ModeRules
from nodeops.rules.modes.erased_reasons import ERASED
from nodeops.settings import Pool


class QueueRules(ModeRules):
    def _work_to_park(
        self, record: NodeRecord, node: SchedulerNode, pool: Pool, drained: bool
    ) -> Work | None:
        drained = drained or pool.ready is not None
        if node.cloud is CloudState.POWER_DOWN_PENDING:
            return None  # the next step is Slurm's
        if _is_cloud_node_still_on(node):
            return Work.WITHHOLD if drained else Work.PARK
        return super()._work_to_park(record, node, pool, drained)

    def is_parked(self, record: NodeRecord, node: SchedulerNode, pool: Pool, may_park: bool) -> bool:
        if _is_cloud_node_still_on(node) and not node.admin_action:
            return False
        return super().is_parked(record, node, pool, may_park)

    def work_to_start(self, record: NodeRecord, node: SchedulerNode, pool: Pool) -> Work | None:
        if node.cloud and (_is_cloud_node_still_on(node) or not node.down):
            return self.work_to_park(record, node, pool)
        return super().work_to_start(record, node, pool)

    def starts_at_once(self, node: SchedulerNode) -> bool:
        return not (node.up or node.cloud)

    def lacks_our_drain(self, record: NodeRecord, node: SchedulerNode, pool: Pool) -> bool:
        if node.our_reason == ERASED:
            return True
        # The drain is missing if `ready` is added to the settings in mid-boot, or if Slurm loses its state.
        if record.machine is None or not awaits_check(record.machine, pool):
            return False
        return not (node.drained or node.admin_action or node.busy or has_registered(record, node))

    def has_powered_down(self, record: NodeRecord, node: SchedulerNode) -> bool:
        if node.cloud not in (CloudState.POWERING_DOWN, CloudState.POWERED_DOWN):
            return False
        # A CLOUD node shows as powered down for all of its boot too, so only one that has been up counts.
        # If an administrator has it out of service, its machine may be on for repair.
        return has_been_up(record, node) and not node.admin_action


def _is_cloud_node_still_on(node: SchedulerNode) -> bool:
    return node.cloud is not None and node.cloud is not CloudState.POWERED_DOWN
