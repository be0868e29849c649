"""What we decided about a node."""

from enum import StrEnum
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from nodeops.lifecycle import State, check_move
from nodeops.model.machines import Failure

US = "nodeops"


class Work(StrEnum):
    """What a worker must do next for a node."""

    START = "start"
    CHECK_READY = "check_ready"
    SET_ADDRESS = "set_address"
    ADMIT = "admit"  # lift our own drain or down
    SHUT_DOWN = "shut_down"  # the chain: drain, await_drained, destroy
    PARK = "park"  # leave it down, so that it returns to service when it next boots
    WITHHOLD = "withhold"  # leave it drained, so that it gets no job even if it boots


class Cause(StrEnum):
    """Why a node is being shut down."""

    IDLE = "idle"  # the only cause that new work cancels
    RECYCLE = "recycle"
    FAILED_BOOT = "failed boot"
    DEAD = "dead"
    OPERATOR = "operator"


class Shutdown(Struct, frozen=True, omit_defaults=True):
    cause: Cause
    previous: State  # where a cancel returns the node to
    by: str = US
    force: bool = False
    timely: bool = False  # begun by the idle timer, so its window must stay open
    drained: bool = False  # our drain has been written
    stop_sent_at: float = 0
    error: str = ""  # from the last try at a stop
    gone_at: float = 0


class Life(Struct, frozen=True, omit_defaults=True):
    """What we know of a node's present machine."""

    started_at: float
    job: str = ""  # the job that it was booted for
    together: bool = False  # that job has other nodes too
    launch: str = ""  # the key of its launch, stored before the provider is called
    sent_at: float = 0  # the last call that may have made it
    accepted: bool = False
    failure: Failure | None = None
    machine: str = ""  # the provider's id
    listed: bool = False  # a list has shown it
    missing_since: float = 0  # the first list that no longer showed it
    old_registration: str = ""  # the node's, before this machine
    ready: bool = False  # it has passed the pool's readiness check
    unready: str = ""  # why it last failed that check
    joined: bool = False


class Hold(Struct, frozen=True, omit_defaults=True):
    by: str
    note: str = ""
    until: float | None = None

    def in_force(self, now: float) -> bool:
        return self.until is None or now < self.until


class BlacklistKind(StrEnum):
    WONT_STOP = "wont_stop"
    WONT_START = "wont_start"


class BlacklistEntry(Struct, frozen=True, omit_defaults=True):
    kind: BlacklistKind
    since: float
    reason: str
    machine: str = ""
    by: str = US


class NodeRecord(Struct, frozen=True, omit_defaults=True, gc=False):
    name: str
    pool: str
    state: State = State.OFF
    since: float = 0
    reason: str = ""
    deadline: float = 0  # of a passing state; 0 for none
    life: Life | None = None
    shutdown: Shutdown | None = None

    # What the operator wants
    hold: Hold | None = None
    reprieve: Hold | None = None  # left by a cancelled shutdown
    start_asked_by: str = ""
    recycle: str = ""  # why its machine is to be replaced once idle
    blacklist: BlacklistEntry | None = None

    # Who may act
    revision: int = 0  # counts writes, for compare-and-set
    generation: int = 0  # counts orders; a worker with an older one does nothing
    work: Work | None = None
    lease_until: float = 0  # after this the work is sent again
    rest_until: float = 0  # a command sent for this node may still take effect until then
    written_at: float = 0  # a read of the scheduler that began before this says nothing about the node
    called_at: float = 0  # the same, for the provider's list

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def with_life(self, **changes: Any) -> Self:
        assert self.life is not None
        return replace(self, life=replace(self.life, **changes))

    def with_shutdown(self, **changes: Any) -> Self:
        assert self.shutdown is not None
        return replace(self, shutdown=replace(self.shutdown, **changes))

    def moved(self, state: State, now: float, reason: str, **changes: Any) -> Self:
        check_move(self.name, self.state, state)
        return replace(self, **{"state": state, "since": now, "reason": reason, "deadline": 0, **changes})

    def ordered(self, work: Work | None) -> Self:
        """Void every earlier order. The next pass sends the new one."""
        return replace(self, generation=self.generation + 1, work=work, lease_until=0)

    def hold_in_force(self, now: float) -> Hold | None:
        return next((hold for hold in (self.hold, self.reprieve) if hold and hold.in_force(now)), None)


class Event(Struct, frozen=True, omit_defaults=True):
    time: float
    reason: str
    node: str = ""
    pool: str = ""
    old: State | None = None
    new: State | None = None
    who: str = US


class Move(Struct, frozen=True, gc=False):
    """Replace `old` by `new` if it is still current, and log the event in the same step."""

    old: NodeRecord
    new: NodeRecord
    who: str = US
    note: str = ""  # logs an event even though the state stays

    def event(self, now: float) -> Event | None:
        old, new = self.old, self.new
        if old.state is new.state and not self.note:
            return None
        return Event(now, self.note or new.reason, new.name, new.pool, old.state, new.state, self.who)
