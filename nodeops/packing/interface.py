"""The question that the planner asks of the packing, and its answer."""

from collections.abc import Collection, Mapping, Sequence, Set
from enum import IntEnum

from msgspec import Struct

from nodeops.model import Job, SchedulerNode, Wait


class Tier(IntEnum):
    """How soon a node could run a job. Lower tiers are used first."""

    ON = 0
    BOOTING = 1
    DRAINING = 2  # our own drain, which using the node cancels
    OFF = 3  # using it boots it, if the headroom allows
    UNAVAILABLE = 4  # not now; it counts only toward whether a job could ever run


class Offer(Struct, frozen=True, gc=False):
    """A node on which the packing may place jobs."""

    node: SchedulerNode
    pool: str | None  # None for a node that we do not manage, which is never OFF
    tier: Tier
    why_not: str = ""  # for UNAVAILABLE, such as "blacklisted"; a few fixed wordings
    booted_for: str = ""  # the `Assignment.job` for which it was booted
    will_be_off: bool = False  # for UNAVAILABLE: it is shutting down, and can then boot again
    is_machine_gone: bool = False  # with `will_be_off`: so its next boot needs room under the limits


class Assignment(Struct, frozen=True, gc=False):
    """What a node is needed for."""

    job: str  # the first job that would run on it
    together: bool = False  # that job has other nodes too
    task: int = 0  # tells the tasks of an array apart, if each has several nodes


class Allocation(Struct, frozen=True, gc=False):
    """Jobs that are placed together on the same nodes."""

    jobs: Sequence[Job]  # an array is there once for each of its tasks
    nodes: list[str]


class Candidates(Struct, frozen=True):
    """Jobs that ask for the same, and the nodes that could run them."""

    jobs: Sequence[Job]  # in rank order
    placed: int  # how many of them are placed, with all their tasks
    width: int  # the fewest nodes that one needs
    offers: dict[str, list[list[Offer]]]  # by pool, and under "" those that we do not manage


class JobsAtLimit(Struct, frozen=True):
    """Jobs that would start, but for `max_nodes` or `max_price_per_hour`."""

    job: str  # the first of them
    boots: dict[str, int]  # the cheapest nodes that they lack, by pool


class WideJobRules(Struct, frozen=True):
    """What the packing needs to know in order to keep the turns of wide jobs."""

    now: float = 0
    lead_times: Mapping[str, float] = {}  # by pool: how long before a node is needed its boot must begin
    given_up: Set[str] = frozenset()  # jobs whose turn is no longer kept
    # By pool: the machines that are stopping, or are idle and would be stopped to make room under a shared limit.
    expendable: Mapping[str, int] = {}

    def lead_time_of(self, offer: Offer) -> float:
        return self.lead_times.get(offer.pool or "", 0)


class WideJob(Struct, frozen=True):
    """A multi-node job that later jobs could overtake, because some of its nodes are busy or not yet up."""

    job: str
    pending: int  # as in `Job`
    nodes: list[str]  # that it will use, less those that an earlier job is about to take
    # An ordered set: the later jobs that would run on nodes which it could use. If it waits only for boots, just those
    # that have room now.
    behind: dict[str, None]

    # If it waits for busy nodes:
    starts_in: float | None = None  # seconds until they are empty, by the time limits
    longest_backfill: int = 0  # the longest time limit of the jobs in `behind` that end before that
    fits_nodes_up: bool = False  # it would fit those that are up, were they all empty
    # When the jobs on all the nodes that it will use reach their time limits.
    limits_at: Set[float] = frozenset()

    # If it waits only for boots:
    has_rivals: bool = False  # a later job that is pending could take its nodes as they come up


class Placement(Struct):
    """The answer of `place_jobs`."""

    # By name, the nodes that waiting jobs would run on. Those that are off are the ones to boot.
    used: dict[str, Assignment] = {}
    # Why each job waits. Every job of the queue's groups is either here or in `impossible`, once.
    waiting: list[Wait] = []
    # Some of those jobs again, by the kind of their wait. See `WaitCauses`.
    booting: dict[str, list[str]] = {}
    limited: dict[str, list[str]] = {}
    without_room: dict[str, list[str]] = {}
    # No nodes that the settings allow could ever run them.
    impossible: list[Wait] = []
    jobs_at_limit: list[JobsAtLimit] = []  # in rank order
    # Jobs placed wholly on ON nodes, which the scheduler should start by itself -> whether those are all empty.
    has_room: dict[str, bool] = {}
    # Idle or booting nodes that a job in `jobs_at_limit` would use, if it could have the rest.
    for_jobs_at_limit: dict[str, Assignment] = {}
    # At most two in each part of the cluster: the first that waits for busy nodes, and the first that waits for boots.
    wide_jobs: list[WideJob] = []
    # Where each job is, and where it could be. These two are filled in only with `JobOverrides.list_allocations`.
    allocations: list[Allocation] = []
    candidates: list[Candidates] = []
    # Job -> why it waits, for those that are held back on purpose. These reasons replace any in `waiting`.
    planner_reasons: dict[str, str] = {}

    def explain(self, jobs: Collection[str], reason: str) -> None:
        """Give the planner's own reason for holding some jobs back."""
        self.planner_reasons.update(dict.fromkeys(jobs, reason))

    def with_planner_reasons(self, waits: tuple[Wait, ...]) -> tuple[Wait, ...]:
        """The same waits, with the `planner_reasons` instead of any others."""
        if not self.planner_reasons:
            return waits
        impossible = {job for wait in self.impossible for job in wait.jobs}
        reasons = {job: wait.reason for wait in waits for job in wait.jobs}
        reasons |= {job: reason for job, reason in self.planner_reasons.items() if job not in impossible}
        by_reason: dict[str, list[str]] = {}
        for job, reason in reasons.items():
            by_reason.setdefault(reason, []).append(job)
        return tuple(Wait(tuple(jobs), reason) for reason, jobs in by_reason.items())


class JobOverrides(Struct, frozen=True):
    """What the planner has learned about jobs that did not start on the nodes chosen for them."""

    alone: Collection[str] = ()  # ids of jobs to place only on nodes that run nothing now
    left_out: Collection[str] = ()  # ids of jobs to place nowhere and leave out of the answer
    list_allocations: bool = False
