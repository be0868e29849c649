"""What we decided about a node."""

from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from nodeops.model.lifecycle import IllegalMove, State, StopPhase, check_move
from nodeops.model.machine_records import MachineRecord, Replacements
from nodeops.model.requests import BlacklistEntry, BlacklistKind, Hold, LaunchCheck, PowerRequest
from nodeops.model.shutdowns import Cause, Shutdown
from nodeops.model.work import InFlightCommand, Work

NOT_NEEDED_YET = "not needed so far"  # the reason of a node that has never been booted

_STORED_AS = {
    "machine": "life",
    "requeue_reason": "give_back",
    "admin_reason": "claim",
    "cancel_hold": "reprieve",
    "power_request": "wish",
    "in_flight": "rests",
}


class NodeRecord(Struct, frozen=True, omit_defaults=True, gc=False, rename=_STORED_AS):
    name: str
    pool: str
    state: State = State.OFF
    since: float = 0
    reason: str = ""
    deadline: float = 0  # for a boot, a drain or a stop; 0 for none
    machine: MachineRecord | None = None
    shutdown: Shutdown | None = None
    old_registration: str = ""  # the node's, when it last had no machine
    requeue_reason: str = ""  # what its jobs are told, when the work is REQUEUE
    admin_reason: str = ""  # a copy of an administrator's, in case the scheduler overwrites it with its own
    failed_at: float = 0  # its last failed or refused boot; such nodes are tried last
    replacements: Replacements | None = None

    # What the operator, or OAR, has asked for
    hold: Hold | None = None
    # A short hold after a cancelled shutdown, so that no new one begins at once.
    cancel_hold: Hold | None = None
    # Lifted by a shutdown; a cancel puts it back, and it ends with the machine.
    lifted_hold: Hold | None = None
    start_asked_by: str = ""
    recycle: str = ""  # why its machine is to be replaced once idle
    blacklist: BlacklistEntry | None = None
    power_request: PowerRequest | None = None
    launch_check: LaunchCheck | None = None

    # Who may act
    revision: int = 0  # counts writes, for compare-and-set
    generation: int = 0  # counts orders; a worker with an older one does nothing
    work: Work | None = None
    lease_until: float = 0  # after this the work is sent again
    in_flight: tuple[InFlightCommand, ...] = ()
    written_at: float = 0  # our last change to the node in the scheduler; see `is_shown_by_read`
    # Our last call to the provider about it; an earlier list says nothing of the machine.
    called_at: float = 0

    def but(self, **changes: Any) -> Self:
        """A copy with other values. Only `moved` changes the state."""
        if "state" in changes:
            raise IllegalMove(f"the state of {self.name} must change through `moved`")
        return replace(self, **changes)

    def with_machine(self, **changes: Any) -> Self:
        assert self.machine is not None
        return replace(self, machine=replace(self.machine, **changes))

    def with_shutdown(self, **changes: Any) -> Self:
        assert self.shutdown is not None
        return replace(self, shutdown=replace(self.shutdown, **changes))

    def with_launch_check(self, **changes: Any) -> Self:
        assert self.launch_check is not None
        return replace(self, launch_check=replace(self.launch_check, **changes))

    def with_hold_put_back(self) -> Self:
        return replace(self, hold=self.hold or self.lifted_hold, lifted_hold=None)

    def moved(self, state: State, now: float, reason: str, **changes: Any) -> Self:
        """In another state, with every earlier order void. Raises IllegalMove."""
        check_move(self.name, self.state, state)
        fields = {
            "state": state,
            "since": now,
            "reason": reason,
            "deadline": 0,
            "generation": self.generation + 1,
            "work": None,
            "lease_until": 0,
            **changes,
        }
        return replace(self, **fields)

    def ordered(self, work: Work | None, lease_until: float = 0) -> Self:
        """With a new order for the workers, which voids the earlier ones. None orders nothing, and only voids them."""
        return replace(self, generation=self.generation + 1, work=work, lease_until=lease_until)

    def is_shown_by_read(self, read_at: float) -> bool:
        """Whether a read of the scheduler that began at that time shows our last change to the node.

        A poll begins, a worker drains the node, and the poll ends without that drain. A pass that believed it
        would conclude that someone had lifted our drain, and cancel the shutdown.
        """
        return read_at > self.written_at

    def commands_in_flight(self, now: float) -> tuple[InFlightCommand, ...]:
        return tuple(command for command in self.in_flight if now < command.until)

    def has_power_request(self, on: bool, now: float) -> bool:
        request = self.power_request
        return request is not None and request.on is on and now < request.until

    def hold_in_force(self, now: float) -> Hold | None:
        for hold in (self.hold, self.cancel_hold):
            if hold and hold.in_force(now):
                return hold
        return None

    @property
    def has_machine(self) -> bool:
        """It may be costing money."""
        return self.machine is not None and not (self.shutdown and self.shutdown.gone_at)

    @property
    def is_in_launch_check(self) -> bool:
        """It has been booted for one, which still needs it."""
        check = self.launch_check
        return check is not None and check.boot_decided and not (check.released or check.ended)

    @property
    def must_not_boot(self) -> bool:
        """It is on the blacklist until an operator clears it, or will be once its machine has stopped."""
        return self.blacklist is not None and self.blacklist.kind is BlacklistKind.WONT_START

    def is_draining_for(self, cause: Cause) -> bool:
        return self.state is State.DRAINING and self.shutdown is not None and self.shutdown.cause is cause

    @property
    def kept_until(self) -> float:
        """0 unless its machine is kept on after a failed boot. A hold or a pause keeps it past this time."""
        return self.shutdown.kept_until if self.shutdown else 0

    @property
    def stop_phase(self) -> StopPhase | None:
        """None if it is not being shut down."""
        shutdown = self.shutdown
        if shutdown is None:
            return None
        if self.state is State.DRAINING:
            return StopPhase.DRAINED if shutdown.drained else StopPhase.DRAIN_UNSENT
        if shutdown.gone_at:
            return StopPhase.PARKING
        if self.state is State.BLACKLISTED:
            return StopPhase.WONT_STOP
        if shutdown.error:
            return StopPhase.STOP_FAILED
        return StopPhase.STOP_SENT if shutdown.stop_sent_at else StopPhase.STOP_UNSENT
