"""A joined node's state, as the scheduler shows it."""

from nodeops.lifecycle import State
from nodeops.model import SchedulerNode


def service_state(node: SchedulerNode) -> tuple[State, str]:
    """The state of a node that has joined, and the reason for it."""
    if node.busy and not node.down:
        return State.BUSY, "running jobs"
    if node.claim:
        return State.DOWN, f"claimed in the scheduler: {node.claim}"
    if node.fault or not node.up:
        return State.DOWN, f"the scheduler has it down: {node.fault or 'no reason given'}"
    return State.IDLE, "running no job"
