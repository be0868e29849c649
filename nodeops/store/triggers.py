"""A trigger asks for an early poll or pass. One that is lost costs at most a poll interval."""

import logging
import os
import select
import stat
from contextlib import suppress
from pathlib import Path

from nodeops.formats.redis_keys import TRIGGERS
from nodeops.state_dir.trigger_pipe import TRIGGER_PIPE
from nodeops.store.keyspace import Keyspace

_log = logging.getLogger(__name__)

_LAST_TICK = "answered"  # the key is released, so it stays
# KEYS: the triggers, scored by when each is due; and perhaps a key in which to note the time.
_TAKE = """
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local due = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', now)
if #due > 0 then redis.call('ZREM', KEYS[1], unpack(due)) end
if KEYS[2] then redis.call('SET', KEYS[2], time[1]) end
return due
"""


class Triggers:
    def __init__(self, keyspace: Keyspace) -> None:
        self._keyspace = keyspace

    def request(self, *names: str, at: float = 0) -> None:
        """Ask for polls by their names, or for PASS or BOOKING, at once or at a time. The earliest request counts."""
        pairs = (part for name in names for part in (str(at), name))
        self._keyspace.run("ZADD", self._keyspace.key(TRIGGERS), "LT", *pairs)

    def take(self) -> list[str]:
        """Remove the triggers that are due, and return their names."""
        return self._take(TRIGGERS)

    def take_at_tick(self) -> list[str]:
        """As `take`, and note that beat's tick has reached a worker."""
        return self._take(TRIGGERS, _LAST_TICK)

    def last_tick_at(self) -> float:
        """When beat's tick last ran, within a few seconds."""
        return float(self._keyspace.run("GET", self._keyspace.key(_LAST_TICK)) or 0)

    def _take(self, *keys: str) -> list[str]:
        return [name.decode() for name in self._keyspace.script(_TAKE, keys, ())]


class TriggerPipe:
    """A named pipe, for hooks that cannot reach Redis.

    Any user may write to it: that fills no disk, and what is written is ignored.
    """

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / TRIGGER_PIPE
        self._pipe: int | None = None
        self._warned = False

    def take_trigger(self) -> bool:
        """Empty the pipe. True if a hook has written to it since any process last did so."""
        try:
            return bool(os.read(self._open(), 1 << 20))
        except BlockingIOError:
            return False
        except OSError as error:
            if not self._warned:
                _log.warning(
                    "hooks cannot trigger a poll through %s: %s", self._path, error.strerror or error
                )
            self._warned = True
            return False

    def wait(self, seconds: float) -> bool:
        """Sleep that long, or until the pipe holds a trigger. True if it does."""
        ready, _, _ = select.select([] if self._pipe is None else [self._pipe], [], [], seconds)
        return bool(ready)

    def _open(self) -> int:
        """The descriptor. The pipe is made, or made again, if it is not there."""
        if self._pipe is not None:
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(self._pipe), self._path.lstat()):
                    return self._pipe
            os.close(self._pipe)
            self._pipe = None
        with suppress(FileExistsError):
            os.mkfifo(self._path)
        if not stat.S_ISFIFO(self._path.lstat().st_mode):
            raise OSError("it is not a named pipe; remove it")
        # It stays open, because a pipe that nobody has open keeps nothing. It is open for writing too, or
        # `wait` would see the end of the file once a hook had closed it, and would never sleep again.
        self._pipe = os.open(self._path, os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW)
        os.fchmod(self._pipe, 0o622)
        return self._pipe
