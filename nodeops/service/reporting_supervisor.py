"""A supervisord that shows the workers' lines on the terminal, and says why a process does not stay up."""

import logging
import os
import signal
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from supervisor import events, loggers
from supervisor.options import ServerOptions
from supervisor.states import SupervisorStates
from supervisor.supervisord import Supervisor

from nodeops.errors import NodeopsError
from nodeops.host.logs import OneLine
from nodeops.service.preflight import require_free_address
from nodeops.service.processes import WORKERS
from nodeops.service.redis_files import damage_to_redis_files
from nodeops.settings import Settings
from nodeops.state_dir.crash_loops import CRASH_LOOP_SECONDS, mark_crash_loop
from nodeops.state_dir.disk import state_dir_problem

_EXITS_IN_A_CRASH_LOOP = 3
_LONGEST_QUOTE = 300


class ReportingSupervisor(Supervisor):  # type: ignore[misc]
    def __init__(self, options: ServerOptions, on_start: Callable[[], None], settings: Settings) -> None:
        super().__init__(options)
        self.gave_up_because: str | None = None
        self._state_dir, self._log_format = settings.state_dir, settings.log_format
        self._listen, self._web_has_exited = settings.web.listen, False
        self._on_start = on_start
        self._under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        self._unfinished: dict[str, bytes] = defaultdict(bytes)
        self._last_line: dict[str, bytes] = {}
        self._failed_starts: Counter[str] = Counter()
        self._last_disk_error: str | None = None

    def runforever(self) -> None:
        if self._under_nohup:
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
        # It would print a traceback for each line that a full disk keeps out of a log. `_watch_disk` says it once.
        loggers.Handler.handleError = lambda _: None
        events.subscribe(events.ProcessLogStdoutEvent, self._on_output)
        events.subscribe(events.ProcessStateExitedEvent, self._on_exit)
        events.subscribe(events.Tick5Event, self._watch_disk)
        self._on_start()
        for group in sorted(self.process_groups.values()):
            group.transition()  # starts its processes, before which the loop would wait for a second
        super().runforever()

    def _on_output(self, event: Any) -> None:
        name = event.process.config.name
        *lines, self._unfinished[name] = (self._unfinished[name] + event.data).split(b"\n")
        for line in lines:
            if line.strip():
                self._last_line[name] = line
            if name in WORKERS:
                self._show(name, line)

    def _on_exit(self, event: Any) -> None:
        name = event.process.config.name
        last_line = self._last_line.pop(name, b"").decode(errors="replace")[-_LONGEST_QUOTE:]
        log = self._state_dir / "logs" / f"{name}.log"
        crash_loop = None
        if self._count_failed_starts(event.process) >= _EXITS_IN_A_CRASH_LOOP:
            crash_loop = f"{name} keeps exiting; {log} ends with: {last_line}"
        # Other processes may recover once Redis or the scheduler is back. Restarting a failing Redis helps only
        # if its disk was full, so otherwise give up.
        if name == "redis" and not state_dir_problem(self._state_dir):
            self.gave_up_because = damage_to_redis_files(self._state_dir) or crash_loop
        if name == "web":
            self._give_up_if_port_is_taken(event.process)
        if self.gave_up_because:
            self.options.mood = SupervisorStates.SHUTDOWN
            return
        if crash_loop:
            mark_crash_loop(self._state_dir, name)
        self._log(name, logging.ERROR, crash_loop or f"{name} exited and will be started again; see {log}")

    def _give_up_if_port_is_taken(self, web: Any) -> None:
        """Two that start together both find the port free, and the web process of one then fails to bind it.

        Only at the first start. Later, a cluster that is managed without a dashboard is better than none.
        """
        is_first_start, self._web_has_exited = not self._web_has_exited, True
        if is_first_start and web.exitstatus > 0:
            try:
                require_free_address(self._listen)
            except NodeopsError as error:
                self.gave_up_because = str(error)

    def _count_failed_starts(self, process: Any) -> int:
        """How many times in a row it has exited with an error soon after starting. A signal (-1) does not count."""
        name = process.config.name
        if process.exitstatus > 0 and time.time() - process.laststart < CRASH_LOOP_SECONDS:
            self._failed_starts[name] += 1
        else:
            self._failed_starts[name] = 0
        return self._failed_starts[name]

    def _watch_disk(self, _: object) -> None:
        disk_error = state_dir_problem(self._state_dir)
        if disk_error and disk_error != self._last_disk_error:
            self._log("up", logging.ERROR, disk_error)
        elif self._last_disk_error and not disk_error:
            self._log("up", logging.INFO, f"state_dir {self._state_dir} can be written again")
        self._last_disk_error = disk_error

    def _log(self, name: str, level: int, text: str) -> None:
        record = logging.LogRecord("nodeops.up", level, "", 0, text, None, None)
        self._show(name, OneLine(self._log_format).format(record).encode())

    def _show(self, name: str, line: bytes) -> None:
        label = f"{name:9} | " if self._log_format == "text" else ""
        # A closed terminal or pipe is no reason to stop managing the cluster.
        with suppress(OSError):
            os.write(sys.stdout.fileno(), label.encode() + line + b"\n")
