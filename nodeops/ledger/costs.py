"""The queries behind `nodeops cost`. Days are local, and both ends of a range count."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, case, func, select

from nodeops.ledger.tables import job_costs, owner_costs, pool_usage, progress
from nodeops.model.amounts import UNITS, Amounts

PoolDay = tuple[str, date]
_ROWS_PER_FETCH = 2000


@dataclass(frozen=True)
class PoolUse:
    busy: Amounts
    idle: Amounts
    booting: Amounts

    @property
    def total(self) -> Amounts:
        return self.busy + self.idle + self.booting


class Costs:
    """A range of days in the ledger.

    `surcharges` is what a job pays on top of its own cost, for each of its node hours, by pool.
    """

    def __init__(self, connection: Connection, first_day: date, last_day: date) -> None:
        self._connection = connection
        self._days = first_day, last_day

    def booked(self) -> tuple[float, float] | None:
        """The time from which jobs are known, and the time until which everything is booked."""
        row = self._connection.execute(select(progress.c.began_at, progress.c.booked_until)).first()
        return (row.began_at, row.booked_until) if row else None

    def used_by_pools(self) -> dict[PoolDay, PoolUse]:
        sums = [
            func.sum(pool_usage.c[f"{purpose}_{unit}"])
            for purpose in ("busy", "idle", "booting")
            for unit in ("cost", "hours", "kwh")
        ]
        rows = self._connection.execute(self._grouped(pool_usage, ("pool", "day"), sums))
        return {
            (pool, day): PoolUse(Amounts(*used[:3]), Amounts(*used[3:6]), Amounts(*used[6:]))
            for pool, day, *used in rows
        }

    def paid_by_jobs(self) -> dict[PoolDay, Amounts]:
        rows = self._connection.execute(self._grouped(owner_costs, ("pool", "day"), _sums(owner_costs, {})))
        return {(pool, day): Amounts(*paid) for pool, day, *paid in rows}

    def items(
        self, by: str, surcharges: Mapping[str, Amounts], most: int | None = None
    ) -> Iterator[Sequence[Any]]:
        """The most expensive first: cost, node hours, kWh, the key, and for a job its user, account and name."""
        table, keys = _table_and_keys(by)
        sums = _sums(table, surcharges)
        columns = [table.c[key] for key in keys]
        names = [func.max(table.c.name)] if by == "job" else []
        cost, node_hours, kwh = sums
        query = (
            select(*sums, *columns, *names)
            .where(table.c.day.between(*self._days))
            .group_by(*columns)
            .order_by(cost.desc(), kwh.desc(), node_hours.desc(), *columns)
            .limit(most)
        )
        with self._connection.execute(query, execution_options={"yield_per": _ROWS_PER_FETCH}) as rows:
            for batch in rows.partitions():
                yield from batch

    def items_by_day(
        self, by: str, surcharges: Mapping[str, Amounts], wanted: Sequence[str]
    ) -> dict[tuple[str, ...], dict[date, Amounts]]:
        """Of the items with these keys. The result's keys are tuples, which for a job add its user and account."""
        table, keys = _table_and_keys(by)
        query = self._grouped(table, ("day", *keys), _sums(table, surcharges)).where(table.c[by].in_(wanted))
        found: dict[tuple[str, ...], dict[date, Amounts]] = {}
        for day, *key, cost, node_hours, kwh in self._connection.execute(query):
            found.setdefault(tuple(key), {})[day] = Amounts(cost, node_hours, kwh)
        return found

    def _grouped(
        self, table: Table, keys: Sequence[str], sums: Sequence[ColumnElement[Any]]
    ) -> Select[*tuple[Any, ...]]:
        columns = [table.c[key] for key in keys]
        return select(*columns, *sums).where(table.c.day.between(*self._days)).group_by(*columns)


def _table_and_keys(by: str) -> tuple[Table, tuple[str, ...]]:
    if by == "job":
        # A scheduler uses its ids again, after a wrap or a loss of its state. Two users' jobs must stay apart.
        return job_costs, ("job", "user", "account")
    return owner_costs, (by,)


def _sums(table: Table, surcharges: Mapping[str, Amounts]) -> list[ColumnElement[Any]]:
    sums: list[ColumnElement[Any]] = []
    for unit in UNITS:
        paid: ColumnElement[Any] = table.c[unit]
        if surcharges:
            rates = {pool: getattr(surcharge, unit) for pool, surcharge in surcharges.items()}
            paid = paid + table.c.node_hours * case(rates, value=table.c.pool, else_=0.0)
        sums.append(func.sum(paid).label(f"sum_of_{unit}"))
    return sums
