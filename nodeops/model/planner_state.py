"""What one pass leaves to the next, apart from the node records."""

from collections.abc import Collection

from msgspec import Struct

from nodeops.model.forecast import BootTime, CountedJobs, Forecast


class Fallback(Struct, frozen=True, omit_defaults=True):
    """A pool boots one of its `fallback_types`, since the types before that could not be had."""

    type: str
    until: float  # it then tries its first type again
    causes: tuple[str, ...]  # for each of those types, such as "c6i.large is out of capacity"
    over_quota: bool = False  # that was one of the causes

    def is_in_force(self, pool_types: Collection[str], now: float) -> bool:
        """The settings may have dropped its type since, or have made that the first."""
        return now < self.until and self.type in list(pool_types)[1:]


class PoolHealth(
    Struct,
    frozen=True,
    omit_defaults=True,
    rename={"backoff_until": "rest_until", "backoff_reason": "rest_reason", "backoffs": "rests"},
):
    """What a pool's boots have taught us. `plan.state.pool_health` has the rules."""

    quota: int | None = None  # the most machines that the provider was seen to allow
    probe_at: float = 0  # when to try above that quota
    backoff_until: float = 0
    backoff_reason: str = ""
    backoff_room: int = 0  # how many boots at a time it allows; only a larger launch was refused
    backoffs: int = 0  # in a row; each is longer than the last
    full_zones: tuple[str, ...] = ()  # each had no room for a whole job, and is avoided until `full_until`
    full_until: float = 0
    no_zone_at: float = 0  # when a job had last tried every zone in vain
    failed_at: float = 0  # its last boot that failed, was refused or was given up, or its last early death
    joined_at: float = 0  # its last good boot
    boot_failures: int = 0  # since then
    evidence: tuple[str, ...] = ()  # the latest of those failures
    last_failed: str = ""  # the node of the last
    # The node and `started_at` of the latest failed boots, so that none is counted twice.
    counted_boots: tuple[tuple[str, float], ...] = ()
    failed_launch: str | None = None  # the pool's `launch_digest` during those failures
    retry_at: float = 0  # when a tripped breaker lets one boot through
    # Machines in a row, each booted after the last had died, that died soon after joining.
    early_deaths: int = 0
    died_at: float = 0  # the last of them
    stalled: str = ""  # why a start was given up unsent, if one was since its last good boot
    fallback: Fallback | None = None  # the last, which may be over


class JobTimer(Struct, frozen=True, omit_defaults=True):
    """A job that has had room on running nodes since `since`, yet is still pending."""

    since: float
    pending: int  # its pending tasks; when a task of an array starts, the timer ends
    empty: bool = False  # those nodes run nothing
    alone: bool = False  # room on shared nodes did not start it, so it is given empty ones
    stuck: bool = False  # empty nodes did not start it either
    booted: bool = False  # and they had been booted for it
    extra_nodes: int = 0  # how many more were tried before it was given up
    untried: bool = False  # other jobs were ahead of it, or nodes that might start it were not to be had


class NodeSearch(Struct, frozen=True, omit_defaults=True, rename={"swapped_out": "traded"}):
    """The search for nodes that start a job, after those that the packing chose did not."""

    jobs: tuple[str, ...]  # that job, and then the similar jobs that wait for the outcome
    pending: int  # of that job; it falls when a task of an array starts
    width: int  # how many nodes the packing chose for one job
    first_pools: tuple[str, ...]  # and their pools
    nodes: tuple[str, ...]  # kept on for it, the oldest first
    since: float  # when the last of them came up
    step: int = 0
    looked_at: float = 0  # when a step was last taken, or found impossible
    extra_nodes: int = 0  # how many all its steps have added
    to_boot: tuple[str, ...] = ()  # once the nodes that were swapped for them have stopped
    swapped_out: tuple[str, ...] = ()  # tried, and then stopped to make room under a limit
    untried: bool = True  # as in JobTimer


class WrongPools(Struct, frozen=True):
    """The pools that a node search tried before its job started in another."""

    pools: tuple[str, ...]
    since: float


class JobBoot(Struct, frozen=True, omit_defaults=True, gc=False, rename={"was_draining": "won_back"}):
    """A machine that is on for a job, and has run nothing yet."""

    job: str  # empty if it was cancelled, or the scheduler named none
    key: str  # of the UnusedBoots that it would count toward
    since: float
    price: float = 0
    was_draining: bool = False  # it was not booted for the job: its shutdown was cancelled
    by_scheduler: bool = False  # the scheduler chose the node
    up_at: float = 0  # when it was first seen in service
    last_busy: float = 0  # its node's, then; a change shows a job that ran between two polls
    refused: bool = False  # its job stayed pending although it was in service
    reason: str = ""  # the scheduler's for that, if it gave one
    job_ran: bool = False  # its job, or a task of it, started on another node
    broke: bool = False  # its boot failed or it died, or another node of its job did
    stopped_at: float = 0
    owner: str = ""  # of its job, or "pool NAME" if the scheduler chose the node
    cancelled: bool = False  # its job left the queue, and cannot have run here


class FailedTries(Struct, frozen=True, array_like=True):
    """How many times in a row machines were booted and not used."""

    count: int = 0
    last_at: float = 0
    started_since: bool = False  # one of the jobs has started since, on a node that was already on


class UnusedBoots(Struct, frozen=True, omit_defaults=True):
    """The boots that a set of similar jobs did not use."""

    tries: FailedTries = FailedTries()  # of them all together
    last_job: str = ""  # that added to `tries`
    jobs: dict[str, FailedTries] = {}  # of each that is still pending
    allowed: int = 1  # how many of them may have nodes booted at a time
    boots: int = 0
    seconds: float = 0
    cost: float = 0
    reason: str = ""  # the last that the scheduler gave while a node was up
    by_scheduler: bool = False  # the scheduler chose the nodes
    waiting: dict[str, int] = {}  # some of the jobs -> their pending tasks, by which a start is noticed
    seen_at: float = 0  # when one of them was last pending


class WideJobTurn(Struct, frozen=True, omit_defaults=True):
    """A multi-node job for which nodes have been kept."""

    pending: int  # its pending tasks; when a task of an array starts, the count of missed turns begins again
    missed: int = 0  # how often it had all its nodes, and the scheduler gave them to others
    has_come: bool = False  # it has them all now


class ReservedNodes(Struct, frozen=True):
    """Nodes that the scheduler is to keep for wide jobs, a budget or a launch check. Only short jobs may start."""

    nodes: tuple[str, ...]
    longest_job: int = 0  # in seconds; 0 lets no job start
    for_budget: bool = False
    for_launch_check: bool = False


class RollOut(Struct, frozen=True, omit_defaults=True):
    """The replacement of a pool's machines after a change of its `launch`."""

    launch: str  # the new `launch_digest`
    # When the boot began of the latest machine that was made from it and has joined.
    good_boot_at: float = 0
    # How many machines were in service when one was stopped to make room for a trial boot; 0 if none was.
    size_before_trial: int = 0

    def is_proven(self, health: PoolHealth) -> bool:
        """Whether a new machine has joined, and nothing has gone wrong in the pool since its boot began."""
        return self.good_boot_at > 0 and self.good_boot_at >= health.failed_at


class PlannerState(
    Struct, frozen=True, omit_defaults=True, rename={"job_timers": "jobs", "node_searches": "widenings"}
):
    pools: dict[str, PoolHealth] = {}
    job_timers: dict[str, JobTimer] = {}
    strays: dict[str, float] = {}  # machine id -> when it was first seen
    stray_tries: dict[str, int] = {}  # machine id -> how often its destruction has been ordered
    weights: dict[str, tuple[int, ...]] = {}  # pool -> the latest weights that we gave its nodes
    prices: dict[str, float] = {}  # by pool, for machines that outlive their pool in the settings
    type_prices: dict[str, dict[str, float]] = {}  # the same by pool and instance type; see `rules.prices`
    resets: dict[str, float] = {}  # those of the snapshot's that have been acted on
    settings: str = ""  # a digest of the settings file that the pass used
    schedules: dict[str, str] = {}  # pool -> the `when` of its schedule's entry in force
    node_searches: dict[str, NodeSearch] = {}  # by `similar_key`
    wrong_pools: dict[str, WrongPools] = {}  # by `similar_key`
    boots: dict[str, JobBoot] = {}  # by node
    unused_boots: dict[str, UnusedBoots] = {}  # by `similar_key` or `request_key`
    unused_by_owner: dict[str, UnusedBoots] = {}  # by `JobBoot.owner`
    impossible_since: dict[str, float] = {}  # by job, where the settings ask to cancel such jobs
    excused_restarts: dict[str, int] = {}  # by job; see `rules.restarts`
    boot_times: dict[str, BootTime] = {}  # by pool
    forecasts: dict[str, Forecast] = {}  # by pool
    counted_jobs: CountedJobs = CountedJobs()
    learning_version: int = 0  # of the three fields above; see `steps.saved_learning`
    wide_jobs: dict[str, WideJobTurn] = {}  # by job
    reserved: tuple[ReservedNodes, ...] = ()  # these replace those of the last pass
    low_budgets: tuple[str, ...] = ()  # those whose remaining money was kept for pending jobs
    roll_outs: dict[str, RollOut] = {}  # by pool, while it has outdated machines
