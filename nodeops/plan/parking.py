"""How a node without a machine must stand in the scheduler."""

from nodeops.model import BlacklistKind, NodeRecord, SchedulerNode, Work
from nodeops.plan.draft import Draft
from nodeops.settings import Pool


def reason(record: NodeRecord) -> str:
    return "blacklisted" if record.blacklist and record.blacklist.kind is BlacklistKind.WONT_START else "off"


def needed(record: NodeRecord, node: SchedulerNode, pool: Pool) -> Work | None:
    """The work that would park a node, or None if it is parked or is someone else's."""
    # With a readiness check, the drain keeps jobs off until the next machine has passed it.
    withheld = pool.ready is not None or reason(record) != "off"
    if node.claim or (node.down and node.drained == withheld and node.ours == reason(record)):
        return None
    return Work.WITHHOLD if withheld else Work.PARK


def has_settled(draft: Draft, record: NodeRecord) -> bool:
    """Until then the drain must stay: a late message from the dead machine could revive the node."""
    gone_at = record.shutdown.gone_at if record.shutdown else 0
    return bool(gone_at) and draft.now >= gone_at + draft.snapshot.scheduler.settle


def runs_unknown_machine(record: NodeRecord, node: SchedulerNode) -> bool:
    """Whether a node that we have no machine for may be up on one that we cannot see."""
    return node.up and node.registration != record.old_registration and not record.shutdown
