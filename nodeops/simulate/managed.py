"""The cluster under nodeops: `plan()` decides every boot and stop, and its orders never fail.

This module plays the polls and the workers, and knows none of the planner's rules. A pass gets the settings as they
are, every node and every waiting job. It runs at each poll that would show a change, and at the first poll from the
last plan's `next_change_at`. At any other poll, it would decide nothing. The steady nodes are kept from pass to pass.

With power saving, Slurm's hooks and our own changes to its nodes also bring on a pass between two polls.
"""

import math
from collections import Counter
from functools import partial

from nodeops.model import (
    SCHEDULER,
    Job,
    JobGroup,
    NodeRecord,
    Plan,
    PlannerState,
    Poll,
    Queue,
    ReservedNodes,
    RunningJob,
    SchedulerView,
    Snapshot,
    Work,
    provider_poll,
)
from nodeops.model.lifecycle import State
from nodeops.plan import plan
from nodeops.plan.state.steady_nodes import SteadyNodes
from nodeops.rules.modes import mode_of
from nodeops.rules.shutdowns import drain_reason
from nodeops.settings import Settings
from nodeops.simulate.fitting import Needs
from nodeops.simulate.job_log import JobLog
from nodeops.simulate.nodes import Node
from nodeops.simulate.replay import Replay
from nodeops.simulate.site import Request
from nodeops.simulate.slurm_nodes import SlurmNodes
from nodeops.simulate.spending import SpendingMeter

# A plan may always name a further time, as for a shutdown window that falls between two polls every time.
_MOST_PASSES_AFTER_THE_TRACE = 2000
_SECONDS_TO_AN_EARLY_PASS = 1


class Managed(Replay):
    def __init__(self, settings: Settings, boot_time: float | None) -> None:
        super().__init__(settings, boot_time)
        self.passes = 0
        self._passes_after_the_trace = 0
        self._last_start_at = self._last_arrival_at = 0.0
        self._next_poll_at = self._early_pass_at = math.inf
        self._last_pass_at = -math.inf
        self._steady = SteadyNodes(settings)
        self._has_forecast = any(pool.has_forecast for pool in settings.pools.values())

        # What Redis would hold.
        self._records = {name: NodeRecord(name, pool) for name, pool in settings.pool_of.items()}
        self._planner_state = PlannerState()
        self._spending = SpendingMeter(settings)

        # What the scheduler would hold.
        self._slurm = SlurmNodes(settings, self.nodes)
        self._job_log = JobLog()
        self._restarts: Counter[Request] = Counter()
        self._reserved: tuple[ReservedNodes, ...] = ()

    # Jobs

    def arrived(self, job: Request) -> None:
        self._last_arrival_at = self.now
        if self._has_forecast:
            self._job_log.arrived(job)

    def placed(self, job: Request, nodes: list[Node]) -> None:
        if self._slurm.add_job(job, self._as_running(job), nodes, self.now):
            self._ask_for_an_early_pass()

    def started(self, job: Request, nodes: list[Node]) -> None:
        # Slurm sets a job's start anew once its nodes have booted.
        self._slurm.add_job(job, self._as_running(job), nodes, self.now)
        self._passes_after_the_trace, self._last_start_at = 0, self.now
        if self._has_forecast:
            self._job_log.started(job, nodes, self.now)

    def ended(self, job: Request, nodes: list[Node]) -> None:
        if self._slurm.remove_job(job, nodes, self.now):
            self._ask_for_an_early_pass()
        if self._has_forecast:
            self._job_log.ended(job, nodes, self.now)

    def _as_running(self, job: Request) -> RunningJob:
        return RunningJob(
            job.id, restarts=self._restarts[job], started_at=self.now, ends_at=self.now + job.time_limit
        )

    # When passes run

    def set_up(self) -> None:
        # A service that is already running would have withheld the nodes that are beyond the limits.
        if self.settings.scheduler_chosen:
            self.run_pass()

    def changed(self) -> None:
        self._next_poll_at = self._first_poll_from(self.now)

    def next_pass_at(self) -> float:
        return min(self._next_poll_at, self._early_pass_at)

    def _ask_for_an_early_pass(self) -> None:
        self._early_pass_at = min(self._early_pass_at, self.now + _SECONDS_TO_AN_EARLY_PASS)

    @property
    def _moment(self) -> float:
        return self.settings.poll_interval / 1000

    def _first_poll_from(self, time: float) -> float:
        """But after the last pass."""
        if time == math.inf:
            return time
        time, interval = max(time, self._last_pass_at + self._moment), self.settings.poll_interval
        # Floats round, so start from one poll too few.
        count = math.ceil((time - self.began_at) / interval) - 1
        while self.began_at + count * interval < time:
            count += 1
        return self.began_at + count * interval

    # A pass

    def run_pass(self) -> None:
        snapshot = self._snapshot()
        for name in self._slurm.take_changed():
            self._steady.remove(name)
        decided = plan(snapshot, self.settings, self.now, self._steady)
        self.passes += 1
        self._last_pass_at = self.now
        self._next_poll_at = self._early_pass_at = math.inf
        self._planner_state = decided.planner_state
        if self._is_replay_over(decided):
            return

        due_at = decided.next_change_at
        for move in decided.moves:
            record = move.new
            if record.work:
                record, due_at = self._carry_out(record), self.now
            self._records[record.name] = record
        has_written_to_slurm = self._early_pass_at < math.inf
        if decided.reserved != self._reserved:
            self._reserved, has_written_to_slurm = decided.reserved, True
            self.scheduler.reserve(decided.reserved)
        if has_written_to_slurm and self.place_jobs():
            due_at = self.now
        self._next_poll_at = self._first_poll_from(due_at)

    def _is_replay_over(self, decided: Plan) -> bool:
        if self.arrivals or self.meters.jobs_running:
            return False
        if self._may_start_when_a_budget_renews(decided):
            return False
        self._passes_after_the_trace += 1
        if self._passes_after_the_trace > _MOST_PASSES_AFTER_THE_TRACE:
            return True
        if self.scheduler.waiting or self.scheduler.allocated:
            return False
        # No job could use another machine, so the replay ends once all are off, or where a policy would boot one.
        would_boot = any(move.new.work is Work.START for move in decided.moves)
        return would_boot or not self.meters.machines_on

    def _may_start_when_a_budget_renews(self, decided: Plan) -> bool:
        """A job that has not started in a whole fresh period never will."""
        zone, since = self.settings.zone, max(self._last_start_at, self._last_arrival_at)
        for name, summary in decided.summary.budgets.items():
            budget = self.settings.budgets[name]
            renewed_at = budget.period_at(since, zone).end
            if summary.waiting_jobs and self.now < budget.period_at(renewed_at, zone).end:
                return True
        return False

    def _snapshot(self) -> Snapshot:
        providers = self.settings.providers
        # A read must be later than the last write to a node.
        poll = Poll(read_at=self.now + self._moment)
        return Snapshot(
            records=self._records,
            scheduler=SchedulerView(
                self._slurm.read(),
                self._queue(),
                has_reserved_nodes=bool(self._reserved),
                recent_jobs=self._job_log.read(),
            ),
            machines=dict.fromkeys(providers),
            polls=dict.fromkeys((SCHEDULER, *map(provider_poll, providers)), poll),
            planner_state=self._planner_state,
            spending=self._spending.at(self.now, self.meters.machines_in),
        )

    def _queue(self) -> Queue:
        by_needs: dict[Needs, list[Job]] = {}
        for rank, job in enumerate(self.scheduler.waiting):
            by_needs.setdefault(job.needs, []).append(Job(job.id, rank, time_limit=job.time_limit))
        return Queue(tuple(JobGroup((needs.shape,), tuple(jobs)) for needs, jobs in by_needs.items()))

    # What the workers do, here at once

    def _carry_out(self, record: NodeRecord) -> NodeRecord:
        node = self.nodes.by_name[record.name]
        if record.work is Work.START:
            return self._start_machine(record, node)
        if record.work is Work.SHUT_DOWN:
            return (
                self._drain(record, node) if self._slurm.jobs_on(node) else self._stop_machine(record, node)
            )
        if record.work is Work.ADMIT:
            self._slurm.set_drain(node, "")
            self._ask_for_an_early_pass()
            return record.ordered(None)
        if self._slurm.saves_power(node):
            self._change_power_saving_node(record, node)
            self._ask_for_an_early_pass()
        elif record.work is Work.WITHHOLD:
            # A wide job's nodes are withheld before their start, so that they join together. Here they do so anyway.
            return self._start_machine(record, node)
        return record.ordered(None)

    def _change_power_saving_node(self, record: NodeRecord, node: Node) -> None:
        match record.work:
            case Work.WAKE:
                self._slurm.power_up(node)
            case Work.WITHHOLD:
                shown = self._slurm.read()[node.name]
                self._slurm.withhold(node, mode_of(shown).parking_reason(record))
            case Work.PARK:
                self._slurm.park(node)
            case Work.POWER_DOWN_ASAP:
                self._slurm.power_down_asap(node, "unused boots")
            case Work.REQUEUE:
                for job in self._slurm.jobs_on(node):
                    self._restarts[job] += 1
                    self._slurm.remove_job(job, self.requeue(job), self.now)
                self._slurm.power_down(node)

    def _start_machine(self, record: NodeRecord, node: Node) -> NodeRecord:
        launch = str(self.passes)
        self.meters.switch_on(node, self.now)
        self.at(self.now + self.boot_times[node.pool], partial(self._join, node, launch))
        return record.ordered(None).with_machine(launch=launch, accepted=True)

    def _join(self, node: Node, launch: str) -> None:
        machine = self._records[node.name].machine
        if machine and machine.launch == launch:  # if not, it was stopped in mid-boot
            self._slurm.register(node, launch, self.now)
            self.start_jobs_waiting_for(node)

    def _drain(self, record: NodeRecord, node: Node) -> NodeRecord:
        """For a budget. The next pass orders the shutdown again, and so finds out when the node is empty."""
        assert record.shutdown is not None
        self._slurm.set_drain(node, drain_reason(record.shutdown))
        return record.ordered(None).with_shutdown(drained=True)

    def _stop_machine(self, record: NodeRecord, node: Node) -> NodeRecord:
        self._slurm.park(node)
        self.meters.switch_off(node, self.now)
        if self._slurm.saves_power(node):
            self._ask_for_an_early_pass()
        stopping = record.moved(State.STOPPING, self.now, record.reason)
        return stopping.moved(State.OFF, self.now, "stopped", machine=None, shutdown=None)
