"""The operator's requests."""

import click

from nodeops import hostlist
from nodeops.cli.context import NODES, Parsed, json_option, operator, pass_settings
from nodeops.cli.terminal import print_json, print_table, say
from nodeops.durations import duration
from nodeops.settings import Settings
from nodeops.steps import reports
from nodeops.steps.reports.bounds import LONGEST_NOTE, hold_seconds
from nodeops.steps.requests import Answer, Requests
from nodeops.store import Store


def _note(text: str) -> str:
    if len(text) > LONGEST_NOTE:
        raise ValueError(f"must have at most {LONGEST_NOTE} characters")
    # Bytes that are not UTF-8 arrive as surrogates, which JSON cannot hold.
    return text.encode(errors="replace").decode()


def _pool(name: str) -> str:
    # An unset shell variable must not come to mean every pool.
    if not name:
        raise ValueError("is empty; leave it out to mean the whole cluster")
    return name


nodes_argument = click.argument("names", metavar="NODES", type=NODES)
pool_argument = click.argument("pool", type=Parsed("pool", _pool), required=False)
note_option = click.option("--note", type=Parsed("text", _note), default="", help="Why, for your colleagues.")


@click.command()
@nodes_argument
@click.option("--force", is_flag=True, help="Wait for no job. Those that cannot be requeued are lost.")
@json_option
@pass_settings
def shutdown(settings: Settings, names: list[str], force: bool, as_json: bool) -> None:
    """Drain nodes, let their jobs finish, and stop them."""
    _tell(_requests(settings).shut_down(names, force), as_json)


@click.command()
@nodes_argument
@json_option
@pass_settings
def cancel(settings: Settings, names: list[str], as_json: bool) -> None:
    """Cancel shutdowns, and keep the nodes for 15 minutes."""
    _tell(_requests(settings).cancel(names), as_json)


@click.command()
@nodes_argument
@json_option
@pass_settings
def start(settings: Settings, names: list[str], as_json: bool) -> None:
    """Start nodes, within the limits."""
    _tell(_requests(settings).start(names), as_json)


@click.command()
@nodes_argument
@note_option
@click.option(
    "--for", "seconds", type=Parsed("duration", hold_seconds), help="Such as 2h. Default: until released."
)
@json_option
@pass_settings
def hold(settings: Settings, names: list[str], note: str, seconds: float | None, as_json: bool) -> None:
    """Keep nodes on."""
    _tell(_requests(settings).hold(names, note, seconds), as_json)


@click.command()
@nodes_argument
@json_option
@pass_settings
def release(settings: Settings, names: list[str], as_json: bool) -> None:
    """Lift holds."""
    _tell(_requests(settings).release(names), as_json)


@click.command()
@nodes_argument
@json_option
@pass_settings
def recycle(settings: Settings, names: list[str], as_json: bool) -> None:
    """Replace nodes' machines as they fall idle."""
    _tell(_requests(settings).recycle(names), as_json)


@click.command()
@click.argument("verb", type=click.Choice(["add", "remove"]), required=False)
@click.argument("names", metavar="[NODES]", type=NODES, required=False)
@note_option
@json_option
@pass_settings
def blacklist(
    settings: Settings, verb: str | None, names: list[str] | None, note: str, as_json: bool
) -> None:
    """List or edit the machines given up on.

    A node that is added stops once its jobs end, and is not used until it is removed.
    """
    if note and verb != "add":
        raise click.UsageError("--note goes only with `add`")
    if verb is None:
        _list_blacklist(settings, as_json)
    elif names is None:
        raise click.UsageError(f"name the nodes to {verb}")
    elif verb == "add":
        _tell(_requests(settings).blacklist(names, note), as_json)
    else:
        _tell(_requests(settings).unblacklist(names), as_json)


@click.command()
@pool_argument
@note_option
@json_option
@pass_settings
def pause(settings: Settings, pool: str | None, note: str, as_json: bool) -> None:
    """Start and stop nothing, except on request."""
    _requests(settings).pause(pool, note)
    _tell_pause(reports.pause_report(pool, paused=True), as_json)


@click.command()
@pool_argument
@json_option
@pass_settings
def resume(settings: Settings, pool: str | None, as_json: bool) -> None:
    """Lift a pause.

    Also tries afresh after a pool's rest, a quota, a tripped breaker or a stuck job.
    """
    _requests(settings).resume(pool)
    _tell_pause(reports.pause_report(pool, paused=False), as_json)


def _requests(settings: Settings) -> Requests:
    return Requests(settings, Store(settings), operator())


def _tell(answers: list[Answer], as_json: bool) -> None:
    """One line for all the nodes with the same outcome. Exits with 1 if any was refused."""
    outcomes = [reports.outcome(answer) for answer in answers]
    done: dict[str, list[str]] = {}
    refused: dict[str, list[str]] = {}
    for each in outcomes:
        if each.accepted:
            done.setdefault(each.sentence, []).append(each.name)
        else:
            refused.setdefault(each.message.replace(f"{each.name} is ", "\0 is ", 1), []).append(each.name)
    if as_json:
        print_json(reports.Outcomes(items=outcomes))
    else:
        for sentence, names in done.items():
            say(f"{hostlist.fold(names)}: {sentence}")
    for template, names in refused.items():
        say("nodeops: " + template.replace("\0", hostlist.fold(names), 1), err=True)
    if refused:
        click.get_current_context().exit(1)


def _tell_pause(report: reports.PauseReport, as_json: bool) -> None:
    if as_json:
        print_json(report)
    else:
        say(report.message)


def _list_blacklist(settings: Settings, as_json: bool) -> None:
    store = Store(settings)
    page = reports.blacklist_page(settings, store)
    if as_json:
        print_json(page)
    elif not page.items:
        say("the blacklist is empty")
    else:
        now = store.now()
        rows = [
            (each.name, each.kind, each.machine or "-", duration(now - each.since), each.reason)
            for each in page.items
        ]
        print_table(("NODE", "KIND", "MACHINE", "FOR", "REASON"), rows)
