"""The event log."""

import math
from collections.abc import Collection
from datetime import date, timedelta
from itertools import islice

from msgspec import structs
from pydantic import Field

from nodeops.errors import UnknownName
from nodeops.model import Event
from nodeops.model.lifecycle import State
from nodeops.reports.cost.query import BadRange
from nodeops.reports.values import BadCursor, Report
from nodeops.settings import Settings
from nodeops.settings.budgets import start_of_day
from nodeops.settings.mistakes import unknown
from nodeops.store import Store
from nodeops.store.event_search import EventFilter
from nodeops.store.events import event_order

_BATCH = 1000
# A mistyped range can hold 100,000 names, and all that are looked for go to Redis with each part of the log.
_MOST_FORMER_NODES = 1000
_EVERY_EVENT = EventFilter()


class EventReport(Report):
    id: str
    time: float
    node: str
    pool: str
    old: State | None = Field(serialization_alias="from")
    new: State | None = Field(serialization_alias="to")
    reason: str
    who: str
    machine: str
    zone: str
    image: str
    address: str


class EventPage(Report):
    items: list[EventReport]
    next: str | None


def event_filter(
    settings: Settings,
    nodes: Collection[str] = (),
    pool: str = "",
    who: str = "",
    first_day: date | None = None,
    last_day: date | None = None,
) -> EventFilter:
    """The days are in `timezone`, and both count. Raises BadRange, and UnknownName for the pool."""
    if pool and pool not in settings.pools:
        raise UnknownName(unknown("pool", pool, settings.pools))
    if first_day and last_day and first_day > last_day:
        raise BadRange(f"the range begins on {first_day}, which is after its last day, {last_day}")
    since, before = 0.0, math.inf
    if first_day:
        since = start_of_day(first_day, settings.zone)
    if last_day and last_day < date.max:
        before = start_of_day(last_day + timedelta(days=1), settings.zone)
    in_pools = frozenset(name for name in nodes if name in settings.pool_of)
    return EventFilter(in_pools | _former_nodes(settings, nodes), pool, who.strip(), since, before)


def event_page(
    store: Store, limit: int, *, cursor: str = "", wanted: EventFilter = _EVERY_EVENT
) -> EventPage:
    """Newest first."""
    store.require_known_format()
    try:
        # One more shows whether there is a next page.
        entries = store.event_search.newest(wanted, limit + 1, cursor)
    except ValueError:
        raise BadCursor(cursor) from None
    items = [_report(event_id, event) for event_id, event in entries[:limit]]
    return EventPage(items=items, next=items[-1].id if len(entries) > limit else None)


def names_never_seen(settings: Settings, store: Store, names: Collection[str]) -> list[str]:
    """Those that are in no pool and have no event. A node that has left the settings keeps its events."""
    to_find, seen = _former_nodes(settings, names), set()
    while to_find and (found := store.event_search.newest(EventFilter(to_find), _BATCH)):
        seen |= {event.node for _, event in found}
        to_find -= seen
    return [name for name in names if name not in settings.pool_of and name not in seen]


def node_history(store: Store, node: str) -> list[EventReport]:
    """A node's latest events, newest first."""
    return [_report(event_id, event) for event_id, event in store.events.of_node(node)]


def events_after(store: Store, last: str) -> list[EventReport]:
    """Every event after the one with that id, or all for an empty id; oldest first."""
    found: list[EventReport] = []
    count = 1  # most calls find nothing new
    while entries := store.events.newest(count, found[-1].id if found else ""):
        for event_id, event in entries:
            if last and event_order(event_id) <= event_order(last):
                return found[::-1]
            found.append(_report(event_id, event))
        count = min(count * 10, _BATCH)
    return found[::-1]


def _former_nodes(settings: Settings, names: Collection[str]) -> frozenset[str]:
    """The names that may once have been in a pool."""
    return frozenset(islice((name for name in names if name not in settings.pool_of), _MOST_FORMER_NODES))


def _report(event_id: str, event: Event) -> EventReport:
    return EventReport(id=event_id, **structs.asdict(event))
