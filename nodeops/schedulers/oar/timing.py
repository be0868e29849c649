"""The times in oar.conf that say how far ahead to look."""

from collections.abc import Mapping
from typing import NamedTuple

from nodeops.errors import SchedulerError

# A poll may come this long after the moment at which OAR would have asked for the node.
_WAKE_MARGIN = 30


class Timing(NamedTuple):
    wake_ahead: int  # a node wakes for a job that starts within this many seconds
    keep_ahead: int  # and stays on for one that starts within this many
    longest_round: int  # of OAR's scheduling: SCHEDULER_TIMEOUT

    @property
    def time_to_boot(self) -> int:
        """The least that a node has between its wake-up and a job that was planned long before."""
        return self.wake_ahead - _WAKE_MARGIN


def timing_of(conf: Mapping[str, str]) -> Timing:
    def seconds(key: str, default: int) -> int:
        text = conf.get(key) or str(default)
        if not text.isdecimal():
            raise SchedulerError(f"{key} in oar.conf must be a number of seconds, not {text!r}")
        return int(text)

    wake = seconds("SCHEDULER_NODE_MANAGER_WAKEUP_TIME", 1) + _WAKE_MARGIN
    keep = max(seconds("SCHEDULER_NODE_MANAGER_SLEEP_TIME", 0), wake)
    return Timing(wake, keep, seconds("SCHEDULER_TIMEOUT", 30))
