"""Hostlists such as `n[01-10],gpu1`, and the rule for what a node may be called."""

import math
import re
from collections.abc import Iterable

MAX_NAMES = 1_000_000

# Nothing that a shell, an option parser or an SQL string would give a meaning to.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,252}")
_TERM = re.compile(r"(?:[^,\[\]]|\[[^\[\]]*\])+")
_BRACKET = re.compile(r"\[([^\[\]]*)\]")
_SPAN = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")


def check_name(name: str) -> str:
    """Return `name`, or raise ValueError if it is unsafe to pass to a command."""
    if name.upper() == "ALL":
        raise ValueError(f"{name!r} cannot name a node: Slurm reads it as every node")
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"{name[:60]!r} cannot name a node: start with a letter or digit,"
            " and use only letters, digits, '.', '_' and '-'"
        )
    return name


def expand(hostlist: str) -> list[str]:
    """The names in a hostlist, in its order and each once. Raises ValueError, with the cause."""
    terms = _terms(hostlist)
    count = sum(math.prod(sum(len(span) for span, _ in spans) for spans in term[1]) for term in terms)
    if count > MAX_NAMES:
        raise ValueError(f"{hostlist[:60]!r} holds {count:,} names; the most is {MAX_NAMES:,}")
    names: list[str] = []
    for texts, brackets in terms:
        found = [texts[0]]
        for spans, text in zip(brackets, texts[1:], strict=True):
            numbers = [f"{number:0{width}d}" for span, width in spans for number in span]
            found = [f"{start}{number}{text}" for start in found for number in numbers]
        # Brackets add only digits, so the longest name answers for all.
        check_name(max(found, key=len))
        names += found
    return list(dict.fromkeys(names))


def fold(names: Iterable[str]) -> str:
    """The shortest usual hostlist for some names."""
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet

    return str(NodeSet.fromlist(list(names), resolver=RESOLVER_NOGROUP))


def _terms(hostlist: str) -> list[tuple[list[str], list[list[tuple[range, int]]]]]:
    # NodeSet is not used here: it expands a range before it can be counted, and it reads
    # `@group`, `*`, `!` and `&` as operators, the first two by running commands.
    if _TERM.sub("", hostlist).strip(","):
        raise ValueError(f"{hostlist[:60]!r} has unmatched brackets")
    pieces = [_BRACKET.split(term.strip()) for term in _TERM.findall(hostlist) if term.strip()]
    return [(piece[::2], [_spans(inside) for inside in piece[1::2]]) for piece in pieces]


def _spans(inside: str) -> list[tuple[range, int]]:
    spans = []
    for text in inside.split(","):
        match = _SPAN.fullmatch(text.strip())
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise ValueError(f"[{inside[:60]}] is not a range such as [1-4,7]")
        spans.append((range(int(match[1]), int(match[2] or match[1]) + 1), len(match[1])))
    return spans
