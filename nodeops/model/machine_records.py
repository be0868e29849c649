"""What we know of the machines under a node."""

from msgspec import Struct

from nodeops.model.machines import Failure, Machine, MachineIdentity, ZoneChoice


class MachineRecord(Struct, frozen=True, omit_defaults=True, gc=False, rename={"reported": "machine"}):
    """What we know of a node's present machine, from the decision to boot it until it is gone. See BootPhase."""

    started_at: float  # when its boot was decided on, or when an adopted one booted; its age counts from this
    boot_timeout: float = 0
    job: str = ""  # the job that it was booted for
    together: bool = False  # that job has other nodes too
    task: int = 0  # tells the tasks of an array apart, if each has several nodes
    fallback_type: str = ""  # the instance type to ask for, unless it is the one in the pool's `launch`
    for_operator: bool = False  # it joined after a `nodeops start`

    # Its start
    zones: ZoneChoice = ZoneChoice()
    awaits_others: bool = False  # it is not to be sent yet; see `plan.resize.launches`
    refused_launch: str = ""  # the key of one that its job shared with others; the job now gets its own
    launch: str = ""  # the key of its launch, stored before the provider is called
    sent_at: float = 0  # the last call that may have made it
    replayed: bool = False  # that call was not the first
    booted_drained: bool = False  # our drain was on the node, to keep jobs off until we admit it
    accepted: bool = False  # the provider has said yes, or its list has shown the machine
    failure: Failure | None = None  # the provider has said no
    start_error: str = ""  # why the last try at a start was throttled or had no known outcome

    # What the provider says of it
    reported: Machine | None = None  # in its reply to the start, or in its last list that had the machine
    listed: bool = False  # a list has shown it
    missing_since: float = 0  # the first list that no longer showed it
    missing_with_others: bool = False  # other booting machines have been missing at the same time

    # Its health
    silent: bool = False  # its daemon did not answer a probe
    ready: bool = False  # it has passed the pool's readiness check
    unready: str = ""  # why it last failed that check
    unready_since: float = 0
    unready_at: float = 0  # when the last failed check ended
    joined: bool = False  # it has been in service
    joined_at: float = 0
    made_from: str = ""  # the pool's `launch_digest` when its launch was stored
    asked_image: str = ""  # the pool's `launch.image` then, for when the provider does not say what booted
    boot_error: str = ""  # why its boot has failed, unless it has joined since

    @property
    def image(self) -> str:
        return (self.reported.image if self.reported else "") or self.asked_image

    @property
    def type(self) -> str:
        """Empty for the pool's first type, until the provider has said which that was."""
        return (self.reported.type if self.reported else "") or self.fallback_type

    @property
    def identity(self) -> MachineIdentity | None:
        """None if the provider has told us no more than the node's name, as with most servers."""
        reported = self.reported
        if reported is None or (reported.id == reported.node and not reported.address):
            return None
        return MachineIdentity(reported.id, reported.zone, self.image, reported.address)

    @property
    def may_exist(self) -> bool:
        """Whether its start may have reached the provider. If not, its boot can simply be dropped."""
        return bool(self.launch) or self.accepted


class Replacements(Struct, frozen=True):
    """How many of a node's machines were stopped after a failed boot, while one job went on waiting for the node."""

    job: str
    restarts: int  # the job's, since it begins anew if Slurm requeues it
    count: int
    timeout_restarted: bool = False  # for the boot of the latest one
