"""Asks many daemons at once whether they are there."""

import errno
import socket
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from nodeops.errors import SchedulerError

_TIMEOUT = 2.0
_AT_ONCE = 128
# These say nothing of the node.
_OUR_FAILURES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, socket.EAI_AGAIN)


def listening(endpoints: Mapping[str, tuple[str, int]]) -> set[str]:
    """The names whose address and port accept a connection."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        answers = list(pool.map(_accepts, endpoints.values()))
    return {name for name, answered in zip(endpoints, answers, strict=True) if answered}


def _accepts(endpoint: tuple[str, int]) -> bool:
    try:
        socket.create_connection(endpoint, _TIMEOUT).close()
    except OSError as error:
        if error.errno in _OUR_FAILURES:
            raise SchedulerError(f"cannot tell whether {endpoint[0]} answers: {error}") from None
        return False
    return True
