"""What an operator, or OAR, has asked for a node."""

from enum import StrEnum

from msgspec import Struct

from nodeops.model.machine_records import MachineRecord

US = "nodeops"  # in place of the name of who asked


class Hold(Struct, frozen=True, omit_defaults=True):
    """An operator keeps a node on. A pause of a pool is stored in this form too."""

    by: str
    note: str = ""
    until: float | None = None
    seconds: float | None = None  # as asked for, so that a repeated request can be recognised
    since: float = 0  # when it was placed, so that a page drawn earlier is known not to have shown it

    def in_force(self, now: float) -> bool:
        return self.until is None or now < self.until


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
