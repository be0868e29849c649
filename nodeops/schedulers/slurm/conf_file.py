"""Reads slurm.conf itself, for the few things in it that no command shows."""

import re
from collections.abc import Iterator
from pathlib import Path

_COMMENT = re.compile(r"(?<!\\)#.*")
_CONTINUATION = re.compile(r"\\[ \t]*\n")
_INCLUDE = re.compile(r"\s*include\s+(\S+)\s*", re.IGNORECASE)


def conf_lines(conf: Path) -> list[str]:
    """Without comments, with continued lines joined, and with the lines of included files in their place.

    Raises OSError if `conf` cannot be read. An included file that is not on this host is passed over.
    """
    return list(_lines(conf.read_text(errors="replace"), conf.parent, seen={conf}))


def _lines(text: str, folder: Path, seen: set[Path]) -> Iterator[str]:
    for line in _CONTINUATION.sub("", _COMMENT.sub("", text)).splitlines():
        if not (included := _INCLUDE.fullmatch(line)):
            yield line
        elif (file := folder / included[1]) not in seen:
            seen.add(file)
            try:
                text = file.read_text(errors="replace")
            except OSError:
                continue
            yield from _lines(text, folder, seen)
