"""Finds the GRES that are marked `no_consume` in slurm.conf. Slurm 22.05 shows that mark in no command."""

import re
from pathlib import Path

_MARKED = re.compile(r"[=,\"]([\w-]+)(?::[\w.-]+)?:no_consume\b", re.IGNORECASE)
_INCLUDE = re.compile(r"^\s*include\s+(\S+)", re.IGNORECASE | re.MULTILINE)
_COMMENT = re.compile(r"#.*")


def read_no_consume(conf: Path) -> frozenset[str]:
    """A file that is not on this host is passed over. Its GRES then count as consumed, which may boot too many."""
    names: set[str] = set()
    seen: set[Path] = set()
    files = [conf]
    while files:
        file = files.pop()
        if file in seen:
            continue
        seen.add(file)
        try:
            text = _COMMENT.sub("", file.read_text(errors="replace"))
        except OSError:
            continue
        names.update(_MARKED.findall(text))
        files += [conf.parent / included for included in _INCLUDE.findall(text)]
    return frozenset(names)
