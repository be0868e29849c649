"""What the ledger keeps in Redis: the facts that wait to be booked, and what the last booking has published."""

from datetime import date
from enum import IntEnum

from msgspec import Struct

from nodeops.model.money import JobRun

Sums = dict[str, dict[str, float]]  # pool -> quantity, such as `busy hours` -> sum
Costs = dict[date, dict[str, float]]  # local day -> pool -> cost


# Written by the passes


class Evidence(IntEnum):
    """What shows that a machine is on."""

    ASKED = 0  # only that a start was sent, so it is not booked
    ACCEPTED = 1  # the provider has said yes
    LISTED = 2


class Life(Struct, frozen=True, array_like=True, gc=False):
    """The time for which one machine was on in one pool."""

    id: str  # the provider's, or else the node's name
    node: str
    pool: str
    provider: str
    started_at: float
    joined_at: float = 0  # 0 while it boots
    ended_at: float = 0  # 0 while it is on
    evidence: Evidence = Evidence.LISTED
    stop_called_at: float = 0  # kept only while no list shows it
    missing_since: float = 0  # the first list that lacked it, although we had not stopped it
    type: str = ""  # its instance type, if that is known


class Rates(Struct, frozen=True, array_like=True):
    price: float = 0  # of one machine, for an hour
    watts: float = 0  # of one machine
    watts_saved: float = 0  # by all the pool's nodes that are off
    types: dict[str, float] = {}  # the price of each instance type; a machine of any other has `price`


class RateChange(Struct, frozen=True, omit_defaults=True):
    """The rates from a time on. A pool that is left out keeps its price and its watts, and saves nothing.

    So does an instance type that is left out keep its price; see `rules.prices.with_removed_types`.
    """

    at: float
    pools: dict[str, Rates] = {}
    handed_back: bool = False  # the cluster is another manager's, so nothing is booked


class LastPass(Struct, frozen=True, omit_defaults=True):
    at: float
    first_at: float  # of all the passes on this Redis data; a new ledger begins then
    running_since: float  # the first pass after the last break
    known_until: float  # no later pass should learn anything new about the time before this
    listed_at: dict[str, float] = {}  # by provider: when the list that this pass saw began
    rates: dict[str, Rates] = {}
    lost_since: float = 0  # until when Redis still knew every machine, when it last came back out of date
    # The last pass of an older release. Those added to the sums in Redis themselves.
    older_release_until: float = 0


# Written by the scheduler's polls


class LastRead(Struct, frozen=True):
    at: float
    known_until: float


class Gap(Struct, frozen=True, array_like=True):
    """A time in which jobs may have come and gone unseen."""

    start: float
    end: float


class Facts(Struct, frozen=True):
    """All that is not booked yet. Some may be there twice, or reach back into what is booked."""

    lives: list[Life] = []
    rate_changes: list[RateChange] = []  # in the order of their times
    runs: list[JobRun] = []
    gaps: list[Gap] = []


# Written by the bookings


class Progress(Struct, frozen=True):
    """How far the ledger is booked. It is the one row of the database's table `progress`."""

    id: str
    usage_since: float
    began_at: float
    booked_until: float
    rates: RateChange


class Published(Struct, frozen=True):
    """Which ledger the sums in Redis are a copy of."""

    progress: Progress
    total: Sums
    host: str
    at: float


class RecentCosts(Struct, frozen=True):
    """What the pools have cost on the days that a budget can cover. With the database away, it goes on growing."""

    until: float
    rates: RateChange  # at that time
    pools_since: float  # nothing is known of the time before
    jobs_since: float
    by_day: Costs


class LastBooking(Struct, frozen=True, omit_defaults=True):
    tried_at: float = 0
    next_at: float = 0
    error: str = ""
