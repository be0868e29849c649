"""A node's shutdown, and why it was begun."""

from enum import StrEnum

from msgspec import Struct

from nodeops.model.lifecycle import State
from nodeops.model.requests import US


class Cause(StrEnum):
    """Why a node is being shut down."""

    IDLE = "idle"  # the only shutdown that is cancelled because a pending job needs the node
    # Both of these replace a machine that is outdated, or that an operator has recycled.
    RECYCLE = "recycle"  # with `replace = "idle"`: a job that lands on it cancels the shutdown
    REPLACE = "replace"  # with `replace = "drain"`: the shutdown waits for its jobs
    SWAP = "swap"  # it makes room for another kind of node, in a node search
    LEFT_OVER = "left over"  # its machine was found when it should have been gone already
    ZONE = "zone"  # its job, or its pool, is going to another zone
    PRICE = "price"  # a machine of a cheaper type would leave room for a wide job
    BUDGET = "budget"
    FAILED_BOOT = "failed boot"
    DEAD = "dead"
    SPOT_NOTICE = "spot notice"  # the cloud is about to take its machine back
    LAUNCH_CHECK = "launch check"  # it is over; a pause does not cancel this shutdown
    OPERATOR = "operator"
    SCHEDULER = "powered down by the scheduler"

    @property
    def waits_for_jobs(self) -> bool:
        """However long they run. Any other shutdown is cancelled if it finds a live job."""
        return self in (
            Cause.OPERATOR,
            Cause.BUDGET,
            Cause.REPLACE,
            Cause.SPOT_NOTICE,
            Cause.ZONE,
            Cause.PRICE,
            Cause.LAUNCH_CHECK,
        )


class Shutdown(Struct, frozen=True, omit_defaults=True, rename={"by_idle_timer": "timely"}):
    """One shutdown of a node, from its drain until the node is parked. See StopPhase."""

    cause: Cause
    previous: State  # where a cancel returns the node to
    by: str = US
    force: bool = False
    forced_at: float = 0  # the force spares every job that started after this
    # If the operator was shown a list of jobs, the force also spares every job that is not on it.
    confirmed_jobs: tuple[str, ...] | None = None
    registration: str = ""  # the node's, if it had joined; it tells this machine from the next one
    by_idle_timer: bool = False  # such a shutdown is cancelled if the shutdown window closes first
    drained: bool = False  # our drain has been written
    woken_again: bool = False  # in place of a drain, the scheduler has been told to await a new machine
    stop_sent_at: float = 0
    error: str = ""  # from the last try at a stop
    error_may_pass: bool = False  # that try's outcome is unknown, so it is repeated at once
    throttled: str = ""  # the provider's words, if it has throttled a try
    gone_at: float = 0  # when the machine was confirmed to be gone
    # A failed boot that `keep_failed` leaves on. No worker stops it until a pass has set this back to 0.
    kept_until: float = 0

    @property
    def was_asked_for(self) -> bool:
        """Holds, pauses and administrators' drains only prevent the shutdowns that nodeops begins by itself."""
        return self.cause in (Cause.OPERATOR, Cause.SCHEDULER)
