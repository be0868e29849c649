"""When beat and the providers worker last showed that they are alive. The planner worker's is in `triggers`."""

from enum import StrEnum

from nodeops.store.keyspace import Keyspace

SECONDS_BETWEEN_SIGNS = 5
_KEY = "signs-of-life"
_NOTE = "redis.call('HSET', KEYS[1], ARGV[1], redis.call('TIME')[1])"


class Sign(StrEnum):
    BEAT = "beat"
    PROVIDERS_MAIN = "providers main"  # the process that takes tasks from the queue
    PROVIDERS_TASK = "providers task"  # a child process, as long as it runs any task
    PROVIDERS_TICK = "providers tick"  # a child process that was free for beat's tick


class SignsOfLife:
    def __init__(self, keyspace: Keyspace) -> None:
        self._keyspace = keyspace

    def note(self, sign: Sign) -> None:
        self._keyspace.script(_NOTE, (_KEY,), (sign.value,))

    def latest(self) -> dict[Sign, float]:
        """By Redis's clock; 0 if never."""
        times = self._keyspace.run("HMGET", self._keyspace.key(_KEY), *(sign.value for sign in Sign))
        return {sign: float(time or 0) for sign, time in zip(Sign, times, strict=True)}
