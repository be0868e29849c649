"""Prints lines, tables and JSON. Job names and notes come from users, so control characters are escaped."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import TypeVar

import click
from pydantic import BaseModel
from rich.cells import cell_len

from nodeops.host.logs import printable
from nodeops.model.lifecycle import State

Key = TypeVar("Key")
Member = TypeVar("Member")

_COLOURS = {
    State.OFF: "bright_black",
    State.BOOTING: "cyan",
    State.IDLE: "green",
    State.BUSY: "blue",
    State.DOWN: "red",
    State.DRAINING: "yellow",
    State.STOPPING: "magenta",
    State.BLACKLISTED: "red",
}
# rich lays out about a thousand rows a second.
_MOST_ROWS_WRAPPED = 300
_NARROWEST_WRAPPED = 16
_WANTED_FOR_LAST = 30
# One long hostlist must not push every other row aside.
_WIDEST_PADDED = 40


class Figure(str):
    """Text that a table aligns like a number."""


def grouped(pairs: Iterable[tuple[Key, Member]]) -> dict[Key, list[Member]]:
    groups: dict[Key, list[Member]] = {}
    for key, member in pairs:
        groups.setdefault(key, []).append(member)
    return groups


def first_few(ids: Sequence[str], most: int) -> str:
    """Such as "41,42 and 7 more"."""
    shown = ",".join(ids[:most])
    return f"{shown} and {len(ids) - most} more" if len(ids) > most else shown


def say(text: str = "", *, colour: str | None = None, err: bool = False) -> None:
    """Print one line. On a terminal it is wrapped between words."""
    text = printable(text)
    if (sys.stderr if err else sys.stdout).isatty():
        width = shutil.get_terminal_size().columns
        text = textwrap.fill(
            text, width, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
        )
    click.secho(text, fg=colour, err=err)


def print_json(report: BaseModel, indent: int | None = 2) -> None:
    # ASCII only, so that no control character reaches the terminal.
    click.echo(json.dumps(report.model_dump(mode="json"), indent=indent))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """On a terminal long cells wrap. In a pipe each row is one line. Numbers are aligned to the right."""
    values = list(rows)
    lines = [[_cell_text(cell) for cell in row] for row in [headings, *values]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    numeric = [isinstance(cell, int | float | Figure) for cell in (values[0] if values else headings)]
    fitted = _fit(widths, shutil.get_terminal_size().columns)
    if fitted and sys.stdout.isatty() and len(values) <= _MOST_ROWS_WRAPPED:
        _print_wrapped(headings, values, fitted, numeric)
    else:
        _print_unwrapped(lines, widths, numeric)


def _cell_text(cell: object) -> str:
    return f"{cell:.2f}" if isinstance(cell, float) else printable(str(cell))


def _print_unwrapped(lines: Sequence[Sequence[str]], widths: Sequence[int], numeric: Sequence[bool]) -> None:
    for line in lines:
        cells = []
        for cell, width, is_number in zip(line, widths, numeric, strict=True):
            padding = " " * (min(width, _WIDEST_PADDED) - cell_len(cell))
            cells.append(padding + cell if is_number else cell + padding)
        click.echo("  ".join(cells).rstrip())


def _print_wrapped(
    headings: Sequence[str], rows: Sequence[Sequence[object]], widths: Sequence[int], numeric: Sequence[bool]
) -> None:
    # Imported here, since they are slow to load and most commands never get this far.
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for heading, width, is_number in zip(headings, widths, numeric, strict=True):
        table.add_column(heading, width=width, overflow="fold", justify="right" if is_number else "left")
    for row in rows:
        cells = [Text(_cell_text(cell), _COLOURS[cell] if isinstance(cell, State) else "") for cell in row]
        table.add_row(*cells)
    Console().print(table)


def _fit(widths: Sequence[int], columns: int) -> list[int] | None:
    """Narrow the widest columns until the last, which holds the reason, has room. None if it cannot fit."""
    *first, last = widths

    def room() -> int:
        return columns - sum(first) - 2 * len(first)

    while room() < min(last, _WANTED_FOR_LAST) and max(first) > _NARROWEST_WRAPPED:
        first[first.index(max(first))] -= 1
    return [*first, min(last, room())] if room() >= min(last, _NARROWEST_WRAPPED) else None
