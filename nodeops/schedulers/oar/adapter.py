"""The Scheduler protocol, for OAR. `schedulers.protocol` has the contract of each method.

Setting a node Absent kills its jobs. Only `evict` means to; every other write goes through `_set_absent`.
"""

import time
from collections.abc import Callable, Collection, Mapping, Sequence

from nodeops.errors import SchedulerError
from nodeops.model import (
    BLACKLISTED_REASON,
    WAKING_REASON,
    CommentedJob,
    Finding,
    JobRun,
    NodeReason,
    ReservedNodes,
    SchedulerNode,
    SchedulerView,
)
from nodeops.schedulers.oar import sql_conditions
from nodeops.schedulers.oar.config_checks import check_config
from nodeops.schedulers.oar.hosts import ABSENT, ALIVE, DEAD, NEVER_WAKE, SUSPECTED, Host
from nodeops.schedulers.oar.marks import Mark, MarkKind
from nodeops.schedulers.oar.nodes import admin_action_on
from nodeops.schedulers.oar.reader import Reader
from nodeops.schedulers.oar.writer import Writer
from nodeops.settings import Settings
from nodeops.settings.schedulers import OarSettings


class Oar:
    def __init__(self, settings: OarSettings, for_forecast: bool = False) -> None:
        """With `for_forecast`, a read also has the recent jobs."""
        self._settings, self._for_forecast = settings, for_forecast
        self._reader = Reader(settings)
        self._writer = Writer(self._reader)

    def read(self) -> SchedulerView:
        return self._reader.view(self._for_forecast)

    def may_have_jobs(self) -> bool:
        """Starting any of OAR's commands is most of what a whole read costs."""
        return True

    def past_runs(self, start: float, end: float) -> list[JobRun]:
        return self._reader.past_runs(start, end)

    def inspect(self, names: Collection[str]) -> dict[str, SchedulerNode]:
        return self._reader.nodes(names)

    def answering(self, nodes: Sequence[SchedulerNode]) -> set[str]:
        return {host.name for host in self._hosts(nodes) if host.state == ALIVE}

    def check(self, settings: Settings) -> list[Finding]:
        return check_config(self._reader, settings)

    def drain(self, nodes: Sequence[SchedulerNode], reason: str) -> set[str]:
        self._writer.mark(self._ours_to_change(nodes), Mark(MarkKind.DRAINED, reason))
        return set()

    def evict(self, nodes: Sequence[SchedulerNode], reason: str) -> None:
        self.drain(nodes, reason)
        self._writer.kill_jobs(self._hosts(nodes))
        self._writer.wait_for_queued_changes([node.name for node in nodes])

    def prepare_power_off(self, nodes: Sequence[SchedulerNode]) -> set[str]:
        """OAR must have them Absent first, or it could still send them a job."""
        hosts = self._set_absent(self._hosts(nodes))
        out_of_service = [host.name for host in hosts if host.is_wholly(ABSENT) or host.state == DEAD]
        ready = {name for name, node in self.inspect(out_of_service).items() if not (node.up or node.busy)}
        self._log("HALT_NODE", ready, "nodeops halts the node")
        return ready

    def admit(self, nodes: Sequence[SchedulerNode]) -> None:
        hosts = [host for host in self._ours_to_change(nodes) if host.mark]
        # A node that was Alive in the caller's read and is Absent now was set so by someone else, and stays so.
        # A Suspected one stays so too. Both only lose our drain.
        were_down = {node.name for node in nodes if not node.up}
        absent = [host for host in hosts if host.state == ABSENT and host.name in were_down]
        # Our change to Absent may still be queued. A change to Alive replaces it.
        leaving = [host for host in hosts if host.state == ALIVE and host.drained and host.has_queued_change]
        to_set_alive = absent + leaving
        self._writer.set_state(to_set_alive, ALIVE)
        self._writer.wait_for_queued_changes([host.name for host in to_set_alive])
        self._writer.mark(hosts, None)

    def park(self, nodes: Sequence[SchedulerNode], reason: str) -> None:
        hosts = self._set_absent(self._ours_to_change(nodes))
        self._writer.mark([host for host in hosts if host.state == ABSENT], Mark(MarkKind.STANDBY, reason))

    def withhold(self, nodes: Sequence[SchedulerNode], reason: str) -> None:
        if reason == BLACKLISTED_REASON:
            self._blacklist(nodes)
        else:
            self.drain(nodes, reason)
            self._set_absent(self._ours_to_change(nodes))

    def wake(self, nodes: Sequence[SchedulerNode]) -> None:
        hosts = self._ours_to_change(nodes)
        alive = [host for host in hosts if host.state == ALIVE]
        hosts = alive + self._set_absent([host for host in hosts if host.state != ALIVE])
        mark = Mark(MarkKind.STANDBY, WAKING_REASON)
        self._writer.mark(hosts, mark)
        self._log("WAKEUP_NODE", [host.name for host in hosts if host.mark != mark], "nodeops wakes the node")

    def wake_again(self, nodes: Sequence[SchedulerNode]) -> None:
        """OAR gives no job to a node before it is Alive, so a failed machine is simply stopped."""

    def power_down_asap(self, nodes: Sequence[SchedulerNode], reason: str) -> None:
        if nodes:
            raise SchedulerError("OAR cannot keep a node for one job")

    def requeue(self, nodes: Sequence[SchedulerNode], reason: str) -> set[str]:
        """OAR gives no job to a node before it is Alive, so there is none to requeue."""
        return set()

    def set_addresses(self, addresses: Mapping[str, str]) -> None:
        """OAR reaches a node by its name."""

    def set_weight(self, names: Sequence[str], weight: int) -> None:
        """OAR orders nodes by its own SCHEDULER_RESOURCE_ORDER."""

    def reserve(self, wanted: Sequence[ReservedNodes], cluster: str, lease: float) -> None:
        """OAR plans with nodes that are off, so none are ever reserved."""

    def cancel_job(self, job: str, reason: str) -> None:
        raise SchedulerError("nodeops does not cancel OAR's jobs")

    def commented_jobs(self) -> list[CommentedJob]:
        """A job's only text for its user is its `message`, and that is written by OAR's scheduler."""
        return []

    def comment_on_jobs(self, jobs: Sequence[CommentedJob], text: str) -> None:
        raise SchedulerError("OAR's jobs have no comment")

    def tell_terminal(self, job: CommentedJob, text: str) -> None:
        raise SchedulerError("OAR has no command that writes to a waiting oarsub")

    def update_reasons(
        self, reasons: Mapping[str, NodeReason], drained_by_us: Callable[[Collection[str]], set[str]]
    ) -> None:
        """`wake` has already given each booting node its reason."""

    def _hosts(self, nodes: Sequence[SchedulerNode]) -> list[Host]:
        return list(self._reader.hosts([node.name for node in nodes]).values())

    def _ours_to_change(self, nodes: Sequence[SchedulerNode]) -> list[Host]:
        """Read again, and without those that an administrator has taken out of service."""
        return [host for host in self._hosts(nodes) if not admin_action_on(host, time.time())]

    def _set_absent(self, hosts: Sequence[Host]) -> list[Host]:
        """Set those hosts Absent on which that can kill no job. Returns every host as it is afterwards.

        The test for jobs is in the SQL condition of the very command that sets the state, not in an earlier read.
        """
        changing = [host for host in hosts if host.state != DEAD and not host.is_wholly(ABSENT)]
        if not changing:
            return list(hosts)
        timing, now = self._reader.timing(), time.time()
        safe = sql_conditions.no_job_can_start(now + timing.wake_ahead, now - timing.longest_round)
        alive = [host for host in changing if host.state == ALIVE]
        others = [host for host in changing if host.state != ALIVE]
        self._writer.set_state(alive, ABSENT, sql_conditions.WITHOUT_JOBS, safe)
        self._writer.set_state(others, ABSENT, sql_conditions.WITHOUT_JOBS, f"state <> '{ALIVE}'")
        return self._writer.wait_for_queued_changes([host.name for host in hosts])

    def _blacklist(self, nodes: Sequence[SchedulerNode]) -> None:
        """Keep OAR from waking them: as Suspected if we may write to its database, or else in maintenance."""
        kind = MarkKind.DRAINED if self._settings.database else MarkKind.MAINTENANCE
        done = Mark(kind, BLACKLISTED_REASON)
        hosts = [
            host for host in self._ours_to_change(nodes) if not (host.mark == done and _cannot_be_woken(host))
        ]
        # The final reason comes last, so that the planner asks again if this is cut short.
        self._writer.mark(hosts, Mark(kind, "being blacklisted"))
        hosts = [host for host in self._set_absent(hosts) if host.state == ABSENT]
        if not (names := [host.name for host in hosts]):
            return
        if self._settings.database:
            self._reader.database().suspect(names)
            self._log("LOG_SUSPECTED", names, "nodeops has blacklisted the node")
        else:
            self._writer.begin_maintenance(hosts)
        # A change of properties also makes the server look at next_state.
        self._writer.mark(list(self._reader.hosts(names).values()), done)
        self._writer.wait_for_queued_changes(names)

    def _log(self, kind: str, names: Collection[str], text: str) -> None:
        if names and self._settings.database:
            self._reader.database().log_event(kind, sorted(names), text)


def _cannot_be_woken(host: Host) -> bool:
    return host.state == SUSPECTED or (host.state == ABSENT and host.available_upto == NEVER_WAKE)
