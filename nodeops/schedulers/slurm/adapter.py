"""The Scheduler protocol, for Slurm. `schedulers.protocol` has the contract of each method."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence

from nodeops.model import (
    CommentedJob,
    Finding,
    JobRun,
    Mode,
    NodeReason,
    Power,
    ReservedNodes,
    SchedulerNode,
    SchedulerView,
)
from nodeops.schedulers.slurm import config_checks
from nodeops.schedulers.slurm.commands import Commands, validate_names
from nodeops.schedulers.slurm.jobs.comments import read_commented_jobs
from nodeops.schedulers.slurm.jobs.squeue import read_states
from nodeops.schedulers.slurm.nodes.show_node import read_nodes
from nodeops.schedulers.slurm.nodes.slurmd_probe import current_endpoints, listening
from nodeops.schedulers.slurm.reader import Reader
from nodeops.schedulers.slurm.writes import power_saving_mode, queue_mode
from nodeops.schedulers.slurm.writes.admit import admit
from nodeops.schedulers.slurm.writes.drain import drain, set_state
from nodeops.schedulers.slurm.writes.jobs import JobWriter
from nodeops.schedulers.slurm.writes.node_reasons import update_reasons
from nodeops.schedulers.slurm.writes.node_updates import updating_nodes
from nodeops.schedulers.slurm.writes.renewed_reservations import reserve
from nodeops.schedulers.slurm.writes.temporary_reservation import temporarily_reserved
from nodeops.settings import Settings
from nodeops.settings.schedulers import SlurmSettings

_ADDRESS = re.compile(r"[A-Za-z0-9:][A-Za-z0-9_.:-]{0,252}")


class Slurm:
    def __init__(
        self,
        settings: SlurmSettings,
        power_saving: Collection[str] = (),
        reads_recent_jobs: bool = False,
        stop_when_reserved: Collection[str] = (),
    ) -> None:
        """`power_saving` names the nodes that Slurm powers up and down. `stop_when_reserved` names nodes too."""
        self._commands = Commands(settings)
        self._reader = Reader(
            self._commands, frozenset(power_saving), reads_recent_jobs, frozenset(stop_when_reserved)
        )
        self._jobs = JobWriter(self._commands, self._reader.config)

    def read(self) -> SchedulerView:
        return self._reader.read()

    def may_have_jobs(self) -> bool:
        return bool(read_states(self._commands, self._reader.config()))

    def past_runs(self, start: float, end: float) -> list[JobRun] | None:
        return self._reader.past_runs(start, end)

    def inspect(self, names: Collection[str]) -> dict[str, SchedulerNode]:
        return self._reader.inspect(names)

    def answering(self, nodes: Sequence[SchedulerNode]) -> set[str]:
        if not nodes:
            return set()
        endpoints = current_endpoints(read_nodes(self._commands).values(), self._reader.config().slurmd_port)
        return listening({node.name: endpoints[node.name] for node in nodes if node.name in endpoints})

    def check(self, settings: Settings) -> list[Finding]:
        return config_checks.check(self._commands, settings)

    def commented_jobs(self) -> list[CommentedJob]:
        return read_commented_jobs(self._commands, self._reader.config())

    def drain(self, nodes: Sequence[SchedulerNode], reason: str) -> set[str]:
        with updating_nodes(self._commands, "drain") as updates:
            drain(updates, [node for node in nodes if not _is_empty_and_not_up(node)], reason)
            not_up = [node for node in nodes if _is_empty_and_not_up(node)]
            return power_saving_mode.drain_unless_allocated(updates, not_up, reason)

    def evict(self, nodes: Sequence[SchedulerNode], reason: str) -> None:
        with updating_nodes(self._commands, "evict the jobs of") as updates:
            # Without DRAIN, a running node that is set DOWN can return to service and take another job.
            set_state(updates, "DRAIN", [node for node in nodes if not node.drained], reason)
            set_state(updates, "DOWN", [node for node in nodes if node.busy or not node.down], reason)
            self._jobs.lift_requeue_delay(job for node in nodes for job in node.jobs if job.requeueable)

    def prepare_power_off(self, nodes: Sequence[SchedulerNode]) -> set[str]:
        """Slurm's drain is enough."""
        return {node.name for node in nodes}

    def admit(self, nodes: Sequence[SchedulerNode]) -> None:
        with updating_nodes(self._commands, "put back in service") as updates:
            admit(updates, nodes)

    def park(self, nodes: Sequence[SchedulerNode], reason: str) -> None:
        with updating_nodes(self._commands, "park") as updates:
            power_saving_mode.park(updates, _in_mode(nodes, Mode.SLURM_POWER_SAVING))
            queue_mode.park(updates, _in_mode(nodes, Mode.QUEUE), reason)

    def withhold(self, nodes: Sequence[SchedulerNode], reason: str) -> None:
        with updating_nodes(self._commands, "withhold") as updates:
            power_saving_mode.withhold(updates, _in_mode(nodes, Mode.SLURM_POWER_SAVING), reason)
            queue_mode.withhold(updates, _in_mode(nodes, Mode.QUEUE), reason)

    def wake(self, nodes: Sequence[SchedulerNode]) -> None:
        with updating_nodes(self._commands, "power up") as updates:
            power_saving_mode.power_up(updates, nodes)

    def wake_again(self, nodes: Sequence[SchedulerNode]) -> None:
        with updating_nodes(self._commands, "power up") as updates:
            power_saving_mode.power_up_again(updates, nodes)

    def power_down_asap(self, nodes: Sequence[SchedulerNode], reason: str) -> None:
        with updating_nodes(self._commands, "set POWER_DOWN_ASAP on") as updates:
            power_saving_mode.power_down_asap(updates, nodes, reason)

    def requeue(self, nodes: Sequence[SchedulerNode], reason: str) -> set[str]:
        could_get_a_job = [node.name for node in nodes if not node.drained]
        with updating_nodes(self._commands, "power down") as updates:
            with temporarily_reserved(self._commands, could_get_a_job):
                fresh = self._reader.inspect(could_get_a_job).values()
                left_alone = {node.name for node in fresh if not all(job.requeueable for job in node.jobs)}
                given_up = [node for node in nodes if node.name not in left_alone]
                jobs = [job for node in given_up for job in node.jobs]
                self._jobs.leave_reason({job.id for job in jobs}, reason)
                power_saving_mode.force_power_down(updates, given_up)
            self._jobs.lift_requeue_delay(jobs)
        return left_alone

    def set_addresses(self, addresses: Mapping[str, str]) -> None:
        with updating_nodes(self._commands, "set the address of") as updates:
            settings = {}
            for name in validate_names(addresses):
                if _ADDRESS.fullmatch(addresses[name]):
                    settings[name] = f"NodeAddr={addresses[name]}"
                else:
                    updates.refused[name] = f"{addresses[name][:60]!r} is not an address or a host name"
            updates.update_each(settings, done=lambda node: node.address == addresses[node.name])

    def set_weight(self, names: Sequence[str], weight: int) -> None:
        with updating_nodes(self._commands, "set the weight of") as updates:
            updates.update(names, f"Weight={weight:d}", done=lambda node: int(node.weight) == weight)

    def reserve(self, wanted: Sequence[ReservedNodes], cluster: str, lease: float) -> None:
        reserve(self._commands, self._reader.reservations(), wanted, cluster, lease)

    def cancel_job(self, job: str, reason: str) -> None:
        self._jobs.cancel_if_pending(job, reason)

    def comment_on_jobs(self, jobs: Sequence[CommentedJob], text: str) -> None:
        self._jobs.comment([job.id for job in jobs], text)

    def tell_terminal(self, job: CommentedJob, text: str) -> None:
        self._jobs.tell_terminal(job.id, text)

    def update_reasons(
        self, reasons: Mapping[str, NodeReason], drained_by_us: Callable[[Collection[str]], set[str]]
    ) -> None:
        with updating_nodes(self._commands, "set the reason of") as updates:
            update_reasons(updates, reasons, drained_by_us)


def _is_empty_and_not_up(node: SchedulerNode) -> bool:
    """Not one that is powering down. That takes no job, and each shutdown would otherwise cost a reservation."""
    return node.power in (Power.OFF, Power.POWERING_UP) and not node.busy


def _in_mode(nodes: Sequence[SchedulerNode], mode: Mode) -> list[SchedulerNode]:
    return [node for node in nodes if node.mode is mode]
