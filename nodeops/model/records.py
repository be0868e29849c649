"""What we decided about a node."""

from enum import StrEnum
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from nodeops.model.lifecycle import IllegalMove, State, StopPhase, check_move
from nodeops.model.machines import Failure, Machine, MachineIdentity, ZoneChoice

US = "nodeops"
NOT_NEEDED_YET = "not needed so far"  # the reason of a node that has never been booted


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


class Hold(Struct, frozen=True, omit_defaults=True):
    """An operator keeps a node on. A pause of a pool is stored in this form too."""

    by: str
    note: str = ""
    until: float | None = None
    seconds: float | None = None  # as asked for, so that a repeated request can be recognised
    since: float = 0  # when it was placed, so that a page drawn earlier is known not to have shown it

    def in_force(self, now: float) -> bool:
        return self.until is None or now < self.until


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


class MachineRecord(Struct, frozen=True, omit_defaults=True, gc=False, rename={"reported": "machine"}):
    """What we know of a node's present machine, from the decision to boot it until it is gone. See BootPhase."""

    started_at: float  # when its boot was decided on, or when an adopted one booted; its age counts from this
    boot_timeout: float = 0
    job: str = ""  # the job that it was booted for
    together: bool = False  # that job has other nodes too
    task: int = 0  # tells the tasks of an array apart, if each has several nodes
    fallback_type: str = ""  # the instance type to ask for, unless it is the one in the pool's `launch`
    for_operator: bool = False  # it joined after a `nodeops start`

    # Its start
    zones: ZoneChoice = ZoneChoice()
    awaits_others: bool = False  # it is not to be sent yet; see `plan.resize.launches`
    launch: str = ""  # the key of its launch, stored before the provider is called
    sent_at: float = 0  # the last call that may have made it
    replayed: bool = False  # that call was not the first
    booted_drained: bool = False  # our drain was on the node, to keep jobs off until we admit it
    accepted: bool = False  # the provider has said yes, or its list has shown the machine
    failure: Failure | None = None  # the provider has said no
    start_error: str = ""  # why the last try at a start was throttled or had no known outcome

    # What the provider says of it
    reported: Machine | None = None  # in its reply to the start, or in its last list that had the machine
    listed: bool = False  # a list has shown it
    missing_since: float = 0  # the first list that no longer showed it
    missing_with_others: bool = False  # other booting machines have been missing at the same time

    # Its health
    silent: bool = False  # its daemon did not answer a probe
    ready: bool = False  # it has passed the pool's readiness check
    unready: str = ""  # why it last failed that check
    unready_since: float = 0
    unready_at: float = 0  # when the last failed check ended
    joined: bool = False  # it has been in service
    joined_at: float = 0
    made_from: str = ""  # the pool's `launch_digest` when its launch was stored
    asked_image: str = ""  # the pool's `launch.image` then, for when the provider does not say what booted
    boot_error: str = ""  # why its boot has failed, unless it has joined since

    @property
    def image(self) -> str:
        return (self.reported.image if self.reported else "") or self.asked_image

    @property
    def type(self) -> str:
        """Empty for the pool's first type, until the provider has said which that was."""
        return (self.reported.type if self.reported else "") or self.fallback_type

    @property
    def identity(self) -> MachineIdentity | None:
        """None if the provider has told us no more than the node's name, as with most servers."""
        reported = self.reported
        if reported is None or (reported.id == reported.node and not reported.address):
            return None
        return MachineIdentity(reported.id, reported.zone, self.image, reported.address)

    @property
    def may_exist(self) -> bool:
        """Whether its start may have reached the provider. If not, its boot can simply be dropped."""
        return bool(self.launch) or self.accepted


class InFlightCommand(Struct, frozen=True):
    """A command was sent for a node and has not returned. It may take effect at any time until `until`."""

    work: Work
    generation: int
    until: float


class Replacements(Struct, frozen=True):
    """How many of a node's machines were stopped after a failed boot, while one job went on waiting for the node."""

    job: str
    restarts: int  # the job's, since it begins anew if Slurm requeues it
    count: int
    timeout_restarted: bool = False  # for the boot of the latest one


class PowerRequest(Struct, frozen=True):
    """OAR has asked for a node to be on or off. It repeats a request that still stands, so this one expires."""

    on: bool
    until: float
    at: float = 0


class LaunchCheck(Struct, frozen=True, omit_defaults=True):
    """`nodeops check --launch` has asked for one machine under this node, and for its shutdown afterwards.

    What          Who            When                                  Then a pass
    boot_decided  a pass         it moves the node to `booting`        keeps the machine for the check
    released      the command    it needs the machine no more          shuts the machine down
    a lapse       time           `until` passes: the command has died  sets `released`
    `withdraw`    the command    it exits, and sets `until` to 0       takes that as a lapse
    ended         a pass         the machine is gone, or none will be  forgets the check, after a lapse
    """

    id: str
    by: str
    nodes: tuple[str, ...]  # all that are in this check
    until: float  # the command renews this
    boot_decided: bool = False  # unset again if a refused boot is to be tried with another type or zone
    released: bool = False
    ended: bool = False  # the node's next machine is an ordinary one
    end_reason: str = ""
    last_machine: MachineRecord | None = None
    # The node has left its pool, its provider or the scheduler, so passes leave it alone.
    unmanaged: bool = False


class BlacklistKind(StrEnum):
    WONT_STOP = "wont_stop"  # it clears itself once the machine is gone
    WONT_START = "wont_start"  # the node is not booted until an operator clears it


class BlacklistEntry(Struct, frozen=True, omit_defaults=True):
    kind: BlacklistKind
    since: float
    reason: str
    machine: str = ""
    by: str = US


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
