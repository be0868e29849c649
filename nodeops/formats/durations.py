"""Durations as people write them: `90`, `"90s"`, `"5m"`, `"1h30m"`."""

import math
import re

from nodeops.input_limits import MAX_DURATION_YEARS

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_PART = re.compile(rf"({_NUMBER})\s*([dhms])\s*")
_LONGEST_TEXT = 100
_LONGEST_SECONDS = MAX_DURATION_YEARS * 365 * 86400.0


def parse_duration(value: object) -> float:
    """Seconds. Raises ValueError for anything else, negative and endless values included.

    People write a row of nines for "never". That is cut to a length that clocks and sockets can still take.
    """
    seconds = -1.0
    if isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    elif isinstance(value, str) and len(value) <= _LONGEST_TEXT:
        text = value.strip().lower()
        if re.fullmatch(_NUMBER, text):
            seconds = float(text)
        elif text and not _PART.sub("", text):
            seconds = sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))
    if not 0 <= seconds < math.inf:
        shown = repr(value)[:_LONGEST_TEXT]
        raise ValueError(f'{shown} is not a duration; write seconds, or text such as "90s", "5m", "1h30m"')
    return float(min(seconds, _LONGEST_SECONDS))


def duration(seconds: float) -> str:
    """The two largest units of a duration, such as `1h30m`."""
    if seconds < 1:
        return f"{round(max(seconds, 0), 1):g}s"
    left = round(seconds)
    parts: list[str] = []
    for unit, size in _UNITS.items():
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2])
