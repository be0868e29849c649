"""What nodeops needs from a batch scheduler."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol

from nodeops.model import (
    CommentedJob,
    Finding,
    JobRun,
    NodeReason,
    ReservedNodes,
    SchedulerNode,
    SchedulerView,
)
from nodeops.settings import Settings


class Scheduler(Protocol):
    """An adapter for one batch scheduler. `Mode` says which of the contracts below holds for a node.

    Every method:
    - raises SchedulerError if it fails or cannot be sure. It never takes a failure for "no nodes" or "no jobs".

    Every write (`drain` and all that follow it):
    - takes nodes that the caller has just read with `inspect`, and has found to be ours to change. A scheduler has no
      compare-and-set, so that read is all that keeps us from undoing an administrator's action.
    - must call `nodeops.host.expiry.refuse_if_late()` just before each command that changes a node, and let its error
      through. The worker may have been frozen since the read. Meanwhile another worker may have booted the node
      again, and a late DOWN would then kill the job on it. Nothing else enforces this.
    - is safe to repeat, does nothing for no nodes, and leaves alone a node that is already as asked.
    - stores its `reason` so that the next read gives it back as `our_reason`.
    """

    def read(self) -> SchedulerView:
        """Every node, and then every job."""

    def may_have_jobs(self) -> bool:
        """False only if a check that costs far less than `read` shows no job at all."""

    def past_runs(self, start: float, end: float) -> list[JobRun] | None:
        """Every run that overlaps this time, from the scheduler's accounting. None if there is none to read."""

    def inspect(self, names: Collection[str]) -> dict[str, SchedulerNode]:
        """Read these nodes, and only then the jobs on them. A name that it does not know is left out."""

    def answering(self, nodes: Sequence[SchedulerNode]) -> set[str]:
        """Those whose daemon answers right now, whatever the scheduler believes."""

    def check(self, settings: Settings) -> list[Finding]:
        """The config checks: what in its running configuration would work against these settings. It only reads."""

    def commented_jobs(self) -> list[CommentedJob]:
        """The jobs that wait, the highest priority first, and any other that still has a comment of ours."""

    def drain(self, nodes: Sequence[SchedulerNode], reason: str) -> set[str]:
        """Keep new jobs off, and let running ones finish. An administrator's reason on a node is kept.

        Returns the nodes that it has left alone, because a job has come to wait for their boot since they were read.
        """

    def evict(self, nodes: Sequence[SchedulerNode], reason: str) -> None:
        """End the jobs on drained nodes. Those that can be requeued may run again at once, elsewhere.

        The nodes stay drained. An administrator's reason on a node is kept.
        """

    def prepare_power_off(self, nodes: Sequence[SchedulerNode]) -> set[str]:
        """Do what must come just before drained, empty nodes lose their power. Returns those that now may."""

    def admit(self, nodes: Sequence[SchedulerNode]) -> None:
        """Put nodes into service that we had drained, set down or woken."""

    def park(self, nodes: Sequence[SchedulerNode], reason: str) -> None:
        """Make nodes that have no machine ready for their next boot.

        QUEUE: leave the node down but not drained. It gets no job, and returns to service when a machine registers.
            A node with a `cloud` state must be POWERED_DOWN too.
        SLURM_POWER_SAVING: leave the node powered down, and neither down nor drained, so that Slurm may choose it for
            a job. A node that jobs are waiting for is left alone. No reason is stored.
        OAR: leave the node Absent, on standby and not drained, so that OAR may plan jobs on it.

        Slurm powers a node down in several steps, and each call takes one. The caller repeats it until the node reads
        as parked.
        """

    def withhold(self, nodes: Sequence[SchedulerNode], reason: str) -> None:
        """Keep every job off nodes that have no machine, until `admit` or `park`.

        QUEUE: as `park`, but leave the node drained too, so that it gets no job even when a machine registers.
        SLURM_POWER_SAVING: only drain the node, and only if it is OFF or POWERING_DOWN and has no job. Draining a node
            that Slurm has given a job would end that job.
        OAR: drain the node and leave it Absent. With BLACKLISTED_REASON, also keep OAR from waking it.
        """

    def wake(self, nodes: Sequence[SchedulerNode]) -> None:
        """Tell the scheduler that we boot these nodes.

        QUEUE: never called. The scheduler learns of the boot when the machine registers.
        SLURM_POWER_SAVING: have a node that is OFF and has no job become POWERING_UP, so that Slurm expects it.
        OAR: note on the node that it is being woken. It stays Absent until `admit`.
        """

    def wake_again(self, nodes: Sequence[SchedulerNode]) -> None:
        """SLURM_POWER_SAVING only. Have nodes that are POWERING_UP await a machine that boots from now on.

        Their jobs go on waiting. It has taken effect once a read no longer shows `power_up_pending`.
        """

    def power_down_asap(self, nodes: Sequence[SchedulerNode], reason: str) -> None:
        """SLURM_POWER_SAVING only. Let the present jobs start and run, and no other; then power the nodes down."""

    def requeue(self, nodes: Sequence[SchedulerNode], reason: str) -> set[str]:
        """Give up on nodes that are powering up. Their jobs are told why, and can go elsewhere at once.

        Returns the nodes that it has left alone, because they have since got a job that cannot be requeued.
        Only SLURM_POWER_SAVING gives a job its nodes before they have booted.
        """

    def set_addresses(self, addresses: Mapping[str, str]) -> None:
        """Say where nodes can be reached."""

    def set_weight(self, names: Sequence[str], weight: int) -> None:
        """Make the scheduler fill nodes of a lower weight first."""

    def reserve(self, wanted: Sequence[ReservedNodes], cluster: str, lease: float) -> None:
        """Slurm only. Keep long jobs off these nodes, and release all others that were kept for this cluster.

        It changes no node's state, so it needs no fresh read. Unless it is called again, it lapses after `lease`.
        """

    def cancel_job(self, job: str, reason: str) -> None:
        """Cancel a job by its id, only if it is still pending, leaving the reason in a comment that is free."""

    # These change only what people read. They are for Slurm; OAR has no place for such text.

    def comment_on_jobs(self, jobs: Sequence[CommentedJob], text: str) -> None:
        """Give jobs this comment of ours, or none if it is empty. Only the next read shows whether one was refused."""

    def tell_terminal(self, job: CommentedJob, text: str) -> None:
        """Have the srun or salloc that waits for a job print a line."""

    def update_reasons(
        self, reasons: Mapping[str, NodeReason], drained_by_us: Callable[[Collection[str]], set[str]]
    ) -> None:
        """Replace our reason on these nodes, if they still have the one to be replaced. It reads them itself.

        `drained_by_us` is asked about nodes that were drained at that very moment.
        """
