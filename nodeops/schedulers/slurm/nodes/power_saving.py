"""Reads where a node is in the cycle of Slurm's power saving."""

from collections.abc import Mapping

from msgspec.structs import replace

from nodeops.model import Power, SchedulerNode
from nodeops.schedulers.slurm.cluster.config import Config, Partition
from nodeops.schedulers.slurm.nodes.show_node import NodeText
from nodeops.schedulers.slurm.nodes.suspend_time import has_finite_timer

# A node may have several of these flags. The first counts.
_STAGES = (
    ("POWERING_DOWN", Power.POWERING_DOWN),
    ("POWERING_UP", Power.POWERING_UP),
    ("POWERED_DOWN", Power.OFF),
)


def with_power_state(
    node: SchedulerNode, text: NodeText, config: Config, partitions: Mapping[str, Partition]
) -> SchedulerNode:
    flags = text.state.split("+")
    return replace(
        node,
        power=next((power for flag, power in _STAGES if flag in flags), Power.ON),
        power_down_asap="POWER_DOWN" in flags,
        power_up_pending="POWER_UP" in flags,
        not_responding="POWERED_DOWN" in flags and "NOT_RESPONDING" in flags,
        has_idle_timer=has_finite_timer(
            node.name, node.hardware.partitions, config, partitions, text.suspend_time
        ),
    )
