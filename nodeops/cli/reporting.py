"""`nodeops status`, `nodes`, `why` and `events`."""

import time
from collections.abc import Sequence

import click

from nodeops.cli.context import NODES, json_option, pass_settings
from nodeops.cli.terminal import print_json, print_table, say
from nodeops.durations import duration
from nodeops.lifecycle import State
from nodeops.settings import Settings
from nodeops.steps import reports
from nodeops.store import Store

_FOLLOW_SECONDS = 0.5
_JOBS_SHOWN = 3


@click.command()
@json_option
@pass_settings
def status(settings: Settings, as_json: bool) -> None:
    """Show problems, counts by state, and the pools."""
    report = reports.status_report(settings, Store(settings))
    if as_json:
        print_json(report)
        return
    on = _of(report.on, report.limits.max_nodes)
    price = _of(report.price_per_hour, report.limits.max_price_per_hour, ".2f")
    say(f"{report.cluster}: nodes on {on}; waiting jobs {report.waiting_jobs}; price per hour {price}")
    if report.energy_saved_kwh or any(pool.watts for pool in settings.pools.values()):
        say(f"energy saved {report.energy_saved_kwh:.1f} kWh; saving {report.watts_saved:.0f} W now")
    for problem in report.problems:
        say(f"problem: {problem}", colour="red")
    for notice in report.notices:
        say(f"alert: {notice}", colour="yellow")
    say()
    rows = [
        (name, *pool.nodes.values(), pool.max_nodes, f"{pool.price_per_hour:.2f}")
        for name, pool in report.pools.items()
    ]
    print_table(("POOL", *(state.upper() for state in State), "MAX", "PRICE"), rows)


@click.command()
@click.argument("names", metavar="[NODES]", type=NODES, required=False)
@click.option("--pool", metavar="POOL", help="Only this pool's.")
@click.option(
    "--state",
    "states",
    type=click.Choice([state.value for state in State]),
    multiple=True,
    help="Only those in this state. May be repeated.",
)
@json_option
@pass_settings
def nodes(
    settings: Settings, names: list[str] | None, pool: str | None, states: Sequence[str], as_json: bool
) -> None:
    """List nodes, each with its state and the reason for it."""
    store = Store(settings)
    page = reports.node_page(settings, store, names=names, pool=pool, states=set(map(State, states)))
    if as_json:
        print_json(page)
        return
    now = store.now()
    rows = [
        (node.name, node.pool, node.state, _age(node, now), _jobs(node), node.reason) for node in page.items
    ]
    print_table(("NODE", "POOL", "STATE", "FOR", "JOBS", "REASON"), rows)


@click.command()
@click.argument("name", metavar="NODE_OR_JOB")
@json_option
@pass_settings
def why(settings: Settings, name: str, as_json: bool) -> None:
    """Say why a node is as it is, or why a job waits."""
    store = Store(settings)
    report = reports.why_report(settings, store, name)
    if as_json:
        print_json(report)
        return
    for part in report.jobs:
        say(f"job {part.job} {'is waiting: ' if part.state == 'waiting' else ''}{part.reason}")
    if report.node:
        _explain(report.node, report.reason, store.now())
    if report.events:
        say()
    for event in reversed(report.events):
        _print_event(event)
    for problem in report.problems:
        say(f"this may be out of date: {problem}", colour="red", err=True)


@click.command()
@click.argument("names", metavar="[NODES]", type=NODES, required=False)
@click.option("-n", "--limit", type=click.IntRange(1, 100_000), default=50, help="How many. Default: 50.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing new events; with --json, one a line.")
@json_option
@pass_settings
def events(settings: Settings, names: list[str] | None, limit: int, follow: bool, as_json: bool) -> None:
    """Show the latest events: what changed, why, and who asked."""
    store, wanted = Store(settings), set(names or ())
    page = reports.event_page(store, limit, nodes=wanted)
    while page.next and len(page.items) < limit:
        more = reports.event_page(store, limit - len(page.items), cursor=page.next, nodes=wanted)
        page = reports.EventPage(items=page.items + more.items, next=more.next)
    if as_json and not follow:
        print_json(page)
        return
    for event in reversed(page.items):
        _print_event(event, as_json)
    last = page.items[0].id if page.items else ""
    while follow:
        time.sleep(_FOLLOW_SECONDS)
        for event in reports.events_after(store, last):
            last = event.id
            if not wanted or event.node in wanted:
                _print_event(event, as_json)


def _explain(node: reports.NodeReport, reason: str, now: float) -> None:
    since = f"has been {node.state} for {_age(node, now)}" if node.since else f"is {node.state}"
    say(f"{node.name} (pool {node.pool}) {since}: {reason}")
    for job in node.jobs:
        say(f"  job {job.id}: {job.name} ({job.user})")
    if hold := node.hold:
        left = f" for another {duration(hold.until - now)}" if hold.until else ""
        say(f"  held by {hold.by}{left}" + (f": {hold.note}" if hold.note else ""))
    if node.recycle:
        say("  to be replaced once idle")
    if node.blacklist:
        say(f"  on the blacklist ({node.blacklist.kind}): {node.blacklist.reason}")
    if node.shutdown and node.shutdown.error:
        say(f"  the last try at a stop failed: {node.shutdown.error}")
    if node.machine:
        say(f"  machine {node.machine.id}: {node.machine.status}")


def _print_event(event: reports.EventReport, as_json: bool = False) -> None:
    if as_json:
        print_json(event, indent=None)
        return
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(event.time))
    move = f" {event.old} -> {event.new}" if event.old is not event.new else ""
    say(f"{when}  {event.node or event.pool or 'cluster'}{move}: {event.reason} ({event.who})")


def _of(used: float, limit: float | None, form: str = "d") -> str:
    return f"{used:{form}}" + ("" if limit is None else f" of {limit:{form}}")


def _age(node: reports.NodeReport, now: float) -> str:
    return duration(now - node.since) if node.since else "-"


def _jobs(node: reports.NodeReport) -> str:
    more = f" and {len(node.jobs) - _JOBS_SHOWN} more" if len(node.jobs) > _JOBS_SHOWN else ""
    return ",".join(job.id for job in node.jobs[:_JOBS_SHOWN]) + more or "-"
