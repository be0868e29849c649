"""What the scheduler says about nodes."""

from enum import StrEnum, auto

from msgspec import Struct

from nodeops.model.jobs import Gres, JobNames, Queue, RecentJobs, RunningJob
from nodeops.model.money import JobRuns

OUR_MARK = "nodeops:"
OFF_REASON = "off"
BOOTING_REASON = "booting"
WITHHELD_REASON = "withheld"
WAKING_REASON = "waking"  # what `our_reason` is on an OAR node, from `wake` until `admit`
BLACKLISTED_REASON = "blacklisted"
SPOT_NOTICE_REASON = "shutdown (spot notice)"  # written by the node's own machine; see `rules.spot`
# The `admin_action` on a node that is out of service and does not say why.
NO_REASON = "drained, with no reason given"


class Processors(Struct, frozen=True):
    """How a node's CPUs are arranged."""

    sockets: int
    cores_per_socket: int
    cpus_per_core: int  # 1 where the scheduler counts only cores, whatever threads they have
    charges_whole_cores: bool = True  # memory per CPU is also due for the threads that a job leaves idle


class Network(Struct, frozen=True, cache_hash=True):
    """Nodes that a job may span: those under one top switch, or those of one block."""

    name: str
    confines_up_to: int = 0  # a job of more nodes than this may span several; 0: no job may


class Hardware(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """What a node offers to jobs. Nodes with equal hardware are interchangeable."""

    cpus: int = 1
    cpu_step: int = 1  # CPUs are handed out in multiples of this: the threads of a core, say
    memory_mb: int | None = None  # None: the scheduler does not share out memory
    tmp_mb: int = 0
    gres: tuple[Gres, ...] = ()
    features: tuple[str, ...] = ()
    partitions: tuple[str, ...] = ()
    processors: Processors | None = None
    # Where `memory_mb` is None: jobs that ask for more than this get another node.
    unshared_memory_mb: int = 0
    # The most CPUs that all the jobs of a partition may take together.
    cpus_by_partition: tuple[tuple[str, int], ...] = ()
    # Where only some cores are reserved: the CPUs of each reservation, and under "" those that are left.
    cpus_by_reservation: tuple[tuple[str, int], ...] = ()


class Mode(StrEnum):
    """Who chooses which nodes are on, and so how the scheduler must be handled. See `rules.modes`.

    It belongs to a node and not to its pool. Slurm can give a job a CLOUD node of a queue pool before we have parked
    it, and the rules of power saving then apply until the node is up.
    """

    QUEUE = auto()  # Slurm with demand = "queue": nodeops chooses
    SLURM_POWER_SAVING = auto()  # Slurm with demand = "scheduler": Slurm chooses
    OAR = auto()  # OAR chooses


class Power(StrEnum):
    """Where a node is in the cycle of Slurm's power saving."""

    OFF = "off"
    POWERING_UP = "waking"  # it must get a machine; only a machine started since then can join
    ON = "on"
    POWERING_DOWN = "halting"  # it must lose its machine, and gets no job for a while


class CloudState(StrEnum):
    """Where a Slurm CLOUD node of a queue pool is on its way from on to off. It is parked only once it is off."""

    ON = "on"
    POWER_DOWN_PENDING = "power down pending"  # Slurm has been asked, and begins within seconds
    POWERING_DOWN = "powering down"  # Slurm would ignore a new machine
    POWERED_DOWN = "powered down"


_STORED_AS = {
    "our_reason": "ours",
    "admin_action": "claim",
    "power_down_asap": "sealed",
    "has_idle_timer": "halts_itself",
    "is_oar": "passive",
    "protected_by": "pinned",
}


class SchedulerNode(Struct, frozen=True, omit_defaults=True, gc=False, rename=_STORED_AS):
    name: str
    hardware: Hardware = Hardware()

    up: bool = False  # it has joined and is not down; a brief silence does not end this
    down: bool = False  # marked down, so it gets no job until it joins again
    drained: bool = False  # gets no new job, whoever drained it
    registration: str = ""  # changes each time that the node's daemon starts; empty if it never has

    # At most one of these three explains a node that is drained or down.
    our_reason: str = ""  # without OUR_MARK
    fault: str = ""  # what the scheduler itself found wrong: silence, too little memory, a failed prolog
    # An administrator's drain, down, reboot or maintenance, or a state that we do not know.
    admin_action: str = ""

    withheld_for: str = ""  # what follows WITHHELD_REASON, which is then all of `our_reason`
    # What the administrator wrote for a drain or down; a reboot or maintenance has none.
    admin_reason: str = ""
    reason_overwritten: bool = False  # the scheduler may have written its own reason over an administrator's
    reboot_timed_out: bool = False  # its `fault` is only that an administrator's reboot is taking long

    reservations: tuple[str, ...] = ()  # those in force now
    maintenance: str = ""  # the one of those that is its `admin_action`
    coming_reservations: tuple[str, ...] = ()
    allocated: bool = False  # the node's own state shows work, even if no job can be seen
    jobs: tuple[RunningJob, ...] = ()
    used_cpus: int = 0  # all of them, if a job has the node to itself
    used_memory_mb: int = 0
    used_gres: tuple[Gres, ...] = ()
    stuck_completing: bool = False  # a job is overdue to leave it, and no other starts here until it has
    network: Network | None = None  # None if a job may span any nodes

    booted_at: float = 0  # of the machine that last registered, if the scheduler says
    last_busy: float = 0  # when its last job ended, if the scheduler says

    has_idle_timer: bool = False  # Slurm's own SuspendTime powers it down

    # Only in Mode.SLURM_POWER_SAVING
    power: Power | None = None
    power_down_asap: bool = False  # Slurm will power it down once it is empty, and that cannot be cancelled
    power_up_pending: bool = False  # Slurm has been asked to power it up, and has yet to begin
    not_responding: bool = False  # it is off, and has that flag; see `plan.resize.not_responding`

    # Only in Mode.QUEUE
    cloud: CloudState | None = None  # None unless slurm.conf says State=CLOUD

    # Only in Mode.OAR
    is_oar: bool = False
    planned_for: str = ""  # the job that is to start on it soon
    planned_seconds: float = 0  # that job's walltime
    protected_by: str = ""  # why OAR does not allow it to be switched off now
    kept_for: str = ""  # as `planned_for`, for a node that is up

    weight: int = 1
    address: str = ""

    @property
    def mode(self) -> Mode:
        if self.power:
            return Mode.SLURM_POWER_SAVING
        return Mode.OAR if self.is_oar else Mode.QUEUE

    @property
    def kind(self) -> tuple[object, ...]:
        """The same for nodes that no job can tell apart while they are empty, unless it names them.

        `classify_nodes` in the packing goes by the same fields.
        """
        return (self.hardware, self.weight, self.reservations, self.coming_reservations, self.network)

    @property
    def busy(self) -> bool:
        return self.allocated or bool(self.jobs)

    @property
    def job_has_just_ended(self) -> bool:
        """Its last job ended between the read of the nodes and that of the jobs, so it only seems busy."""
        return self.allocated and not self.jobs and not self.stuck_completing

    @property
    def has_spot_notice(self) -> bool:
        return self.drained and self.our_reason == SPOT_NOTICE_REASON

    @property
    def given_to(self) -> tuple[str, ...]:
        """The jobs that the scheduler has allocated it to, or plans to start on it soon."""
        planned = self.planned_for or self.kept_for
        return (*(job.id for job in self.jobs), *([planned] if planned else ()))

    @property
    def is_powering_up(self) -> bool:
        """Slurm waits for it to come up, and so do its jobs if it has any.

        Slurm gives an off node a job first, and marks it POWERING_UP a moment later.
        """
        return self.power is Power.POWERING_UP or (self.power is Power.OFF and self.busy)


class KeepAlive(Struct, frozen=True):
    """At least `count` of these nodes are to be on and idle."""

    text: str
    count: int
    nodes: tuple[str, ...]


class ComingReservation(Struct, frozen=True):
    """An administrator's reservation for jobs, and not for maintenance, that has not begun."""

    name: str
    start: float
    nodes: tuple[str, ...]


class SchedulerView(Struct, frozen=True, omit_defaults=True, rename={"late_message_delay": "settle"}):
    """One whole read of the scheduler: every node, ours or not, and then the queue."""

    nodes: dict[str, SchedulerNode] = {}
    queue: Queue = Queue()
    keep_alive: tuple[KeepAlive, ...] = ()
    # How long after a machine is gone its last message might still revive its node.
    late_message_delay: float = 0
    restarted_at: float = 0  # when the scheduler last started, if that resets each node's `last_busy`
    coming_reservations: tuple[ComingReservation, ...] = ()
    preempts: bool = False  # it may end a running job to start another
    has_reserved_nodes: bool = False  # for wide jobs or a budget, by us
    recent_jobs: tuple[RecentJobs, ...] = ()  # read only if a pool has a forecast
    job_runs: JobRuns = JobRuns()  # for the ledger; a poll takes them out before it stores the view
    job_names: JobNames = JobNames()  # a poll stores these apart from the view too
