"""In queue mode, Slurm erases the reason of a CLOUD node when it registers, even if the node stays drained.

A drain with no reason counts as an administrator's. So a node that booted under our own drain, for a readiness check
or because its shutdown began in mid-boot, would be left alone for ever with its machine on. To prevent that, its
record notes beforehand that the drain is ours.
"""

from msgspec.structs import replace

from nodeops.model import NO_REASON, CloudState, NodeRecord, SchedulerNode

ERASED = "its reason was erased"  # what `our_reason` is, until we have written a reason again


def noting_our_drain(record: NodeRecord, node: SchedulerNode) -> NodeRecord:
    """The record, with a note if our drain is on a CLOUD node that has yet to register."""
    if not (node.drained and node.our_reason) or node.cloud is not CloudState.POWERED_DOWN:
        return record
    if record.machine is None or record.machine.booted_drained:
        return record
    return record.with_machine(booted_drained=True)


def noting_coming_drain(record: NodeRecord, node: SchedulerNode) -> NodeRecord:
    """The same, for a drain that is about to be written. The node may register before the next poll shows it."""
    return record.with_machine(booted_drained=True) if node.cloud else record


def with_our_erased_reason(record: NodeRecord, node: SchedulerNode) -> SchedulerNode:
    """The node with ERASED as our reason, if what Slurm shows without a reason was our doing."""
    machine = record.machine
    if node.admin_action != NO_REASON or machine is None or machine.joined:
        return node
    if record.shutdown and machine.boot_error:
        # Under power saving too: a machine that `keep_failed` leaves on may register once its node is powered down.
        return replace(node, admin_action="", our_reason=ERASED)
    if not node.cloud:
        return node
    # Every boot begins on a node that we set down. A drain that we did not put there is an administrator's.
    if node.drained and not machine.booted_drained:
        return node
    return replace(node, admin_action="", our_reason=ERASED)
