"""What the scheduler says about jobs."""

import re

from msgspec import Struct

NO_TIME_LIMIT = 365 * 24 * 3600  # how long Slurm expects a job without one to run
NOT_PLANNED = "OAR has not planned it to start soon"  # the reason of a Wait
_AFTER_JOB_NUMBER = re.compile(r"[_+]")


def job_number(job: str) -> str:
    """Its id without an array's task or a heterogeneous job's component: 7 for `7_3` and for `7+1`."""
    return job if job.isdecimal() else _AFTER_JOB_NUMBER.split(job, maxsplit=1)[0]


class Gres(Struct, frozen=True, omit_defaults=True):
    """An amount of a countable device, such as two `gpu` of type `a100`. An empty type asks for any."""

    name: str
    count: int
    type: str = ""
    # Only of what a node has:
    consumed: bool = True  # False: jobs need it, but leave it free for others
    part_of: str = ""  # it is slices of another device, as a `shard` is of a `gpu`


class CpuLayout(Struct, frozen=True, omit_defaults=True):
    """How a job wants its tasks laid out on a node's sockets, cores and threads. Zero: not asked for."""

    min_sockets: int = 0
    min_cores_per_socket: int = 0
    threads_per_core: int = 0  # a core must have this many, and the job uses no more
    tasks_per_core: int = 0  # at most
    tasks_per_socket: int = 0  # at most
    system_cores: int = 0  # of each node, which it leaves to the system


class Shape(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """What a job, or one part of a heterogeneous job, asks for. Zero or empty: not asked for."""

    partitions: tuple[str, ...] = ()  # any one of them, but all its nodes from the same one
    nodes: int = 1  # at least
    max_nodes: int = 1  # 0: as many as its tasks need
    tasks: int = 1
    cpus_per_task: int = 1
    tasks_per_node: int = 0
    min_cpus_per_node: int = 0
    memory_per_node_mb: int = 0
    memory_per_cpu_mb: int = 0
    memory_per_gpu_mb: int = 0
    all_memory: bool = False
    tmp_per_node_mb: int = 0
    gres_per_node: tuple[Gres, ...] = ()
    gres_per_job: tuple[Gres, ...] = ()
    gres_per_task: tuple[Gres, ...] = ()
    # A node must have every feature of one of these sets: `a&(b|c)` is (("a", "b"), ("a", "c")).
    features: tuple[tuple[str, ...], ...] = ()
    same_features: bool = False  # all its nodes must match the same one of those sets
    same_network: bool = False  # its nodes must be connected to those of the job's other parts
    required: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    exclusive: bool = False
    reservation: str = ""  # or several, with commas between them: it runs in any one
    overlaps: tuple[str, ...] = ()  # reservations for others that begin before it would end
    may_leave_reservation: bool = False  # it may also use nodes that nobody has reserved
    magnetic_reservations: tuple[str, ...] = ()  # it names none, but may run in any one of these
    cpus_per_gpu: int = 0
    layout: CpuLayout | None = None
    wants_most_nodes: bool = False  # `-N2-4` takes as many as are free, though two would do
    is_estimate: bool = False  # its `max_nodes`, or its share of a job's tasks, may be wrong
    slices_of_one_device: bool = False  # on each node, its shards must all come from the same GPU
    narrowed_by: str = ""  # why it may not use its other partitions, or more nodes, for now


class Job(Struct, frozen=True, array_like=True, gc=False):
    """A pending job that more nodes could start, or the pending tasks of one array."""

    id: str
    rank: int  # its position in the whole queue; the lowest starts first
    count: int = 1  # how many of it could run now, after array throttles
    pending: int = 1  # how many are pending in all; it falls as an array makes progress
    owner: str = ""  # its user, account and QOS, which decide what the scheduler allows it
    lacks_resources: bool = False  # the scheduler's reason is a lack of nodes, and not a job ahead of it
    time_limit: int = NO_TIME_LIMIT  # the shortest for which the scheduler would start it, in seconds
    # The longest that it could then run, in seconds; 0 if it has no limit. None: the same as `time_limit`.
    longest_run: int | None = None


class JobGroup(Struct, frozen=True, omit_defaults=True):
    """Jobs that ask for the same thing, in rank order."""

    parts: tuple[Shape, ...]  # several for a heterogeneous job
    jobs: tuple[Job, ...]
    licences: tuple[tuple[str, int], ...] = ()  # that each needs
    limits: tuple[tuple[str, int], ...] = ()  # what each uses of the limits in `Queue.left_under_limits`


class Wait(Struct, frozen=True):
    """Why some jobs are not running."""

    jobs: tuple[str, ...]
    reason: str


class LaterJobs(Struct, frozen=True):
    """Similar jobs that wait for nothing but their begin time."""

    begin_at: float
    group: JobGroup


class Queue(Struct, frozen=True, omit_defaults=True):
    groups: tuple[JobGroup, ...] = ()
    blocked: tuple[Wait, ...] = ()  # pending for a cause that no node would cure
    free_licences: dict[str, int] = {}
    # What the scheduler's accounting limits leave, each under its words: "MaxJobs=2 of user ann in account lab".
    left_under_limits: dict[str, int] = {}
    later: tuple[LaterJobs, ...] = ()  # the soonest first; they are in `blocked` too
    array_tasks: dict[str, int] = {}  # for each job that stands for several pending tasks, how many
    impossible: tuple[str, ...] = ()  # those in `blocked` that the scheduler says can never start as they are


class JobNames(Struct, frozen=True):
    """The user and name of each pending job, as three columns. They are only shown, so no pass reads them."""

    ids: tuple[str, ...] = ()  # as the scheduler lists them, such as `7_[1-500]` for the job 7 of a Wait
    users: tuple[str, ...] = ()
    names: tuple[str, ...] = ()  # cut to MAX_JOB_NAME_CHARACTERS


class RunningJob(Struct, frozen=True, omit_defaults=True, gc=False):
    """A job that holds a node, in any state: configuring, running, suspended or completing."""

    id: str
    name: str = ""
    user: str = ""
    requeueable: bool = True
    restarts: int = 0
    started_at: float = 0  # by the scheduler's clock; 0 if it does not say
    # At its time limit; 0 if it has none, or the scheduler does not say. While the job is suspended or waits for its
    # nodes to boot, this is as if it went on within the next minute.
    ends_at: float = 0
    configuring: bool = False  # it has been given its nodes, and has not begun
    completing: bool = False  # it has ended or been requeued, and is leaving its nodes
    excused_restarts: int = 0  # those that do not count toward max_requeues; see `rules.restarts`


class RecentJob(Struct, frozen=True, array_like=True, gc=False):
    """A job that has lately arrived, started or ended. Its times are by the scheduler's clock, and 0 until then."""

    id: str
    arrived_at: float  # when it became free to start, which is later than its submission if it was held
    started_at: float = 0
    ended_at: float = 0
    nodes: tuple[str, ...] = ()  # those that it runs or ran on
    count: int = 1  # the pending tasks of an array that could start at once
    share: float = 1  # how much of each of its nodes it takes, where its group has no shape to tell that
    waiting_since: float = 0  # if that is before `arrived_at`, as in OAR, where a job arrives as it starts


class RecentJobs(Struct, frozen=True, omit_defaults=True):
    """Recent jobs that ask for the same. The forecast learns from these."""

    jobs: tuple[RecentJob, ...]
    # None if the scheduler does not say; a job then counts as the nodes that it got.
    shape: Shape | None = None
    # A read may show a new time that is this much older than an earlier read's.
    out_of_order_seconds: float = 0
