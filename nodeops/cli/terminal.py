"""Output in which users' text stays text: never markup, never terminal control."""

import json
import shutil
import sys
from collections.abc import Iterable, Sequence

import click
from pydantic import BaseModel
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from nodeops.lifecycle import State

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


def printable(text: str) -> str:
    """`text` on one line, with control and invisible characters spelt out."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def say(text: str = "", *, colour: str | None = None, err: bool = False) -> None:
    click.secho(printable(text), fg=colour, err=err)


def print_json(report: BaseModel, indent: int | None = 2) -> None:
    # ASCII only, so that no control character reaches the terminal.
    click.echo(json.dumps(report.model_dump(mode="json"), indent=indent))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """On a terminal the last column wraps. In a pipe each row is one line."""
    values = list(rows)
    lines = [[printable(str(cell)) for cell in row] for row in [headings, *values]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    room = shutil.get_terminal_size().columns - sum(width + 2 for width in widths[:-1])
    if not sys.stdout.isatty() or len(values) > _MOST_ROWS_WRAPPED or room < min(widths[-1], 20):
        for line in lines:
            padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
            click.echo("  ".join(padded).rstrip())
        return
    table = Table(box=None, pad_edge=False)
    for heading in headings[:-1]:
        table.add_column(heading, no_wrap=True)
    table.add_column(headings[-1], overflow="fold")
    for row, line in zip(values, lines[1:], strict=True):
        styles = (_COLOURS[cell] if isinstance(cell, State) else "" for cell in row)
        table.add_row(*map(Text, line, styles))
    Console().print(table)
