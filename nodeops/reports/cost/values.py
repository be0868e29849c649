"""A report of costs, as the API and `--json` give it."""

from datetime import date
from typing import Annotated

from msgspec import Struct
from pydantic import Field

from nodeops.model.amounts import Amounts
from nodeops.reports.cost.query import Grouping
from nodeops.reports.values import Report

PLACES = 6


class Item(Struct, frozen=True, gc=False):
    """A `CostItem` that is quick to make and to encode."""

    key: str
    cost: float
    node_hours: float
    kwh: float

    @property
    def amounts(self) -> Amounts:
        return Amounts(self.cost, self.node_hours, self.kwh)


class JobItem(Item, frozen=True, gc=False):
    user: str
    account: str
    name: str


class CostItem(Report):
    """`key` is empty for jobs that have no account, or whatever they are grouped by. Only a job has the last three."""

    key: str
    cost: float
    node_hours: float
    kwh: float
    user: str = ""
    account: str = ""
    name: str = ""


class CostSums(Report):
    """The last four add up to `unallocated`."""

    total: Amounts
    unallocated: Amounts
    booting: Amounts
    idle: Amounts
    unused: Annotated[Amounts, Field(description="The share of busy machines that no job had.")]
    unknown: Annotated[Amounts, Field(description="Busy machines on the days before jobs are known.")]


class CostSummary(Report):
    unallocated: float
    total: float
    sums: CostSums
    by: Grouping
    first_day: Annotated[date, Field(serialization_alias="from")]
    last_day: Annotated[date, Field(serialization_alias="to")]
    spread: bool
    timezone: str
    currency: str
    booked_until: float | None
    jobs_known_from: float | None
    notes: list[str]


class CostReport(CostSummary):
    """The items, most expensive first, and `unallocated` add up to `total`.

    The times are null if nothing is booked yet.
    """

    items: list[CostItem]


def label(key: str, what: str) -> str:
    """Such as "(no account)" for an empty key."""
    return key or f"(no {what})"
