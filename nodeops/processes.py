"""Running an outside program: no shell, a time limit, and nothing left running when it is up."""

import codecs
import os
import re
import select
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from nodeops.durations import duration
from nodeops.expiry import Expiry
from nodeops.hostlist import check_name
from nodeops.programs import package_hint

_QUOTED_CHARACTERS = 500
_PIECE_BYTES = 1 << 20


@dataclass(frozen=True)
class Outcome:
    program: str
    code: int | None  # None: it timed out
    stdout: str
    stderr: str
    timeout: float

    @property
    def ok(self) -> bool:
        return self.code == 0

    @property
    def complaint(self) -> str:
        """One line on how it failed, with the end of its output. Arguments may be secret, so it has none."""
        how = f"timed out after {duration(self.timeout)}" if self.code is None else f"exited {self.code}"
        output = " ".join((self.stderr.strip() or self.stdout).split())[-_QUOTED_CHARACTERS:]
        return f"{self.program} {how}" + (f": {output}" if output else "")


def run(
    argv: Sequence[str],
    timeout: float,
    *,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    take: Callable[[str], None] | None = None,
) -> Outcome:
    """Run a program. One that cannot be started reads as exit 127; one that overruns loses its process group.

    If it succeeds, `take` is given its output piece by piece, and `stdout` is empty.
    """
    program = argv[0].rpartition("/")[2]
    # Files, not pipes: a daemon that the program leaves behind would hold a pipe open.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        given.write(stdin.encode())
        given.seek(0)
        limit = Expiry(timeout)
        try:
            process = subprocess.Popen(
                _limited(argv, timeout), stdin=given, stdout=out, stderr=err, env=env, start_new_session=True
            )
        except OSError as error:
            hint = package_hint(program) if isinstance(error, FileNotFoundError) else ""
            return Outcome(program, 127, "", f"cannot run {argv[0]}: {error.strerror}{hint}", timeout)
        code = _wait(process, timeout)
        if code == -signal.SIGKILL and limit.passed:
            code = None
        out.seek(0)
        err.seek(0)
        if take and code == 0:
            for piece in codecs.iterdecode(iter(lambda: out.read(_PIECE_BYTES), b""), "utf-8", "replace"):
                take(piece)
        return Outcome(
            program, code, out.read().decode(errors="replace"), err.read().decode(errors="replace"), timeout
        )


def run_for_node(
    command: Sequence[str],
    node: str,
    timeout: float,
    values: Mapping[str, str] | None = None,
    env: Mapping[str, str] | None = None,
) -> Outcome:
    """Run a command with `{node}`, and any other `{name}` in `values`, replaced. The name is on stdin too.

    `${name}` is left to a shell.
    """
    known = {**(values or {}), "node": check_name(node)}
    argv = [
        re.sub(r"(?<!\$)\{(\w+)\}", lambda match: known.get(match[1], match[0]), word) for word in command
    ]
    return run(argv, timeout, stdin=f"{node}\n", env=env)


def _limited(argv: Sequence[str], timeout: float) -> Sequence[str]:
    """Under timeout(1), the limit holds even if this process is killed or frozen. A late stop could kill a job."""
    if timeout > 0 and (limiter := _limiter()) and shutil.which(argv[0]):
        return [limiter, "-s", "KILL", f"{timeout + 0.001:.3f}", *argv]
    return argv


@cache
def _limiter() -> str | None:
    return shutil.which("timeout", path=os.defpath)


def _await_exit(pid: int, timeout: float) -> float:
    """Returns how long to wait still. `Popen.wait` alone would notice the exit up to 50 ms late."""
    try:
        handle = os.pidfd_open(pid)
    except (AttributeError, OSError):
        return timeout
    try:
        exits = select.poll()
        exits.register(handle, select.POLLIN)
        return timeout if exits.poll(min(timeout * 1000, 2**31 - 1)) else 0
    finally:
        os.close(handle)


def _wait(process: subprocess.Popen[bytes], timeout: float) -> int | None:
    try:
        return process.wait(_await_exit(process.pid, timeout))
    except subprocess.TimeoutExpired:
        return None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
