"""What calls to providers share between workers: stored launches, and the back-off after throttling."""

import random

from msgspec import json

from nodeops.model import Launch
from nodeops.store.keyspace import Keyspace

_LAUNCH_SECONDS = 2 * 86400
_LONGEST_BACK_OFF = 120

_ADVANCE = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2], 'KEEPTTL')
return 1
"""


class Launches:
    def __init__(self, keyspace: Keyspace) -> None:
        self._keyspace = keyspace

    def put_once(self, launch: Launch) -> Launch:
        """Store a launch unless its key is taken, and return the one that is stored."""
        key = self._keyspace.key(f"launch:{launch.key}")
        put = ("SET", key, json.encode(launch), "NX", "EX", _LAUNCH_SECONDS)
        return json.decode(self._keyspace.transaction(put, ("GET", key))[1], type=Launch)

    def advance(self, old: Launch, new: Launch) -> bool:
        """Note a launch's progress, unless another worker already has."""
        arguments = (json.encode(old), json.encode(new))
        return bool(self._keyspace.script(_ADVANCE, (f"launch:{old.key}",), arguments))


class Throttles:
    def __init__(self, keyspace: Keyspace) -> None:
        self._keyspace = keyspace

    def until(self, name: str) -> float:
        """When calls under this name may be made again."""
        return float(self._keyspace.run("HGET", self._key(name), "until") or 0)

    def back_off(self, name: str, now: float, retry_after: float) -> float:
        """Pause every worker's calls: longer each time, with jitter, and at least for `retry_after`."""
        key = self._key(name)
        # Calls that were already under way together count as one refusal.
        strikes = int(self._keyspace.run("HINCRBY", key, "strikes", int(self.until(name) <= now)))
        pause = min(2.0 ** min(strikes - 1, 16), _LONGEST_BACK_OFF) * random.uniform(0.75, 1.25)
        until = max(now + max(pause, min(retry_after, 3600)), self.until(name))
        forget = ("EXPIREAT", key, int(until + _LONGEST_BACK_OFF))
        self._keyspace.transaction(("HSET", key, "until", until), forget)
        return until

    def relax(self, name: str) -> None:
        """A call went through, so the next back-off is short again."""
        self._keyspace.run("HDEL", self._key(name), "strikes")

    def _key(self, name: str) -> str:
        return self._keyspace.key(f"throttle:{name}")
