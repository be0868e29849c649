"""The text of supervisord's configuration. Its paths start from state_dir."""

import shlex
from collections.abc import Mapping, Sequence

from nodeops.errors import NodeopsError

# An interrupted task is sent again later, so there is no need to wait for a slow provider.
_STOP_SECONDS = 5
_REDIS_STOP_SECONDS = 30

_SUPERVISORD = """\
; `nodeops up` rewrites this file at every start.
[supervisord]
nodaemon = true
silent = true
logfile = logs/supervisord.log
logfile_maxbytes = 10MB
logfile_backups = 2
pidfile = supervisord.pid
childlogdir = logs
"""

# With startsecs = 0 no exit counts as a failed start, but a failed fork does. supervisord must never give up.
_PROGRAM = """
[program:{name}]
command = {command}
priority = {priority}
autorestart = true
startsecs = 0
startretries = 1000000
stopwaitsecs = {stop_seconds}
killasgroup = true
redirect_stderr = true
stdout_logfile = logs/{name}.log
stdout_logfile_maxbytes = 10MB
stdout_logfile_backups = 5
stdout_events_enabled = true
"""


def supervisor_conf(roles: Mapping[str, Sequence[str]], redis: Sequence[str] | None) -> str:
    """The roles form one group, so they stop together; Redis starts before them and stops after."""
    parts = [_SUPERVISORD, f"\n[group:nodeops]\nprograms = {','.join(roles)}\npriority = 2\n"]
    parts += [_program(name, argv, 2, _STOP_SECONDS) for name, argv in roles.items()]
    if redis:
        parts.append(_program("redis", redis, 1, _REDIS_STOP_SECONDS))
    return "".join(parts)


def _program(name: str, argv: Sequence[str], priority: int, stop_seconds: int) -> str:
    command = " ".join(map(_quote, argv))
    return _PROGRAM.format(name=name, command=command, priority=priority, stop_seconds=stop_seconds)


def _quote(word: str) -> str:
    if "\n" in word or "\r" in word:
        raise NodeopsError(f"cannot run with a line break in the path {word!r}")
    # After a space, ; and # would begin a comment, even within quotes.
    return shlex.quote(word).replace("%", "%%").replace(";", "'';").replace("#", "''#")
