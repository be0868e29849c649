"""Parses keep-alive rules: `CONDITION:COUNT`, joined by `&` in OAR 2 and by `,` in OAR 3."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|--|/\*|.""", re.DOTALL)
_RULE = re.compile(r"(.*[^:\s])\s*:\s*([0-9]+)", re.DOTALL)


def parse_rules(text: str) -> list[tuple[str, int]]:
    """Each rule's SQL condition, and how many idle nodes must match it. Raises ValueError."""
    return [_rule(part.strip()) for part in _split(text) if part.strip()]


def _split(text: str) -> Iterator[str]:
    """A separator within quotes or brackets belongs to the condition."""
    depth = start = 0
    for match in _TOKEN.finditer(text):
        token = match[0]
        depth += (token in "([") - (token in ")]")
        if token in ("'", '"'):
            raise ValueError(f"keep-alive rules {text!r} have an unclosed quote")
        if token in (";", "--", "/*"):
            raise ValueError(f"keep-alive rules {text!r} contain {token!r}; each must be one SQL condition")
        if depth < 0:
            break
        if depth == 0 and token in "&,":
            yield text[start : match.start()]
            start = match.end()
    if depth:
        raise ValueError(f"keep-alive rules {text!r} have unbalanced brackets")
    yield text[start:]


def _rule(text: str) -> tuple[str, int]:
    if not (rule := _RULE.fullmatch(text)):
        raise ValueError(
            f"keep-alive rule {text!r} must be a condition, a colon and a whole number, as in type='default':2"
        )
    return rule[1], int(rule[2])
