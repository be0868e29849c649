"""What a provider says about machines, and what we ask of it."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

PREEMPTED = "preempted"  # the `detail` of a spot instance that the cloud has taken back
# The `detail` of a server whose BMC is not asked; see `providers.logins`.
PASSWORD_REFUSED = (
    "the password was refused, and is not sent again until it changes or you run `nodeops resume`"
)


class Status(StrEnum):
    PENDING = "pending"  # being made, or in a state that proves nothing
    RUNNING = "running"
    DYING = "dying"  # being destroyed
    STOPPED = "stopped"  # it still exists but runs nothing: stopped, preempted or failed


class Machine(Struct, frozen=True, omit_defaults=True, gc=False):
    """An instance or a server, as its provider reports it. One that is destroyed or switched off is not reported."""

    id: str
    node: str  # empty if its tags name none
    pool: str = ""  # from its tags; empty for a server
    status: Status = Status.RUNNING
    launch: str = ""  # the key of the launch that made it
    address: str = ""
    zone: str = ""
    detail: str = ""  # the provider's words for a status that needs them, such as PREEMPTED
    created_at: float = 0  # 0 if the provider does not say
    # These two are empty if the provider does not say.
    image: str = ""  # the one that it booted, and not a family or an alias
    type: str = ""  # its instance type, machine type or size, as the settings name one
    out_of_capacity: bool = False  # the cloud accepted its launch, and then ended it for lack of capacity


class MachineIdentity(Struct, frozen=True, omit_defaults=True):
    """What tells a machine from the others, in a cloud's console or on its bill. Any part but the id may be empty."""

    id: str
    zone: str = ""
    image: str = ""
    address: str = ""

    def __str__(self) -> str:
        parts = {"zone": self.zone, "image": self.image, "address": self.address}
        known = ", ".join(f"{name} {value}" for name, value in parts.items() if value)
        return f"{self.id} ({known})" if known else self.id

    def adds_to(self, earlier: "MachineIdentity") -> bool:
        """A part that has become empty is no news: a cloud takes the address off a machine that it destroys."""
        return any(new and new != old for new, old in zip(astuple(self), astuple(earlier), strict=True))


class FailedMachine(Struct, frozen=True, omit_defaults=True):
    """What is stored of a node's last machine that failed its boot or died. It outlives the machine."""

    node: str
    reason: str
    failed_at: float
    started_at: float  # as in its MachineRecord; a server's id is the same in every boot
    identity: MachineIdentity | None = None
    read_at: float = 0  # when its console was last asked for
    console_error: str = ""  # why that gave no output


class FailureKind(StrEnum):
    THROTTLED = "throttled"
    OVER_QUOTA = "over quota"
    OUT_OF_CAPACITY = "out of capacity"
    NOT_FOUND = "not found"
    DENIED = "denied"
    REJECTED = "rejected"
    OUTCOME_UNKNOWN = "outcome unknown"


class Failure(Struct, frozen=True, omit_defaults=True):
    kind: FailureKind
    message: str
    retry_after: float = 0

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class ZoneChoice(Struct, frozen=True, omit_defaults=True):
    """Narrows the zones that a pool's `launch` gives. A zone is named as in `Machine.zone`."""

    only: str = ""  # the machines must be in this zone
    first: str = ""  # they should be, if it has room
    avoid: tuple[str, ...] = ()  # they must not be in these

    def among(self, zones: Sequence[str]) -> list[str]:
        """Those that may be tried, in order."""
        allowed = [zone for zone in zones if zone not in self.avoid and self.only in ("", zone)]
        return sorted(allowed, key=lambda zone: zone != self.first)


class Launch(Struct, frozen=True, omit_defaults=True):
    """A request that creates machines. It is stored first, and repeated unchanged until its outcome is known."""

    key: str  # 32 random hexadecimal digits: the idempotency key
    pool: str
    nodes: tuple[str, ...]
    parameters: dict[str, Any] = {}  # the pool's `launch` settings at that time
    job: str = ""  # the multi-node job that all these nodes are for, if there is one
    progress: str = ""  # the provider's own note of how far it has got; see `CallResult`
    provider: str = ""  # the pool's at that time; empty if an older release stored it
    whole: bool = False  # the job needs all these machines in one zone, so a part of them is of no use
    zones: ZoneChoice = ZoneChoice()
    shared: bool = False  # it is whole, but for several jobs; see `steps.orders`
