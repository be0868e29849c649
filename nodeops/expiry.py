"""A time limit that a frozen or suspended process still notices when it wakes."""

import time

_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class Expiry:
    def __init__(self, seconds: float) -> None:
        self._at = time.clock_gettime(_CLOCK) + seconds

    @property
    def left(self) -> float:
        return self._at - time.clock_gettime(_CLOCK)

    @property
    def passed(self) -> bool:
        return time.clock_gettime(_CLOCK) > self._at
