"""One server process in the sandbox."""

import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from nodeops.errors import NodeopsError

T = TypeVar("T")


class SandboxError(NodeopsError):
    """A daemon did not start, a command failed, or a wait timed out."""


def wait_until(condition: Callable[[], T], timeout: float, log: Path) -> T:
    """Poll until ``condition()`` is true and return its value. A timeout quotes the end of ``log``."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise SandboxError(f"timed out after {timeout} s\n{log_tail(log)}")
        time.sleep(0.05)
    return value


def log_tail(log: Path) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-15:]) if log.exists() else ""


class Daemon:
    """Runs in a session of its own, so Ctrl-C reaches only its owner, which stops things in order."""

    def __init__(self, name: str, argv: Sequence[str], folder: Path, env: Mapping[str, str] | None = None):
        self._name = name
        self._log = folder / f"{name}.out"
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                argv,
                env=env,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.pid = self._process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def wait_until(self, ready: Callable[[], bool]) -> None:
        def check() -> bool:
            if not self.running:
                raise SandboxError(f"{self._name} exited\n{log_tail(self._log)}")
            return ready()

        wait_until(check, 30, self._log)

    def stop(self) -> None:
        self._process.terminate()
        self._process.send_signal(signal.SIGCONT)  # A test may have frozen it.
        try:
            self._process.wait(15)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
