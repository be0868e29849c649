"""Runs supervisord in this very process, so that a signal to `nodeops up` is a signal to it."""

import logging
import os
import shutil
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from supervisor import events
from supervisor.medusa import asyncore_25 as asyncore
from supervisor.options import ServerOptions
from supervisor.supervisord import Supervisor

from nodeops.errors import NodeopsError
from nodeops.logs import LogFormat, OneLine
from nodeops.restraints import marking_dry_run
from nodeops.service import preflight, processes
from nodeops.service.supervisor_conf import supervisor_conf
from nodeops.settings import Settings
from nodeops.settings.live import keep_copy
from nodeops.tokens import Tokens


def supervise(settings: Settings, on_start: Callable[[], None]) -> None:
    """Run until SIGTERM, SIGINT or SIGHUP. Calls ``on_start`` once nothing is in the way."""
    tie = ending_with_parent()
    roles = {role: [*tie, *argv] for role, argv in processes.commands(settings).items()}
    redis = None if settings.redis_url else [*tie, *processes.redis_command(settings)]
    conf = supervisor_conf(roles, redis)
    conf_path = settings.state_dir / "supervisord.conf"
    mark = marking_dry_run(settings.state_dir, settings.cluster) if settings.dry_run else nullcontext()
    processes.enter_state_dir(settings)
    try:
        with preflight.sole_use_of(settings.state_dir), mark:
            Tokens(settings)  # or the web process would fail, and be started again, for ever
            keep_copy(settings)
            if redis:
                preflight.prepare_private_redis(settings)
            preflight.require_free_address(settings.web.listen)
            (settings.state_dir / "logs").mkdir(exist_ok=True)
            conf_path.write_text(conf, encoding="utf-8")
            options = ServerOptions()
            options.realize(["--configuration", conf_path.name])
            options.first, options.test = True, False
            with suppress(asyncore.ExitNow):
                _Supervisor(options, on_start, settings.log_format).main()
    except OSError as error:
        raise NodeopsError(f"cannot use {error.filename or settings.state_dir}: {error.strerror}") from None


def ending_with_parent() -> list[str]:
    """Put before a command line, this sends it SIGTERM if its parent is killed. Empty if the host cannot."""
    if setpriv := shutil.which("setpriv"):
        tie = [setpriv, "--pdeathsig", "TERM", "--"]
        if subprocess.run([*tie, "true"], capture_output=True).returncode == 0:
            return tie
    return []


class _Supervisor(Supervisor):  # type: ignore[misc]
    """Also shows the workers' lines, and each death, on the terminal."""

    def __init__(self, options: ServerOptions, on_start: Callable[[], None], log_format: LogFormat) -> None:
        super().__init__(options)
        self._log_format = log_format
        self._on_start = on_start
        self._under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        self._unfinished: dict[str, bytes] = defaultdict(bytes)

    def runforever(self) -> None:
        if self._under_nohup:
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
        events.subscribe(events.ProcessLogStdoutEvent, self._show_output)
        events.subscribe(events.ProcessStateExitedEvent, self._show_death)
        self._on_start()
        super().runforever()

    def _show_output(self, event: Any) -> None:
        name = event.process.config.name
        if name in processes.WORKERS:
            *lines, self._unfinished[name] = (self._unfinished[name] + event.data).split(b"\n")
            for line in lines:
                self._show(name, line)

    def _show_death(self, event: Any) -> None:
        name = event.process.config.name
        text = f"{name} exited and will be started again; see {Path.cwd()}/logs/{name}.log"
        record = logging.LogRecord("nodeops.up", logging.ERROR, "", 0, text, None, None)
        self._show(name, OneLine(self._log_format).format(record).encode())

    def _show(self, name: str, line: bytes) -> None:
        label = f"{name:9} | " if self._log_format == "text" else ""
        # A closed terminal or pipe is no reason to stop managing the cluster.
        with suppress(OSError):
            os.write(sys.stdout.fileno(), label.encode() + line + b"\n")
