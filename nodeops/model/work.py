"""What a pass orders a worker to do for a node."""

from enum import StrEnum

from msgspec import Struct


class Work(StrEnum):
    """What a worker must do next for a node. The values are stored, so they keep their spelling."""

    START = "start"  # ask the provider for a machine
    CHECK_READY = "check_ready"  # run the pool's readiness check
    PROBE = "probe"  # find out whether its daemon still answers
    SET_ADDRESS = "set_address"  # tell the scheduler the machine's address
    ADMIT = "admit"  # take our own drain or down off the node
    RESTORE_REASON = "restore_reason"  # drain it again, since the scheduler has lost our drain or its reason
    SHUT_DOWN = "shut_down"  # the Celery chain: drain, await_drained, destroy
    WAKE = "wake"  # tell a scheduler that tracks power that we are booting the node, or will again
    POWER_DOWN_ASAP = "seal"  # let no second job land on it, and have Slurm power it down once it is empty
    REQUEUE = "give_back"  # requeue the jobs that wait for it to boot
    PARK = "park"  # leave a node without a machine so that it returns to service when it next boots
    WITHHOLD = "withhold"  # the same, but drained, so that it gets no job even if it boots


class InFlightCommand(Struct, frozen=True):
    """A command was sent for a node and has not returned. It may take effect at any time until `until`."""

    work: Work
    generation: int
    until: float
