"""What each pool has used and saved, added up pass by pass."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime

from nodeops.store.keyspace import Command, Keyspace

DAYS_KEPT = 400
_TOTAL = "total"
Sums = dict[str, dict[str, float]]  # pool -> quantity -> sum


class Ledger:
    """Quantities are named by the planner, such as `busy hours` or `saved kwh`. Days are UTC."""

    def __init__(self, keyspace: Keyspace) -> None:
        self._keyspace = keyspace

    def add(self, now: float, amounts: Mapping[str, Mapping[str, float]]) -> None:
        day = self._key(datetime.fromtimestamp(now, UTC).date().isoformat())
        commands = [command for key in (day, self._key(_TOTAL)) for command in _increments(key, amounts)]
        if commands:
            self._keyspace.transaction(*commands, ("EXPIRE", day, DAYS_KEPT * 86400))

    def total(self) -> Sums:
        return _sums(self._keyspace.run("HGETALL", self._key(_TOTAL)))

    def days(self, days: Sequence[date]) -> dict[date, Sums]:
        found = self._keyspace.transaction(*(("HGETALL", self._key(day.isoformat())) for day in days))
        return {day: _sums(fields) for day, fields in zip(days, found, strict=True) if fields}

    def _key(self, period: str) -> str:
        return self._keyspace.key(f"ledger:{period}")


def _increments(key: str, amounts: Mapping[str, Mapping[str, float]]) -> Iterator[Command]:
    for pool, quantities in amounts.items():
        yield from (
            ("HINCRBYFLOAT", key, f"{pool} {name}", more) for name, more in quantities.items() if more
        )


def _sums(fields: Mapping[bytes, bytes]) -> Sums:
    sums: Sums = {}
    for field, value in fields.items():
        pool, _, quantity = field.decode().partition(" ")
        sums.setdefault(pool, {})[quantity] = float(value)
    return sums
