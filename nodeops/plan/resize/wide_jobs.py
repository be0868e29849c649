"""Keeps a wide job's turn without keeping its nodes on. `packing.wide_jobs` explains the problem, and finds the nodes.

They are reserved in Slurm, so that no later job can take one as it falls free. Those that are idle are shut down like
any others, and the off ones boot just in time. Once all are up and empty the reservation goes, and the job starts.
"""

from collections.abc import Iterable

from msgspec import Struct

from nodeops.model import AlertKind, ReservedNodes, WideJobTurn
from nodeops.model.lifecycle import State
from nodeops.packing.interface import Assignment, Placement, WideJob, WideJobRules
from nodeops.packing.wide_jobs.empty_times import OVERDUE_SECONDS
from nodeops.plan.resize.result import Needed
from nodeops.plan.resize.scale_down import why_keep
from nodeops.plan.resize.scaler import Scaler
from nodeops.plan.state.boot_times import LEAD_TIMES_TO_STAY, lead_times_by_pool
from nodeops.plan.state.cluster import Cluster

# Our model of the scheduler may be wrong about a job. It must not have the cluster emptied for it again and again.
_MAX_MISSED_TURNS = 3


class KeptForWideJobs(Struct, frozen=True):
    needed: Needed = {}
    job_of: dict[str, str] = {}  # by node, for those that must be on
    turn_at: dict[str, float] = {}  # by node, for all that are kept for a job, on or not: when it is to start

    def assignments(self) -> dict[str, Assignment]:
        return {name: Assignment(job, together=True) for name, job in self.job_of.items()}


class WideJobs:
    """Begins with what the last pass left in its `PlannerState`. The methods are in the order of their calls."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._pending = cluster, cluster.pending
        earlier = {} if cluster.snapshot.was_resumed else cluster.snapshot.planner_state.wide_jobs
        self.turns = {job: turn for job, turn in earlier.items() if self._still_waits(job, turn)}
        self._with_turn: list[WideJob] = []

    def rules(self, scaler: Scaler) -> WideJobRules | None:
        """For the packing. None if no turns are to be kept."""
        cluster = self._cluster
        if not (cluster.settings.policy.keep_places and cluster.snapshot.scheduler.queue.groups):
            return None
        lead_times = lead_times_by_pool(cluster)
        return WideJobRules(cluster.now, lead_times, self._given_up(), _expendable(scaler))

    def keep_nodes(self, scaler: Scaler, placement: Placement) -> KeptForWideJobs:
        kept = KeptForWideJobs()
        self._with_turn = [each for each in placement.wide_jobs if self._must_keep_turn(scaler, each)]
        self._count_missed_turns(placement)
        for wide_job in self._with_turn:
            turn_at = self._cluster.now + (wide_job.starts_in or 0)
            for name in wide_job.nodes:
                kept.turn_at[name] = min(turn_at, kept.turn_at.get(name, turn_at))
            if wide_job.starts_in is not None:
                self._boot_in_time(scaler, wide_job, wide_job.starts_in, placement, kept)
        return kept

    def reservations(self, placement: Placement) -> tuple[ReservedNodes, ...]:
        """After the pass has decided which nodes stop."""
        cluster = self._cluster
        longest_job: dict[str, int] = {}  # by node
        for wide_job in self._with_turn:
            ours = [name for name in wide_job.nodes if name in cluster.settings.pool_of]
            if self._are_in_service(ours):
                continue  # Slurm sees when the job can start, and its own backfill holds later jobs back
            if wide_job.fits_nodes_up and cluster.snapshot.scheduler.preempts:
                continue  # it sees a turn on other nodes, and a reservation would keep the job from preempting
            for name in ours:
                is_backfilled = name in placement.used and placement.used[name].job in wide_job.behind
                seconds = wide_job.longest_backfill if is_backfilled else 0
                longest_job[name] = min(seconds, longest_job.get(name, seconds))
                self._explain(name, wide_job)
        by_seconds: dict[int, list[str]] = {}
        for name, seconds in sorted(longest_job.items()):
            by_seconds.setdefault(seconds, []).append(name)
        return tuple(ReservedNodes(tuple(names), seconds) for seconds, names in sorted(by_seconds.items()))

    def _still_waits(self, job: str, turn: WideJobTurn) -> bool:
        if queued := self._pending.by_id.get(job):
            return queued.pending == turn.pending  # or else a task of its array has started
        return self._pending.is_blocked(job)

    def _given_up(self) -> set[str]:
        return {job for job, turn in self.turns.items() if turn.missed >= _MAX_MISSED_TURNS}

    def _must_keep_turn(self, scaler: Scaler, wide_job: WideJob) -> bool:
        """A job that waits only for boots may lose an idle node to a new job, once, if another can boot instead.

        The new job then starts at once, and the wide one is delayed by less than a boot.
        """
        if wide_job.starts_in is not None or wide_job.has_rivals or wide_job.job in self.turns:
            return True
        records = self._cluster.records
        if not all(name in self._cluster.settings.pool_of for name in wide_job.nodes):
            return True
        machines = [records[name].machine for name in wide_job.nodes]
        boots_began = {each.started_at for each in machines if each and each.job == wide_job.job}
        has_lost_a_node = len(boots_began) > 1
        in_service = [records[name].pool for name in wide_job.nodes if self._are_in_service([name])]
        return has_lost_a_node or any(
            scaler.bootable(pool) < in_service.count(pool) for pool in set(in_service)
        )

    def _count_missed_turns(self, placement: Placement) -> None:
        """A turn is missed if the job had all its nodes, and now waits for some again."""
        for job, pending in {each.job: each.pending for each in self._with_turn}.items():
            turn = self.turns.get(job) or WideJobTurn(pending)
            self.turns[job] = WideJobTurn(turn.pending, missed=turn.missed + turn.has_come)
            if turn.has_come:
                self._cluster.look_again_at(self._cluster.now)  # in case that was its last
        for job, turn in self.turns.items():
            if job in placement.has_room:
                self.turns[job] = WideJobTurn(turn.pending, turn.missed, has_come=True)
        for job in sorted(self._given_up()):
            text = (
                f"job {job} did not start when its nodes were free, {_MAX_MISSED_TURNS} times, so none are reserved for"
                " it; see the scheduler's own reason, then `nodeops resume`"
            )
            self._cluster.messages.alert(AlertKind.STUCK_JOB, text)

    def _boot_in_time(
        self, scaler: Scaler, wide_job: WideJob, starts_in: float, placement: Placement, kept: KeptForWideJobs
    ) -> None:
        """For a job that waits for busy nodes. If they fall free early, the packing places it and boots the rest."""
        cluster, pool_of = self._cluster, self._cluster.settings.pool_of
        self._look_again(wide_job, starts_in)
        # We reserve no node outside our pools. Slurm protects those by itself, but only while all the others are up.
        needs_slurms_backfill = not all(name in pool_of for name in wide_job.nodes)
        reason = f"needed for wide job {wide_job.job}, which waits for busy nodes"
        lead_times = lead_times_by_pool(cluster)
        for name in wide_job.nodes:
            if name not in pool_of or name in placement.used or name in scaler.pools[pool_of[name]].busy:
                continue
            notice = lead_times[pool_of[name]] * (1 if scaler.is_off(name) else LEAD_TIMES_TO_STAY)
            if starts_in > notice and not needs_slurms_backfill:
                cluster.look_again_at(cluster.now + starts_in - notice)
            elif scaler.add_node(name, reason, wide_job.job, together=True):
                kept.needed[name], kept.job_of[name] = reason, wide_job.job

    def _look_again(self, wide_job: WideJob, starts_in: float) -> None:
        """When a later job would no longer end in time, and while a running job is past its limit but not overdue."""
        cluster = self._cluster
        if wide_job.longest_backfill:
            cluster.look_again_at(cluster.now + starts_in - wide_job.longest_backfill)
        for ends_at in wide_job.limits_at:
            if ends_at + OVERDUE_SECONDS > cluster.now:
                # Once it is past its limit, the nodes of any other job that reaches its own may be chosen instead.
                cluster.look_again_at(max(ends_at, cluster.now))

    def _are_in_service(self, names: Iterable[str]) -> bool:
        records, nodes = self._cluster.records, self._cluster.nodes
        return all(
            records[name].state in (State.IDLE, State.BUSY) and not nodes[name].drained for name in names
        )

    def _explain(self, name: str, wide_job: WideJob) -> None:
        if self._cluster.records[name].state is State.OFF:
            self._cluster.messages.note_unless_noted(
                name, f"reserved for wide job {wide_job.job}; it boots in time"
            )


def _expendable(scaler: Scaler) -> dict[str, int]:
    """By pool: how many machines will go, or `make_room` could stop. It matters only under a shared limit."""
    cluster, counts = scaler.cluster, {}
    if scaler.headroom.max_nodes is None and scaler.headroom.max_price is None:
        return {}
    for name, nodes in scaler.pools.items():
        idle = sum(not why_keep(scaler, {}, cluster.records[node]) for node in nodes.idle)
        stopping = sum(cluster.records[node].has_machine for node in nodes.shutting_down)
        could_stop = min(idle + scaler.booting_for_no_job(name), scaler.above_min_nodes(name))
        counts[name] = could_stop + len(nodes.draining) + stopping
    return {name: count for name, count in counts.items() if count}
