"""What goes into the planner, and what comes out."""

import math

from msgspec import Struct

from nodeops.model.alerts import Alert
from nodeops.model.events import Event, Move
from nodeops.model.forecast import ForecastSummary
from nodeops.model.jobs import Wait
from nodeops.model.lifecycle import State
from nodeops.model.machines import Machine
from nodeops.model.money import BudgetSummary, Spending
from nodeops.model.nodes import SchedulerView
from nodeops.model.planner_state import PlannerState, PoolHealth, ReservedNodes
from nodeops.model.records import NodeRecord
from nodeops.model.requests import Hold
from nodeops.model.users import WaitCauses

SCHEDULER = "scheduler"  # the name of its poll; a provider's poll has `provider_poll(name)`
ALL_POOLS = "*"

_INTERVAL_PER_WAIT = 12  # 10 would keep the scheduler busy for a tenth of the time; the rest is a margin
_MOST_GROWTH_OF_A_WAIT = 4  # from one read to the next


def provider_poll(provider: str) -> str:
    return f"provider {provider}"


class Poll(Struct, frozen=True, omit_defaults=True):
    """How the reading of the scheduler, or of one provider, is going."""

    read_at: float = 0  # when the last good read began
    tried_at: float = 0
    took: float = 0
    error: str = ""  # of the last try
    failures: int = 0  # in a row
    cpu: float = 0  # what the last good read cost this host
    waits: tuple[float, ...] = ()  # how long each of the last two spent waiting for answers
    doubted_since: float = 0  # the first list since the last good one that had lost too many machines

    @property
    def min_interval(self) -> float:
        """From the start of one read to the next, so that the scheduler works for us under a tenth of the time."""
        if len(self.waits) < 2:
            return 0
        before_last, last = self.waits[-2:]
        # One slow answer may only mean that the scheduler was busy with its backfill. Two in a row are believed.
        wait = min(last, _MOST_GROWTH_OF_A_WAIT * before_last)
        return _INTERVAL_PER_WAIT * wait


class Snapshot(Struct, frozen=True):
    """All that a pass reads from Redis."""

    records: dict[str, NodeRecord] = {}
    scheduler: SchedulerView = SchedulerView()
    machines: dict[str, tuple[Machine, ...] | None] = {}  # by provider; None if it cannot list
    polls: dict[str, Poll] = {}
    planner_state: PlannerState = PlannerState()
    pauses: dict[str, Hold] = {}  # by pool, or ALL_POOLS
    resets: dict[str, float] = {}  # by pool, or ALL_POOLS: when an operator last asked for a fresh start
    lost_at: float = 0  # when Redis was found to have lost our data; 0 if it never has
    refusing_password: dict[str, tuple[str, ...]] = {}  # by provider: the nodes whose BMCs are not asked
    spending: Spending | None = None  # None if there is no budget, or the ledger has yet to say

    @property
    def read_at(self) -> float:
        """When the last read of the scheduler began; 0 if there has been none."""
        return self.polls[SCHEDULER].read_at if SCHEDULER in self.polls else 0

    @property
    def was_resumed(self) -> bool:
        """An operator has run `nodeops resume` since the last pass, so every job gets a fresh start."""
        return self.resets != self.planner_state.resets


class PoolSummary(Struct, frozen=True):
    nodes: dict[State, int]
    max_nodes: int
    min_nodes: int
    spare_nodes: int
    price_per_hour: float  # of the machines that it has now
    paused: bool
    health: PoolHealth
    machines: int = 0  # that are on, blacklisted ones included
    watts_saved: float = 0  # by the nodes that are off
    outdated: tuple[str, ...] = ()  # the nodes whose machines were made from an earlier `launch`
    roll_out_waits_for: str = ""
    types: dict[str, int] = {}  # how many of its machines have each instance type, if it has several


class Intention(Struct, frozen=True):
    """What a dry run would do now."""

    action: str  # "start" or "shut down"
    reason: str
    nodes: tuple[str, ...]

    @property
    def sentence(self) -> str:
        return f"would {self.action}: {self.reason}"


class Summary(Struct, frozen=True):
    """The cluster after a pass, as the dashboard shows it."""

    at: float
    nodes: dict[State, int]
    pools: dict[str, PoolSummary]
    price_per_hour: float
    waiting_jobs: int
    alerts: tuple[Alert, ...]
    nodes_wanted: int = 0  # for the waiting jobs, within the limits
    intentions: tuple[Intention, ...] = ()
    next_change_at: float | None = 0  # the plan's; None stands for infinity, which JSON lacks
    forecasts: dict[str, ForecastSummary] = {}  # by pool, for those that have one
    budgets: dict[str, BudgetSummary] = {}
    why_no_boots: dict[str, str] = {}  # by pool, for those whose off nodes may be needed and yet stay off
    more_tasks: int = 0  # what the tasks of arrays add to `waiting_jobs`, where each array counts once
    impossible_jobs: int = 0  # those of the waiting jobs that can never run
    # As in PlannerState, which is too large for a report to read.
    type_prices: dict[str, dict[str, float]] = {}
    only_launch_checks: bool = False  # the pass was by the service that a launch check has started


class Plan(Struct, frozen=True):
    """All that a pass decides."""

    moves: tuple[Move, ...]
    summary: Summary
    planner_state: PlannerState
    waiting: tuple[Wait, ...] = ()
    notes: dict[str, str] = {}  # node -> why it is left as it is, where its record does not say
    events: tuple[Event, ...] = ()  # about pools and jobs
    forget: tuple[NodeRecord, ...] = ()  # off, and in no pool
    weights: dict[int, tuple[str, ...]] = {}  # weight -> the nodes to give it to
    cancel: tuple[Wait, ...] = ()  # jobs that can never run, where the settings ask for that
    strays: dict[str, tuple[Machine, ...]] = {}  # provider -> machines of no node, to destroy
    polls_to_hurry: frozenset[str] = frozenset()  # because machines are starting or stopping
    wait_causes: WaitCauses | None = None  # None in a dry run, and while the scheduler cannot be read
    array_tasks: dict[str, int] = {}  # for each waiting job that stands for several tasks, how many
    impossible: tuple[str, ...] = ()  # the waiting jobs that can never run

    @property
    def reserved(self) -> tuple[ReservedNodes, ...]:
        return self.planner_state.reserved

    @property
    def next_change_at(self) -> float:
        """The earliest time at which a pass over the same reads could decide anything new. See `plan.next_change`."""
        time = self.summary.next_change_at
        return math.inf if time is None else time
