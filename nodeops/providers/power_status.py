"""Lists servers by asking each one's BMC, in bounded time."""

import random
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from nodeops.host.expiry import Expiry
from nodeops.model import PASSWORD_REFUSED, Failure, FailureKind, Machine, Status
from nodeops.providers.protocol import ProviderError
from nodeops.settings.providers.base import CALL_SECONDS

_NOT_ASKED = "the poll ran out of time; raise status_parallel"


class Unreadable(Exception):
    """A BMC did not say whether its server is on, or did not switch it. The text holds no secret."""

    kind = FailureKind.REJECTED

    @property
    def failure(self) -> Failure:
        return Failure(self.kind, str(self))


class NotReady(Unreadable):
    """It is busy, or did not answer. That may well pass, so a start or stop is tried again."""

    kind = FailureKind.OUTCOME_UNKNOWN


class PasswordRefused(Unreadable):
    kind = FailureKind.DENIED

    def __str__(self) -> str:
        return PASSWORD_REFUSED


class PowerStatusReader:
    def __init__(self, nodes: Sequence[str], parallel: int, seconds: float = CALL_SECONDS) -> None:
        self._nodes, self._parallel, self._seconds = nodes, parallel, seconds
        self._failed: set[str] = set()

    def machines(self, is_on: Callable[[str], bool]) -> list[Machine]:
        """The servers that are on. One that cannot be read is listed as PENDING; if none can, this raises."""
        expiry = Expiry(self._seconds)

        def ask(node: str) -> Machine | None:
            if expiry.passed:
                return _unknown(node, _NOT_ASKED)
            try:
                found = Machine(node, node) if is_on(node) else None
            except Unreadable as error:
                self._failed.add(node)
                return _unknown(node, str(error))
            self._failed.discard(node)
            return found

        # Dead BMCs are slow, so they go last. The rest are shuffled, so that if time runs out
        # it is not always the same ones that are not asked.
        order = sorted(self._nodes, key=lambda node: (node in self._failed, random.random()))
        with ThreadPoolExecutor(self._parallel) as threads:
            machines = sorted(filter(None, threads.map(ask, order)), key=lambda machine: machine.id)
        unknown = [machine for machine in machines if machine.status is Status.PENDING]
        if unknown and len(unknown) == len(order):
            first = min(
                unknown, key=lambda each: (each.detail != PASSWORD_REFUSED, each.detail == _NOT_ASKED)
            )
            raise ProviderError(
                FailureKind.OUTCOME_UNKNOWN, f"no server's power can be read; {first.node}: {first.detail}"
            )
        return machines


def _unknown(node: str, why: str) -> Machine:
    return Machine(node, node, status=Status.PENDING, detail=why)
