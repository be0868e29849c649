"""The bell: asks for a poll or a pass ahead of its turn. A lost ring costs one poll interval."""

from nodeops.store.keyspace import Keyspace

_ANSWER = """
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local rung = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', now)
if #rung > 0 then redis.call('ZREM', KEYS[1], unpack(rung)) end
if now - (redis.call('GET', KEYS[2]) or 0) > 2 then redis.call('SET', KEYS[2], time[1]) end
return rung
"""


class Bell:
    def __init__(self, keyspace: Keyspace) -> None:
        self._keyspace = keyspace

    def ring(self, *names: str, at: float = 0) -> None:
        """Ask for polls by their names, or for PASS, at once or at a time. The earliest request counts."""
        pairs = (part for name in names for part in (str(at), name))
        self._keyspace.run("ZADD", self._keyspace.key("bell"), "LT", *pairs)

    def answer(self) -> list[str]:
        """Take the rings that are due."""
        return [name.decode() for name in self._keyspace.script(_ANSWER, ("bell", "answered"), ())]

    def answered_at(self) -> float:
        """When beat's tick last ran, within a few seconds."""
        return float(self._keyspace.run("GET", self._keyspace.key("answered")) or 0)
