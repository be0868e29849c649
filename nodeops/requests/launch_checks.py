"""What `nodeops check --launch` asks of the service: to boot nodes, and later to shut them down."""

from collections.abc import Callable
from dataclasses import dataclass

from nodeops.errors import Refused
from nodeops.health import why_read_only
from nodeops.model import LaunchCheck, Move, NodeRecord
from nodeops.model.lifecycle import State
from nodeops.settings import Settings
from nodeops.store import PASS, Store

# If the command does not renew its request for this long, the service shuts the machines down.
LEASE_SECONDS = 30


def is_free_for_a_check(record: NodeRecord, now: float) -> bool:
    is_taken = record.launch_check or record.start_asked_by or record.hold_in_force(now)
    return record.state is State.OFF and not is_taken


@dataclass(frozen=True)
class LaunchCheckRequest:
    settings: Settings
    store: Store
    id: str
    by: str
    nodes: tuple[str, ...]

    @property
    def job_name(self) -> str:
        return f"nodeops-{self.id}"

    def record_with_it(self, record: NodeRecord, now: float) -> NodeRecord:
        return record.but(launch_check=LaunchCheck(self.id, self.by, self.nodes, now + LEASE_SECONDS))

    def ask(self) -> None:
        """Raises Refused. The caller must `withdraw` even then, since one of two nodes may have been taken."""
        if why := why_read_only(self.settings, self.store):
            raise Refused(why)
        pool_of, now = self.settings.pool_of, self.store.now()

        def move(old: NodeRecord) -> Move:
            if not is_free_for_a_check(old, now):
                raise Refused(f"{old.name} is no longer free; try again")
            return Move.between(old, self.record_with_it(old, now), now, "asked for a launch check", self.by)

        self.store.records.update(self.nodes, move, lambda name: NodeRecord(name, pool_of[name], since=now))
        self.store.triggers.request(PASS)

    def renew(self) -> None:
        until = self.store.now() + LEASE_SECONDS
        self._change(lambda record: record.with_launch_check(until=until))

    def release(self, error: str = "") -> None:
        """Have the machines shut down. With an error, their console output is stored first, as after a failed boot."""

        def released(record: NodeRecord) -> NodeRecord:
            if error and record.is_in_launch_check and record.machine and not record.machine.boot_error:
                record = record.with_machine(boot_error=error)
            return record.with_launch_check(released=True)

        self._change(released)
        self.store.triggers.request(PASS)

    def withdraw(self) -> None:
        """The same, and the service may forget the check once its machines are gone."""
        self._change(lambda record: record.with_launch_check(released=True, until=0))
        self.store.triggers.request(PASS)

    def is_on(self, record: NodeRecord) -> bool:
        return record.launch_check is not None and record.launch_check.id == self.id

    def _change(self, change: Callable[[NodeRecord], NodeRecord]) -> None:
        self.store.records.update(self.nodes, lambda old: Move(old, change(old)) if self.is_on(old) else None)
