"""The writes that are safe at each stage of Slurm's power saving: OFF, POWERING_UP, ON, POWERING_DOWN, and OFF."""

from collections.abc import Sequence

from nodeops.model import Power, SchedulerNode
from nodeops.schedulers.slurm.nodes.show_node import NodeText
from nodeops.schedulers.slurm.writes.drain import needs_drain, set_state
from nodeops.schedulers.slurm.writes.node_updates import NodeUpdates, has_flag, lacks_flags
from nodeops.schedulers.slurm.writes.temporary_reservation import read_allocated, temporarily_reserved


def park(updates: NodeUpdates, nodes: Sequence[SchedulerNode]) -> None:
    """Take each node one step toward POWERED_DOWN and free for jobs."""
    ours = [node for node in nodes if not node.admin_action]
    _begin_power_down(updates, ours)
    _finish_power_down(updates, ours)


def withhold(updates: NodeUpdates, nodes: Sequence[SchedulerNode], reason: str) -> None:
    off = [node for node in nodes if node.power in (Power.OFF, Power.POWERING_DOWN) and not node.busy]
    # That includes a node that is powering down: by the time of the drain it may be off, and have a job.
    drain_unless_allocated(updates, off, reason)


def drain_unless_allocated(updates: NodeUpdates, nodes: Sequence[SchedulerNode], reason: str) -> set[str]:
    """For empty nodes that are not up. Returns those that have got a job since the read, which a drain would end."""
    to_drain = [node for node in nodes if needs_drain(node, reason)]
    could_get_a_job = [node.name for node in to_drain if not node.drained]
    with temporarily_reserved(updates.commands, could_get_a_job):
        allocated = read_allocated(updates.commands, could_get_a_job)
        set_state(updates, "DRAIN", [node for node in to_drain if node.name not in allocated], reason)
    return allocated


def power_up(updates: NodeUpdates, nodes: Sequence[SchedulerNode]) -> None:
    names = [node.name for node in nodes if node.power is Power.OFF and not node.busy]
    updates.update(names, "State=POWER_UP", done=lacks_flags("POWERED_DOWN"))


def power_up_again(updates: NodeUpdates, nodes: Sequence[SchedulerNode]) -> None:
    """Slurm does nothing to a node that has come up meanwhile."""
    names = [node.name for node in _in_stage(nodes, Power.POWERING_UP)]
    updates.update(names, "State=POWER_UP", done=lacks_flags("POWERING_UP"))


def power_down_asap(updates: NodeUpdates, nodes: Sequence[SchedulerNode], reason: str) -> None:
    """A plain DRAIN would requeue or kill a job whose node is still powering up."""
    set_state(updates, "POWER_DOWN_ASAP", [node for node in nodes if not node.power_down_asap], reason)


def force_power_down(updates: NodeUpdates, nodes: Sequence[SchedulerNode]) -> None:
    """Slurm requeues their jobs, and powers them down."""
    updates.update([node.name for node in nodes], "State=POWER_DOWN_FORCE", done=_power_down_has_begun)


def _begin_power_down(updates: NodeUpdates, nodes: Sequence[SchedulerNode]) -> None:
    on = _in_stage(nodes, Power.ON)
    empty = [node.name for node in on if not node.busy]
    updates.update(empty, "State=POWER_DOWN", done=_power_down_has_begun)

    busy = [node for node in on if node.busy]
    cancelled_boots = [node for node in _in_stage(nodes, Power.POWERING_UP) if node.drained and not node.busy]
    force_power_down(updates, busy + cancelled_boots)


def _finish_power_down(updates: NodeUpdates, nodes: Sequence[SchedulerNode]) -> None:
    """RESUME ends the wait for SuspendTimeout, but only if the node is already POWERING_DOWN."""
    powering_down = [node.name for node in _in_stage(nodes, Power.POWERING_DOWN)]
    updates.update(powering_down, "State=RESUME", done=lacks_flags("DOWN", "POWERING_DOWN"))

    # RESUME and UNDRAIN would mark the node NOT_RESPONDING. Slurm refuses IDLE for one that has just got a job.
    off = [node for node in _in_stage(nodes, Power.OFF) if not node.busy]
    to_set_idle = [node.name for node in off if node.down or node.drained or node.not_responding]
    updates.update(to_set_idle, "State=IDLE", done=lacks_flags("DOWN", "DRAIN"))


def _in_stage(nodes: Sequence[SchedulerNode], stage: Power) -> list[SchedulerNode]:
    return [node for node in nodes if node.power is stage]


def _power_down_has_begun(text: NodeText) -> bool:
    return any(has_flag(flag)(text) for flag in ("POWER_DOWN", "POWERING_DOWN", "POWERED_DOWN"))
