"""Starts, lists and stops machines with the site's own programs."""

import shutil
from collections.abc import Mapping, Sequence
from typing import Any

from nodeops import processes
from nodeops.expiry import Expiry
from nodeops.model import Failure, FailureKind, Launch, Machine
from nodeops.providers.power import switch_each
from nodeops.providers.protocol import ProviderError, Report, Window
from nodeops.settings.providers.command import CommandSettings


class CommandProvider:
    def __init__(self, settings: CommandSettings, window: Window) -> None:
        self._settings, self._window = settings, window

    def machines(self) -> list[Machine] | None:
        if self._settings.list is None:
            return None
        outcome = processes.run(self._settings.list, self._settings.timeout)
        if not outcome.ok:
            raise ProviderError(FailureKind.OUTCOME_UNKNOWN, f"list: {outcome.complaint}")
        lines = [line.split() for line in outcome.stdout.removeprefix("\ufeff").splitlines()]
        # Such a line may say that a machine is off, or that the list is broken. Neither is to be guessed.
        if odd := next((words for words in lines if len(words) > 1), None):
            shown = " ".join(odd)[:100]
            raise ProviderError(
                FailureKind.REJECTED, f"list must print one node name a line, but printed {shown!r}"
            )
        return [Machine(name, name) for name in sorted({words[0] for words in lines if words})]

    def start(self, launch: Launch, nodes: Sequence[str], expiry: Expiry) -> Report:
        return self._switch(self._settings.start, nodes, expiry)

    def stop(self, machines: Sequence[Machine], progress: str, expiry: Expiry) -> Report:
        return self._switch(self._settings.stop, [machine.node for machine in machines], expiry)

    def sweep(self) -> None:
        """A server leaves nothing behind."""

    def check(self, pool: str, launch: Mapping[str, Any]) -> list[str]:
        commands = {"start": self._settings.start, "stop": self._settings.stop}
        return [f"{key}: cannot run {argv[0]}" for key, argv in commands.items() if not shutil.which(argv[0])]

    def _switch(self, command: Sequence[str], nodes: Sequence[str], expiry: Expiry) -> Report:
        timeout = self._settings.timeout

        def switch(node: str) -> Failure | None:
            outcome = processes.run_for_node(command, node, timeout)
            return None if outcome.ok else Failure(FailureKind.REJECTED, outcome.complaint)

        return switch_each(nodes, switch, self._window, timeout, expiry)
