"""What differs between the three modes. Limits, spares, shutdowns and the blacklist are the same in all.

| Mode                 | Who chooses the nodes | A node without a machine is    | A job gets the node      |
|----------------------|-----------------------|--------------------------------|--------------------------|
| `queue`              | nodeops               | DOWN, with our reason          | after its machine joins  |
| `slurm_power_saving` | Slurm                 | POWERED_DOWN                   | before its machine boots |
| `oar`                | OAR                   | Absent, on standby             | after we say it is up    |

The planner and the workers ask `mode_of(node)`, and do not read `node.power`, `node.cloud` or `node.is_oar`.
The exception is `plan.observe.steadiness`, for speed.
"""

from nodeops.model import Mode, SchedulerNode
from nodeops.rules.modes.base import ModeRules
from nodeops.rules.modes.oar import OarRules
from nodeops.rules.modes.queue import QueueRules
from nodeops.rules.modes.slurm_power_saving import PowerSavingRules

__all__ = ["ModeRules", "mode_of"]

_RULES = {Mode.QUEUE: QueueRules(), Mode.SLURM_POWER_SAVING: PowerSavingRules(), Mode.OAR: OarRules()}


def mode_of(node: SchedulerNode) -> ModeRules:
    return _RULES[node.mode]
