"""Whether a node has joined, and its state once it has, as the scheduler shows them."""

from nodeops.lifecycle import State
from nodeops.model import NodeRecord, SchedulerNode


def has_registered(record: NodeRecord, node: SchedulerNode) -> bool:
    """Whether this machine's daemon has been heard. A dead node can look up on its last one's word."""
    return node.registration not in ("", record.old_registration)


def service_state(node: SchedulerNode) -> tuple[State, str]:
    """The state of a node that has joined, and the reason for it."""
    if node.busy and not node.down:
        return State.BUSY, "running jobs"
    if node.claim:
        return State.DOWN, f"claimed in the scheduler: {node.claim}"
    if node.fault or not node.up:
        return State.DOWN, f"the scheduler has it down: {node.fault or 'no reason given'}"
    return State.IDLE, "running no job"
