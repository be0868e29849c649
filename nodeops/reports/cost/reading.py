"""Reads a report of costs from the ledger, as that was at one instant."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from typing import TYPE_CHECKING

from nodeops.model.amounts import Amounts, total_of
from nodeops.reports.cost.query import CostQuery
from nodeops.reports.cost.unallocated import Unallocated
from nodeops.reports.cost.values import PLACES, CostSummary, CostSums, Item, JobItem
from nodeops.settings import Settings

if TYPE_CHECKING:
    from nodeops.ledger.costs import Costs

_SCALE = 10**PLACES


@contextmanager
def read_costs(settings: Settings, query: CostQuery, is_long: bool = False) -> Iterator["CostReading"]:
    """`is_long` lifts the time limit on the transaction."""
    from nodeops.ledger import database
    from nodeops.ledger.costs import Costs

    with database.reading(settings, is_long) as connection:
        costs = Costs(connection, query.first_day, query.last_day) if connection else None
        yield CostReading(settings, query, costs)


class CostReading:
    def __init__(self, settings: Settings, query: CostQuery, costs: "Costs | None") -> None:
        self.query, self._settings, self._costs = query, settings, costs
        booked = costs.booked() if costs else None
        self._jobs_known_from = booked[0] if booked else None
        self._booked_until = booked[1] if booked else None
        used = costs.used_by_pools() if costs else {}
        paid = costs.paid_by_jobs() if costs else {}
        first_day_with_jobs = self._local(booked[0]).date() if booked else date.min
        self._total = total_of(use.total for use in used.values())
        self.unallocated = Unallocated(used, paid, first_day_with_jobs, query.spread)

    def items(self, most: int | None = None) -> Iterator[Item]:
        """The most expensive first.

        Each is rounded so that the sum so far stays right. Rounded one by one, a million small jobs could be far out.
        """
        if not self._costs:
            return
        cost_left = hours_left = kwh_left = 0.0  # by the rounding so far, in units of the last place
        kind = JobItem if self.query.by == "job" else Item
        rows = self._costs.items(self.query.by, self.unallocated.surcharges, most)
        for cost, hours, kwh, key, *of_a_job in rows:
            cost_left += cost * _SCALE
            hours_left += hours * _SCALE
            kwh_left += kwh * _SCALE
            cost, hours, kwh = round(cost_left), round(hours_left), round(kwh_left)
            cost_left -= cost
            hours_left -= hours
            kwh_left -= kwh
            yield kind(key, cost / _SCALE, hours / _SCALE, kwh / _SCALE, *of_a_job)

    def by_day(self, items: Sequence[Item]) -> list[dict[date, Amounts]]:
        """For each of the items."""
        if not self._costs:
            return []
        by = self.query.by
        found = self._costs.items_by_day(by, self.unallocated.surcharges, [item.key for item in items])
        return [
            found[item.key, item.user, item.account] if isinstance(item, JobItem) else found[item.key,]
            for item in items
        ]

    def summary(self, allocated: Amounts) -> CostSummary:
        """`allocated` is the sum of all the items as they were rounded, so that they add up to the total."""
        total = self._total.rounded(PLACES)
        unallocated = (total - allocated).rounded(PLACES)
        parts = {name: part.rounded(PLACES) for name, part in self.unallocated.parts().items()}
        largest = max(parts, key=lambda name: parts[name].node_hours)
        parts[largest] = (parts[largest] + unallocated - total_of(parts.values())).rounded(PLACES)
        return CostSummary(
            unallocated=unallocated.cost,
            total=total.cost,
            sums=CostSums(total=total, unallocated=unallocated, **parts),
            by=self.query.by,
            first_day=self.query.first_day,
            last_day=self.query.last_day,
            spread=self.query.spread,
            timezone=self._settings.timezone,
            currency=self._settings.currency,
            booked_until=self._booked_until,
            jobs_known_from=self._jobs_known_from,
            notes=self._notes(),
        )

    def _notes(self) -> list[str]:
        if self._jobs_known_from is None or self._booked_until is None:
            return ["Nothing has been booked yet."]
        zone = self._settings.timezone
        notes = [f"Booked until {self._local(self._booked_until):%Y-%m-%d %H:%M:%S} {zone}."]
        known_from = self._local(self._jobs_known_from)
        if known_from.replace(tzinfo=None) > datetime.combine(self.query.first_day, datetime.min.time()):
            notes.append(
                f"Jobs are known only from {known_from:%Y-%m-%d %H:%M} {zone}; any cost before that is unallocated."
            )
        return notes

    def _local(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(seconds, self._settings.zone)
