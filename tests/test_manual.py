"""The manual against the product: its examples load, it leaves nothing out, and its links lead somewhere."""

import re
import textwrap
import tomllib
from pathlib import Path
from typing import get_args

import click
import pytest
from pydantic import BaseModel

from nodeops.cli.root import root
from nodeops.settings import Settings, settings_from
from nodeops.settings.providers import PROVIDER_TYPES
from nodeops.settings.schedulers import SCHEDULER_TYPES
from web import create_app

TOP = Path(__file__).parents[1]
PAGES = {page: page.read_text() for page in (TOP / "README.md", *sorted(TOP.glob("docs/*.md")))}
MANUAL = "\n".join(PAGES.values())
EXAMPLES = [
    pytest.param(textwrap.dedent(text), id=f"{page.stem}-{number}")
    for page, whole in PAGES.items()
    for number, text in enumerate(re.findall(r"```toml\n(.*?) *```", whole, re.DOTALL))
]
ANY_PROVIDER = {"type": "command", "start": ["true"], "stop": ["true"]}


@pytest.mark.parametrize("example", EXAMPLES)
def test_every_settings_example_loads(example):
    """One without `cluster` is a part of a file, and is given what it refers to."""
    table = tomllib.loads(example)
    if "cluster" not in table:
        providers = {pool["provider"]: ANY_PROVIDER for pool in table.get("pools", {}).values()}
        table = {"cluster": "lab", "providers": providers} | table

    assert settings_from(table).pools.keys() == table.get("pools", {}).keys()


def keys_of(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        return {*fields, *(key for field in fields.values() for key in keys_of(field.annotation))}
    return {key for part in get_args(annotation) for key in keys_of(part)}


def unmentioned(words, text):
    code = " ".join(re.findall(r"```.*?```|`.*?`", text, re.DOTALL))
    return sorted(word for word in words if not re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", code))


def test_every_setting_is_in_it():
    providers = PROVIDER_TYPES.values()
    tables = [Settings, *SCHEDULER_TYPES.values(), *providers, *(each.launch_type for each in providers)]

    assert unmentioned({key for table in tables for key in keys_of(table)} - {"path"}, MANUAL) == []


def words_of(command):
    context = click.Context(command)
    names = command.list_commands(context) if isinstance(command, click.Group) else []
    options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
    yield from (name for each in options for name in each.opts if name.startswith("--"))
    for name in names:
        yield from (name, *words_of(command.get_command(context, name)))


def test_every_command_and_option_is_in_it():
    assert unmentioned(root.list_commands(None), PAGES[TOP / "docs/commands.md"]) == []
    assert unmentioned(set(words_of(root)), MANUAL) == []


def test_every_route_for_programs_is_in_it(tmp_path):
    app = create_app(settings_from({"cluster": "lab", "state_dir": tmp_path}))
    routes = {
        re.sub("<.*?>", "NAME", rule.rule).removeprefix("/api/v1")
        for rule in app.url_map.iter_rules()
        if rule.endpoint.startswith(("api.", "monitoring."))
    }

    assert "/nodes/NAME/shutdown" in routes
    assert unmentioned(routes, MANUAL) == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", PAGES.get(page, ""), re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    def leads_somewhere(path, anchor):
        target = (page.parent / path).resolve() if path else page
        return target.exists() and anchor in anchors_of(target)

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page])
    assert [link for link in links if not leads_somewhere(*link)] == []
    assert page.parent == TOP or f"(docs/{page.name})" in PAGES[TOP / "README.md"]
