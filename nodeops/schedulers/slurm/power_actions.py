"""From 26.05, a power program's option may name a `PowerAction` line of slurm.conf, in place of a path.

Either may also give the program arguments, so a space ends its path.
"""

import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nodeops.schedulers.slurm.live import Live

_INCLUDE = re.compile(r"\s*include\s+(\S+)", re.IGNORECASE)
_DEEPEST_INCLUDE = 10


class PowerAction(NamedTuple):
    program: Path
    arguments: tuple[str, ...] = ()
    runs_on_nodes: bool = False


def action_of(live: Live, value: str) -> PowerAction | None:
    """What a power program's option runs, be it a path or a name. None if the name's line cannot be read here."""
    if live.config.version < (26, 5):
        return PowerAction(Path(value))
    if "/" not in value:
        return _find(live, value)
    program, *arguments = value.split()
    return PowerAction(Path(program), tuple(arguments))


def _find(live: Live, name: str) -> PowerAction | None:
    """`scontrol` does not show these lines, so they are read from slurm.conf."""
    for line in _lines(Path(live.text("SLURM_CONF"))) if live.is_on_this_host else ():
        with suppress(ValueError):
            pairs = (word.partition("=") for word in shlex.split(line, comments=True))
            options = {key.lower(): value for key, _, value in pairs}
            if options.get("poweraction") == name:
                program, *arguments = options.get("program", "").split()
                runs_on_nodes = options.get("location", "").lower() == "slurmd"
                return PowerAction(Path(program), tuple(arguments), runs_on_nodes)
    return None


def _lines(conf: Path, depth: int = 0) -> list[str]:
    """The PowerAction lines of a file, and of those that it includes."""
    try:
        text = conf.read_text(errors="replace")
    except OSError:
        return []
    lines = []
    for line in text.replace("\\\n", "").splitlines():
        if line.lstrip().lower().startswith("poweraction"):
            lines.append(line)
        elif (included := _INCLUDE.match(line)) and depth < _DEEPEST_INCLUDE:
            lines += _lines(conf.parent / included[1], depth + 1)
    return lines
