"""What jobs have used, and what has been spent under each budget."""

from msgspec import Struct

MAX_BOOKED_NAME_CHARACTERS = 100


class JobRun(Struct, frozen=True, array_like=True, gc=False):
    """One run of a job, from its start to its end. A job that is requeued has several.

    Its times are by the scheduler's clock. Its id and its start together tell it from every other run.
    """

    id: str  # `7`, `7_3` for a task of an array, or `7+1` for a component of a heterogeneous job
    started_at: float
    ended_at: float  # 0 while it runs
    # While Slurm shows the run as COMPLETING, these may be only some. Later reads have them all again.
    nodes: tuple[str, ...]
    share: float  # of each of those nodes: the largest of its shares of their CPUs, memory and GPUs
    user: str = ""
    account: str = ""  # OAR's project
    partition: str = ""  # OAR's queue
    name: str = ""  # cut to MAX_BOOKED_NAME_CHARACTERS


class JobRuns(Struct, frozen=True, omit_defaults=True):
    """The runs that one read of the scheduler shows: all that go on, and those that have lately ended."""

    runs: tuple[JobRun, ...] = ()
    # The scheduler has forgotten a run that ended longer ago than this.
    remembered_seconds: float = 0
    # A later read may show a start or an end that is dated up to this long before the present read began.
    late_seconds: float = 0
    # Job -> when it was last requeued, for those that have been. That ended its last run, which is no longer shown.
    requeued_at: dict[str, float] = {}


class Spent(Struct, frozen=True):
    """Under one budget."""

    in_period: float
    usual_per_hour: float  # the mean of the last week, or of as much of it as is known


class Spending(Struct, frozen=True):
    at: float
    by_budget: dict[str, Spent]
    running: tuple[JobRun, ...] = ()  # the jobs of the accounts that have a budget


class BudgetSummary(Struct, frozen=True):
    """A budget after a pass. The three sums are None while it is not known what has been spent."""

    spent: float | None
    # What the machines that are on may still cost in this period, by their jobs' limits.
    committed: float | None
    forecast: float | None  # of what will have been spent at the period's end
    waiting_jobs: int = 0  # that it holds back
