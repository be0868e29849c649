"""Create requests, stored before they are sent, so that any worker can replay exactly the same one."""

from msgspec import json

from nodeops.model import Launch
from nodeops.store.keyspace import Keyspace

_LAUNCH_SECONDS = 2 * 86400
# Not at once: a second copy of the order may have given another node this key, and must find that it came too late.
_ENDED_LAUNCH_SECONDS = 600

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

    def end(self, launch: Launch) -> None:
        """No node will replay it. A busy site makes thousands a day, each with its start-up script."""
        self._keyspace.run("EXPIRE", self._keyspace.key(f"launch:{launch.key}"), _ENDED_LAUNCH_SECONDS)
