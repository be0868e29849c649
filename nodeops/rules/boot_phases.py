"""The phase of a boot, derived from the node's record and the last read of the scheduler."""

from nodeops.model import FailureKind, NodeRecord, SchedulerNode
from nodeops.model.lifecycle import BootPhase
from nodeops.rules.joining import awaits_check
from nodeops.rules.modes import mode_of
from nodeops.settings import Pool
from nodeops.settings.providers import ProviderBase

# Between tries at a start that has failed, for a job that would die if it were requeued.
START_RETRY_SECONDS = 10


def boot_phase(record: NodeRecord, node: SchedulerNode, pool: Pool) -> BootPhase:
    """For a node in `booting`."""
    machine = record.machine
    assert machine is not None
    if machine.failure:
        return BootPhase.START_FAILED_BUT_LISTED if machine.accepted else BootPhase.START_FAILED
    if not machine.accepted:
        return BootPhase.SENT if machine.launch else BootPhase.UNSENT
    if not mode_of(node).seems_to_have_booted(record, node, pool):
        return BootPhase.COMING_UP
    return BootPhase.CHECKING if awaits_check(machine, pool) else BootPhase.READY


def final_refusal(record: NodeRecord, provider: ProviderBase) -> FailureKind | None:
    """How the provider refused the start, if that proves that there is no machine."""
    machine = record.machine
    assert machine is not None
    if machine.failure is None:
        return None
    if machine.reported or not provider.is_cloud:
        return None  # a power command that failed may have switched the server on all the same
    # The first call makes the machine and its reply is lost. Then the credentials expire, and the replay is denied.
    if machine.replayed and machine.failure.kind in (FailureKind.DENIED, FailureKind.REJECTED):
        return None
    return machine.failure.kind
