"""Asks the service to poll the scheduler now, through Redis or else through a named pipe in state_dir.

A trigger carries no data. If one is lost, the next regular poll sees the same.
"""

import errno
import os
import select
import signal
import stat
from contextlib import suppress
from pathlib import Path

from nodeops.formats.redis_keys import TRIGGERS, key_name
from nodeops.hooks.process import detach, log_error
from nodeops.hooks.settings import HookSettings
from nodeops.state_dir.trigger_pipe import TRIGGER_PIPE

_ERROR_WAIT_SECONDS = 0.05  # how long a hook waits for an error to show to whoever runs it by hand
_LONGEST_TRY_SECONDS = 6  # time to pass over a few silent sentinels, at a second each


def request_poll(settings: HookSettings) -> None:
    if settings.redis_url:
        _trigger_through_redis(settings, settings.redis_url)
    elif error := _write_to_pipe(settings.state_dir / TRIGGER_PIPE):
        log_error(error)


def _write_to_pipe(path: Path) -> str | None:
    """What went wrong, if anything."""
    try:
        pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except OSError as error:
        stopped = error.errno in (errno.ENXIO, errno.ENOENT)
        cause = "nodeops is not running" if stopped else error.strerror
        return f"cannot trigger a poll through {path}: {cause}"
    try:
        if not stat.S_ISFIFO(os.fstat(pipe).st_mode):
            return f"cannot trigger a poll through {path}: it is not a named pipe; remove it"
        # A full pipe already holds a trigger.
        with suppress(BlockingIOError, BrokenPipeError):
            os.write(pipe, b"\n")
    finally:
        os.close(pipe)
    return None


def _trigger_through_redis(settings: HookSettings, url: str) -> None:
    """In a process of its own, so that a slow name server or a frozen Redis holds up no hook."""
    errors_in, errors_out = os.pipe()

    def work() -> None:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_LONGEST_TRY_SECONDS)
        os.dup2(errors_out, 2)
        from nodeops.hooks import redis_client

        try:
            # The score is when the poll is due, so 0 is at once.
            redis_client.send(url, ("ZADD", key_name(settings.cluster, TRIGGERS), "LT", "0", "scheduler"))
        except (OSError, ValueError) as error:
            # SlurmUser may lack the socket or the key, and still share a host with the service.
            if _write_to_pipe(settings.state_dir / TRIGGER_PIPE):
                log_error(f"cannot trigger a poll through redis_url: {error}")

    detach(work, keep=errors_out)
    os.close(errors_out)
    errors = select.poll()  # `select` takes no descriptor above 1023, and the prologs' poller may hold more
    errors.register(errors_in, select.POLLIN)
    if errors.poll(1000 * _ERROR_WAIT_SECONDS):
        with suppress(OSError):
            os.write(2, os.read(errors_in, 4096))
    os.close(errors_in)
