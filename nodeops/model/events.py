"""An entry in the event log, and the change of a node's record that logs some."""

from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from nodeops.model.lifecycle import State
from nodeops.model.machines import MachineIdentity
from nodeops.model.records import NodeRecord
from nodeops.model.requests import US


class Event(Struct, frozen=True, omit_defaults=True, gc=False):
    time: float
    reason: str
    node: str = ""
    pool: str = ""
    old: State | None = None
    new: State | None = None
    who: str = US
    machine: str = ""  # the id of the node's machine, unless that is just the node's name
    # Only in the event that tells of a machine:
    zone: str = ""
    image: str = ""
    address: str = ""

    @classmethod
    def of(cls, old: NodeRecord, new: NodeRecord, now: float, reason: str = "", who: str = US) -> Self:
        machine = new.machine or old.machine
        id = machine.reported.id if machine and machine.reported and machine.reported.id != new.name else ""
        return cls(now, reason or new.reason, new.name, new.pool, old.state, new.state, who, id)

    @classmethod
    def of_machine(cls, old: NodeRecord, new: NodeRecord, now: float) -> tuple[Self, ...]:
        """An event that says which machine the node has, if the change brings news of that."""
        identity = _settled_identity(new)
        if identity is None or ((earlier := _settled_identity(old)) and not identity.adds_to(earlier)):
            return ()
        # It has no states, so that whoever counts the events that go to `booting` still counts boots.
        event = replace(cls.of(new, new, now, f"its machine is {identity}"), old=None, new=None)
        return (replace(event, zone=identity.zone, image=identity.image, address=identity.address),)


def _settled_identity(record: NodeRecord) -> MachineIdentity | None:
    """The reply to a start may lack the address and the image. So we wait for a list, unless the machine is to go."""
    machine = record.machine
    return machine.identity if machine and (machine.listed or record.shutdown) else None


class Move(Struct, frozen=True, gc=False):
    """Replace `old` by `new` if it is still current, and log the events in the same step."""

    old: NodeRecord
    new: NodeRecord
    events: tuple[Event, ...] = ()

    @classmethod
    def between(cls, old: NodeRecord, new: NodeRecord, now: float, note: str = "", who: str = US) -> Self:
        """A move that logs an event if the state changes or there is a note, and any news of the machine."""
        logged = note or old.state is not new.state
        events = (Event.of(old, new, now, note, who),) if logged else ()
        return cls(old, new, events + Event.of_machine(old, new, now))
