"""What the commands share: the settings, the caller's name and common options."""

import getpass
import os
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import click

from nodeops import hostlist
from nodeops.settings import Settings, load_settings

Options = ParamSpec("Options")
Result = TypeVar("Result")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def pass_settings(command: Callable[Concatenate[Settings, Options], Result]) -> Callable[Options, Result]:
    """Load the settings and pass them as the first argument."""

    @wraps(command)
    def with_settings(*args: Options.args, **kwargs: Options.kwargs) -> Result:
        path = click.get_current_context().find_root().params.get("config")
        return command(load_settings(path), *args, **kwargs)

    return with_settings


def operator() -> str:
    """Who the event log will name."""
    try:
        name = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        name = ""
    return name if name.isprintable() and name else f"uid {os.getuid()}"


class Parsed(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """An argument read by a function whose ValueError names the cause."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def _some_nodes(text: str) -> list[str]:
    if names := hostlist.expand(text):
        return names
    raise ValueError("names no node; write a hostlist such as n[1-4]")


NODES = Parsed("nodes", _some_nodes)
