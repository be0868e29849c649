"""The tracebacks in nodeops's logs, by cause. One that is not understood fails the run."""

import re
from collections import Counter

from tests.chaos.judge.records import Violation

# A regular expression over a cause -> why it does no harm, and is not ours to mend.
UNDERSTOOD = {
    r"WorkerLostError: .*\(SIGKILL\)": "Celery reports that the run has killed a child in mid-task",
    r"Reject: \(OperationalError.*:retry$": "Celery could not send a retry to Redis; the lease brings that work back",
}

_START = "Traceback (most recent call last):"
_TIME_AND_LEVEL = re.compile(r"^\d{4}-\S+ \w+ +", re.MULTILINE)
_FRAME = re.compile(r' *File ".*?([^/]*/?[^/]*)", line \d+, in (\S+)')


def causes(log):
    """Each is the last exception of a chain, and the function that raised it."""
    # nodeops writes a traceback on one line, Python on many, and Celery logs each of those that it intercepts.
    lines = filter(None, re.split(r"\n|\\n", _TIME_AND_LEVEL.sub("", log)))
    found, where = [], None
    for line in lines:
        if line.endswith(_START):
            where = "?"
        elif where is None:
            if found and line.startswith(("During handling of the above", "The above exception was")):
                found.pop()
        elif frame := _FRAME.match(line):
            where = f"{frame[1]}:{frame[2]}"
        elif not line.startswith((" ", "billiard.einfo.", '"""')):  # those wrap the traceback that follows
            found.append(f"{re.sub(r'[0-9a-f-]{8,}|[0-9]+', 'N', line)[:160]}, in {where}")
            where = None
    return Counter(found)


def why_harmless(cause):
    return next((why for pattern, why in UNDERSTOOD.items() if re.search(pattern, cause)), None)


def check_tracebacks(counts):
    if unknown := [cause for cause in counts if not why_harmless(cause)]:
        raise Violation("traceback", "; ".join(unknown))
