"""The event log."""

import logging
import re
from collections.abc import Sequence

from msgspec import json

from nodeops.model import Event
from nodeops.store.keyspace import Keyspace

EVENTS = "events"
EVENTS_KEPT = 100_000

_log = logging.getLogger("nodeops.events")
_decode = json.Decoder(Event).decode


class Events:
    def __init__(self, keyspace: Keyspace) -> None:
        self._keyspace = keyspace
        self._key = keyspace.key(EVENTS)

    def add(self, events: Sequence[Event]) -> None:
        """Log events that change no node record."""
        if events:
            add = ("XADD", self._key, "MAXLEN", "~", EVENTS_KEPT, "*", "event")
            self._keyspace.transaction(*((*add, json.encode(event)) for event in events))
        for event in events:
            log_event(event)

    def newest(self, count: int, before: str = "") -> list[tuple[str, Event]]:
        """Ids and events, newest first. Raises ValueError if `before` is not an id."""
        if before and not re.fullmatch(r"[1-9][0-9]{0,17}-[0-9]{1,18}", before):
            raise ValueError(f"{before!r} is not an event's id")
        start = f"({before}" if before else "+"
        entries = self._keyspace.run("XREVRANGE", self._key, start, "-", "COUNT", count)
        return [(name.decode(), _decode(fields[b"event"])) for name, fields in entries]


def log_event(event: Event) -> None:
    if _log.isEnabledFor(logging.INFO):
        move = f" {event.old} -> {event.new}" if event.old is not event.new else ""
        # repr keeps a reason on one line, and control characters out of the terminal.
        _log.info(
            "%s%s: %s (%s)", event.node or event.pool or "cluster", move, repr(event.reason)[1:-1], event.who
        )
