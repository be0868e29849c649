"""`nodeops handback`: nodeops stops acting, and takes its drains out of the scheduler."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from nodeops.admin.handback_rules import Evidence, LeftAs, command_to_free, how_to_leave
from nodeops.errors import Refused, SchedulerError, StoreError, StoreUnreachable
from nodeops.model import OFF_REASON, Cause, Event, Machine, Move, NodeRecord, SchedulerNode, Status
from nodeops.model.lifecycle import State
from nodeops.providers import ProviderError, open_provider
from nodeops.reports.admin_commands import HandbackReport, LeftNode, MachineOn
from nodeops.rules import shutdowns
from nodeops.schedulers import open_scheduler
from nodeops.settings import Settings
from nodeops.state_dir.read_only_marks import is_handed_back, wait_for_changes
from nodeops.store import PASS, Store

_WAIT_SECONDS = 60
_MADE_ELSEWHERE = "the handback was made on another host, whose next pass renews it; undo it there too"


def hand_back(settings: Settings, by: str) -> HandbackReport:
    _refuse_in_dry_run(settings)
    return _Handback(settings, by).run()


def take_back(settings: Settings, by: str) -> HandbackReport:
    """`nodeops handback --undo`."""
    _refuse_in_dry_run(settings)
    store = Store(settings)
    was_in_force = store.handback.is_in_force()
    was_made_elsewhere = was_in_force and not is_handed_back(settings.state_dir, settings.cluster)
    store.handback.end()
    with suppress(StoreUnreachable):
        if was_in_force:
            store.events.add([Event(store.now(), "the handback is undone", who=by)])
            store.triggers.request(PASS)
    return HandbackReport(handed_back=False, notes=[_MADE_ELSEWHERE] if was_made_elsewhere else [])


def _refuse_in_dry_run(settings: Settings) -> None:
    if settings.dry_run:
        raise Refused("a dry run drains nothing, so just stop it; to hand back an earlier run, end it first")


class _Handback:
    def __init__(self, settings: Settings, by: str) -> None:
        self._settings, self._by = settings, by
        self._store, self._scheduler = Store(settings), open_scheduler(settings)
        self._report = HandbackReport(handed_back=True)
        self._records: dict[str, NodeRecord] = {}
        self._lists: dict[str, list[Machine]] = {}

    def run(self) -> HandbackReport:
        settings, report = self._settings, self._report
        self._stop_acting()
        self._list_machines()
        try:
            self._scheduler.reserve((), settings.cluster, settings.stale_after)
            self._free_nodes()
        except SchedulerError as error:
            report.problems.append(f"our drains may still be there: {error}")
        self._clear_job_comments()
        if settings.scheduler_chosen:
            report.notes.append(
                "nothing wakes the scheduler's nodes until its own power programs are put back"
            )
        return report

    def _stop_acting(self) -> None:
        """Make the service read-only, wait for what it has begun, and void its orders. Redis may be gone."""
        store, is_first_handback = self._store, True
        with suppress(StoreError):
            is_first_handback = not store.handback.is_in_force()
        store.handback.begin()
        with suppress(StoreError):
            store.handback.tell_other_hosts()
        if not wait_for_changes(self._settings.state_dir, _WAIT_SECONDS):
            self._report.problems.append("the service is still in the middle of a change")
        try:
            self._wait_for_pass()
            now = store.now()
            before = store.records.all()
            self._records = before | store.records.update(before, lambda old: self._without_orders(old, now))
            if is_first_handback:
                store.events.add([Event(now, "handed back", who=self._by)])
        except StoreError as error:
            if self._settings.redis_url:
                self._report.problems.append(f"a service on another host has not been told: {error}")
            return
        self._report.cancelled.extend(
            name for name, old in before.items() if old.shutdown and not self._records[name].shutdown
        )

    def _wait_for_pass(self) -> None:
        """One that began before the handback may still begin shutdowns."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while time.monotonic() < deadline:
            with self._store.lock(PASS) as is_free:
                if is_free:
                    return
            time.sleep(0.1)

    def _without_orders(self, old: NodeRecord, now: float) -> Move | None:
        """Cancel the node's shutdown if that is still possible, or else void whatever order it has."""
        new = old.but(start_asked_by="")
        pool = self._settings.pools.get(old.pool)
        # A cancel would also take a node off the blacklist.
        may_cancel = old.shutdown and old.shutdown.cause is not Cause.SCHEDULER and not old.blacklist
        if pool and old.state is State.DRAINING and may_cancel:
            new = shutdowns.cancelled(new, pool, now, "shutdown cancelled: handed back").but(written_at=now)
        elif old.work:
            new = new.ordered(None)
        return None if new == old else Move.between(old, new, now, who=self._by)

    def _list_machines(self) -> None:
        for name in self._settings.providers:
            try:
                store = self._store
                machines = open_provider(
                    self._settings, name, store.semaphore, store.refused_passwords
                ).machines()
            except (ProviderError, StoreError) as error:
                self._report.problems.append(f"cannot list the machines of provider {name}: {error}")
                continue
            if machines is not None:
                self._lists[name] = machines
                self._report.machines.extend(
                    MachineOn(node=each.node, provider=name, id=each.id, status=each.status)
                    for each in machines
                )

    def _free_nodes(self) -> None:
        """Each stage begins with a fresh read, since an administrator may take a node out of service at any time."""
        scheduler = self._scheduler
        late_message_delay = scheduler.read().late_message_delay

        groups = self._read_and_sort_nodes()
        were_drained = {node.name for group in groups.values() for node in group if node.drained}
        self._try(scheduler.admit, groups[LeftAs.IN_SERVICE])
        self._wait_out_late_messages(groups[LeftAs.PARKED], late_message_delay)

        groups = self._read_and_sort_nodes()
        to_park = groups[LeftAs.PARKED] + groups[LeftAs.OFF_AND_FREE]
        self._try(lambda nodes: scheduler.park(nodes, OFF_REASON), to_park)

        for how, nodes in self._read_and_sort_nodes().items():
            for node in nodes:
                self._add_to_report(node, how, node.name in were_drained)

    def _clear_job_comments(self) -> None:
        """Nothing would keep them true."""
        try:
            if commented := [job for job in self._scheduler.commented_jobs() if job.comment]:
                self._scheduler.comment_on_jobs(commented, "")
        except SchedulerError as error:
            self._report.problems.append(f"our comments may still be on the jobs: {error}")

    def _wait_out_late_messages(self, nodes: list[SchedulerNode], delay: float) -> None:
        """A machine that has only just gone can have a last message under way.

        That would put its parked node back into service. So such nodes are kept drained until none can come.
        """
        at_risk = [node for node in nodes if self._may_have_just_gone(node, delay)]
        if at_risk:
            self._try(lambda nodes: self._scheduler.drain(nodes, shutdowns.DRAIN_MARK), at_risk)
            time.sleep(delay)

    def _may_have_just_gone(self, node: SchedulerNode, delay: float) -> bool:
        record = self._records.get(node.name)
        if record and record.shutdown and 0 < record.shutdown.gone_at < time.time() - delay:
            return False
        return node.up or (node.drained and node.our_reason.startswith(shutdowns.DRAIN_MARK))

    def _add_to_report(self, node: SchedulerNode, how: LeftAs, was_drained: bool) -> None:
        if was_drained and not node.drained:
            self._report.lifted.append(node.name)
        if not how.is_free:
            has_oar_database = bool(getattr(self._settings.scheduler, "database", False))
            command = command_to_free(node, how, has_oar_database)
            self._report.left.append(LeftNode(name=node.name, reason=how.value, command=command))
        provider = self._provider_of(node.name)
        # Without a list, only the scheduler shows that a machine is on.
        if node.up and provider not in self._lists:
            machine = MachineOn(node=node.name, provider=provider, id=node.name, status=Status.RUNNING)
            self._report.machines.append(machine)

    def _read_and_sort_nodes(self) -> dict[LeftAs, list[SchedulerNode]]:
        nodes = self._scheduler.inspect(self._settings.pool_of)
        statuses = {
            machine.node: machine.status
            for provider, machines in self._lists.items()
            for machine in machines
            if machine.node in nodes and self._provider_of(machine.node) == provider
        }
        may_be_on = [node for name, node in nodes.items() if node.up or name in statuses]
        answering = self._scheduler.answering(may_be_on)
        groups = defaultdict(list)
        for name, node in nodes.items():
            evidence = Evidence(self._provider_of(name) in self._lists, statuses.get(name), name in answering)
            pool = self._settings.pools[self._settings.pool_of[name]]
            groups[how_to_leave(node, self._records.get(name), evidence, pool)].append(node)
        return groups

    def _provider_of(self, node: str) -> str:
        return self._settings.pools[self._settings.pool_of[node]].provider

    def _try(self, change: Callable[[Sequence[SchedulerNode]], object], nodes: list[SchedulerNode]) -> None:
        try:
            change(nodes)
        except SchedulerError as error:
            self._report.problems.append(str(error))
