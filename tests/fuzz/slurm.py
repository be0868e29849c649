"""Slurm behind its adapter, with ReturnToService=2. Each change does what the adapter's commands do to Slurm."""

import math
from dataclasses import dataclass

from nodeops.model import (
    NO_REASON,
    CloudState,
    ComingReservation,
    Hardware,
    Job,
    JobGroup,
    LaterJobs,
    Power,
    Queue,
    RecentJob,
    RecentJobs,
    SchedulerNode,
    SchedulerView,
    Shape,
    Wait,
)
from tests.fuzz.scheduler import SILENCE, Scheduler, a_change
from tests.fuzz.site import POWER_SAVING_MODES, pool_name

RESUME_TIMEOUT = SUSPEND_TIMEOUT = 300
SUSPEND_TIME = 120
LATE_REPLY = 12  # for so long after its slurmd has died, a reply can still revive a DOWN node
OURS, ADMINS = "nodeops: ", "bad DIMM"
WITHHELD_FOR = OURS + "withheld: "

ON, POWERING_UP, POWERING_DOWN, POWERED_DOWN = "on", "POWERING_UP", "POWERING_DOWN", "POWERED_DOWN"
_POWER = {
    ON: Power.ON,
    POWERING_UP: Power.POWERING_UP,
    POWERING_DOWN: Power.POWERING_DOWN,
    POWERED_DOWN: Power.OFF,
}
_CLOUD = {ON: CloudState.ON, POWERING_DOWN: CloudState.POWERING_DOWN, POWERED_DOWN: CloudState.POWERED_DOWN}


@dataclass
class Node:
    name: str
    mode: str
    stage: str  # always ON, but for a CLOUD node
    stage_since: float = 0
    down: bool = False
    drain: bool = False
    power_down: bool = False  # it is to be powered down once it is empty
    reason: str = ""
    reserved: bool = False  # by an administrator
    reserved_from: float = math.inf  # the start of a reservation that is still to come
    registration: str = ""
    heard_at: float = 0
    responding: bool = False
    last_busy: float = 0
    weight: int = 1
    address: str = ""


class Slurm(Scheduler):
    def __init__(self, world):
        super().__init__(world)
        modes = {name: world.site.mode_of(name) for name in world.site.nodes}
        self.nodes = {
            name: Node(name, mode, ON if mode == "queue" else POWERED_DOWN) for name, mode in modes.items()
        }
        self.prolog_works = True
        self._reservations, self._lease_ends_at = (), 0
        # Nodes on which an administrator has replaced our reason for a failed boot since the last poll.
        self._unread_over_failed_boots = set()

    # What Slurm does by itself

    def advance(self):
        self.finish_jobs()
        for node in self.nodes.values():
            if self.world.now >= node.reserved_from:
                node.reserved, node.reserved_from = True, math.inf
            self._listen_to(node)
            self._save_power(node)

    def _listen_to(self, node):
        now, machine = self.world.now, self.world.machines.working(node.name)
        if machine and machine.id != node.registration and node.stage != POWERING_DOWN:
            self._register(node, machine)
        if node.stage != ON:
            return
        if machine:
            node.heard_at, node.responding = now, True
            self._return_to_service(node)
        elif node.heard_at and not node.down and now > node.heard_at + SILENCE:
            self._set_down(node, node.reason or "Not responding", by_nodeops=False)

    def _register(self, node, machine):
        node.registration = machine.id
        if node.stage == POWERING_UP and machine.born_at < node.stage_since:
            return  # it ignores a slurmd that booted before the request
        if any(job.started_at for job in self.jobs_on(node.name)):
            self.throw_off(node.name, by_nodeops=False)
        if node.stage == POWERED_DOWN:
            node.reason = ""  # even if the node stays drained
            if node.name in self._unread_over_failed_boots:
                self.world.promises.note_drain_erased_unread(node.name)
        node.stage, node.last_busy = ON, self.world.now

    def _return_to_service(self, node):
        node.down = False
        if not node.drain:
            node.reason = ""

    def _save_power(self, node):
        now, busy = self.world.now, self.jobs_on(node.name)
        has_idled = node.mode == "power saving with SuspendTime" and now > node.last_busy + SUSPEND_TIME
        if node.stage == POWERED_DOWN and busy:
            self._enter(node, POWERING_UP)
        elif not busy and (
            (node.power_down and node.stage != POWERING_UP) or (has_idled and node.stage == ON)
        ):
            self._begin_power_down(node)
        elif node.stage == POWERING_DOWN and now > node.stage_since + SUSPEND_TIMEOUT:
            self._enter(node, POWERED_DOWN)
        elif node.stage == POWERING_UP and now > node.stage_since + RESUME_TIMEOUT:
            self._begin_power_down(node)
            self._enter(node, POWERED_DOWN)
            self._set_down(node, "ResumeTimeout reached", by_nodeops=False)

    def _begin_power_down(self, node):
        """It clears any drain, an administrator's too."""
        self._enter(node, POWERING_DOWN)
        node.power_down = node.drain = node.down = False
        node.reason = node.address = ""
        self.world.promises.note_power_down(node.name)

    def _enter(self, node, stage):
        node.stage, node.stage_since = stage, self.world.now

    def schedule(self):
        self.world.promises.check_readiness()
        # By node: the longest time limit of a job that may start there.
        longest = self.reserved_by_nodeops()
        held = set()
        for job in self.pending():
            free = [
                node
                for node in self.nodes.values()
                if self._takes(node, job) and job.limit <= longest.get(node.name, math.inf)
            ]
            free.sort(key=lambda node: (node.stage != ON, node.weight, -self._used_cpus(node)))
            if len(free) >= job.nodes:
                self._allocate(job, free[: job.nodes])
            elif job.nodes > 1:
                for name, seconds in self._hold_for(job, held).items():
                    held.add(name)
                    longest[name] = min(seconds, longest.get(name, math.inf))
        for job in self.jobs:
            stages = {self.nodes[name].stage for name in job.placed_on}
            if stages == {ON} and not job.started_at:
                self.start(job)

    def _hold_for(self, job, held):
        """Backfill: the nodes that will be empty first, each with the seconds until the last of them is.

        It counts only on nodes that could take a job, so it holds none for a job that needs one that is DOWN.
        """
        empty_in = {
            name: max([each.ends_at - self.world.now for each in self.jobs_on(name)], default=0)
            for name, node in self.nodes.items()
            if name not in held and self._could_take(node, job)
        }
        first = sorted(empty_in, key=empty_in.get)[: job.nodes]
        return dict.fromkeys(first, empty_in[first[-1]]) if len(first) == job.nodes else {}

    def _allocate(self, job, nodes):
        job.placed_on, job.placed_at = [node.name for node in nodes], self.world.read_clock()
        for node in nodes:
            if node.mode == "exclusive" and self.prolog_works and node.name in self.world.site.managed_nodes:
                self._power_down_asap(node, "exclusive")
                self.world.promises.note_exclusive_job(job, node.name)

    def _takes(self, node, job):
        has_room = self._used_cpus(node) + job.cpus <= self.world.site.pool_of(node.name).cpus
        return has_room and self._could_take(node, job)

    def _could_take(self, node, job):
        """If it were empty."""
        if node.down or node.drain or node.reserved or node.power_down or node.stage == POWERING_DOWN:
            return False
        return (
            not self._would_overlap(job, node)
            and self.world.site.fits(node.name, job.pool, job.cpus)
            and (node.responding or node.stage != ON)
        )

    def _would_overlap(self, job, node):
        return max(self.world.now, job.arrives_at) + job.limit > node.reserved_from

    def _reserved_later(self):
        return [node for node in self.nodes.values() if node.reserved_from < math.inf]

    def has_something_coming(self):
        return super().has_something_coming() or bool(self._reserved_later())

    def reserved_by_nodeops(self):
        if self.world.now >= self._lease_ends_at:
            return {}
        strictest_last = sorted(self._reservations, key=lambda each: -each.longest_job)
        return {name: each.longest_job for each in strictest_last for name in each.nodes}

    def _used_cpus(self, node):
        jobs = self.jobs_on(node.name)
        if jobs and node.mode == "exclusive":
            return self.world.site.pool_of(node.name).cpus
        return sum(job.cpus for job in jobs)

    # What scontrol does

    def _drain(self, node, reason, by_nodeops=True):
        node.drain, node.reason = True, reason
        if node.stage in (POWERING_UP, POWERED_DOWN):
            self.throw_off(node.name, by_nodeops)

    def _set_down(self, node, reason, by_nodeops=True):
        node.down, node.reason = True, reason
        self.throw_off(node.name, by_nodeops)

    def _resume(self, node):
        node.down = node.drain = False
        node.reason, node.last_busy = "", self.world.now
        # It gets no job until it has answered a ping.
        node.responding = bool(self.world.machines.working(node.name))
        node.heard_at = node.heard_at and self.world.now
        if node.stage == POWERING_DOWN:
            self._enter(node, POWERED_DOWN)

    def _power_down_asap(self, node, reason):
        node.power_down, node.drain, node.reason = True, True, OURS + reason

    def _force_power_down(self, node):
        self.throw_off(node.name, by_nodeops=True)
        self._begin_power_down(node)

    # What an administrator does

    def drain_by_hand(self, name):
        if self.nodes[name].reason.startswith(OURS + "shutdown (failed boot)"):
            self._unread_over_failed_boots.add(name)
        self._drain(self.nodes[name], ADMINS, by_nodeops=False)

    def resume_by_hand(self, name):
        self._resume(self.nodes[name])

    def is_in_service(self, name):
        node = self.nodes[name]
        return node.stage == ON and not (node.down or node.drain)

    def is_drained(self, name):
        return self.nodes[name].drain

    def has_admins_drain(self, name):
        node = self.nodes[name]
        return node.drain and node.reason in (ADMINS, "")

    def has_powered_down(self, name):
        node = self.nodes[name]
        return node.mode in POWER_SAVING_MODES and node.stage in (POWERING_DOWN, POWERED_DOWN)

    def is_parked(self, name):
        node = self.nodes[name]
        if node.mode in POWER_SAVING_MODES:
            is_withheld = node.drain and node.reason.startswith(OURS + "withheld")
            return node.stage == POWERED_DOWN and (is_withheld or not (node.down or node.drain))
        stage = ON if node.mode == "queue" else POWERED_DOWN
        return node.down and node.reason == OURS + "off" and node.stage == stage

    # What nodeops reads

    def view(self):
        self._unread_over_failed_boots.clear()
        return SchedulerView(
            {name: self.show(name) for name in self.nodes},
            self._queue(),
            late_message_delay=20,
            coming_reservations=tuple(
                ComingReservation(_reservation_name(node), node.reserved_from, (node.name,))
                for node in self._reserved_later()
            ),
            has_reserved_nodes=bool(self.reserved_by_nodeops()),
            recent_jobs=tuple(map(self._as_recent, self.recent())),
        )

    def _queue(self):
        groups = {}
        for rank, job in enumerate(self.pending()):
            groups.setdefault(self._shape_of(job), []).append(
                Job(job.id, rank, lacks_resources=self._lacks_resources(job, rank), time_limit=job.limit)
            )
        later = sorted(self.before_their_begin_time(), key=lambda job: job.arrives_at)
        return Queue(
            tuple(JobGroup((shape,), tuple(jobs)) for shape, jobs in groups.items()),
            blocked=tuple(Wait((job.id,), "its begin time has not come") for job in later),
            later=tuple(
                LaterJobs(job.arrives_at, JobGroup((self._shape_of(job),), (Job(job.id, rank),)))
                for rank, job in enumerate(later)
            ),
        )

    def _shape_of(self, job):
        overlapped = [node for node in self._reserved_later() if self._would_overlap(job, node)]
        return Shape(
            nodes=job.nodes,
            max_nodes=job.nodes,
            tasks=job.nodes,
            cpus_per_task=job.cpus,
            features=((job.pool,),) if job.pool else (),
            overlaps=tuple(map(_reservation_name, overlapped)),
        )

    def _as_recent(self, job):
        recent = RecentJob(job.id, job.arrives_at, job.started_at, job.ended_at, tuple(job.placed_on))
        return RecentJobs((recent,), self._shape_of(job))

    def _lacks_resources(self, job, rank):
        """Otherwise its reason is Priority, or that no node would ever fit it."""
        fitting = [name for name in self.nodes if self.world.site.fits(name, job.pool, job.cpus)]
        return len(fitting) >= job.nodes and (rank == 0 or not any(map(self.is_in_service, fitting)))

    def show(self, name):
        node, jobs = self.nodes[name], self.jobs_on(name)
        return SchedulerNode(
            name,
            Hardware(cpus=self.world.site.pool_of(name).cpus, features=(pool_name(name),)),
            up=node.stage == ON and not node.down and bool(node.heard_at),
            down=node.down,
            drained=node.drain,
            registration=node.registration,
            reservations=("repairs",) if node.reserved else (),
            coming_reservations=(_reservation_name(node),) if node.reserved_from < math.inf else (),
            allocated=bool(jobs),
            jobs=tuple(job.as_placed() for job in jobs),
            used_cpus=self._used_cpus(node),
            last_busy=node.last_busy,
            weight=node.weight,
            address=node.address,
            **_reason_as_read(node),
            **self._power_as_read(node),
        )

    def _power_as_read(self, node):
        if node.mode == "queue":
            return {}
        has_idle_timer = node.mode == "power saving with SuspendTime"
        if node.mode in POWER_SAVING_MODES and node.name in self.world.site.managed_nodes:
            return {
                "power": _POWER[node.stage],
                "power_down_asap": node.power_down,
                "has_idle_timer": has_idle_timer,
            }
        if node.stage == POWERING_UP or (node.stage == POWERED_DOWN and self.jobs_on(node.name)):
            return {"power": _POWER[node.stage]}
        return {"cloud": CloudState.POWER_DOWN_PENDING if node.power_down else _CLOUD[node.stage]}

    def answering(self, nodes):
        return {node.name for node in nodes if self.world.machines.working(node.name)}

    # What nodeops changes. `seen` is a node as nodeops has just read it.

    @a_change
    def drain(self, nodes, reason):
        left_alone = set()
        for seen in nodes:
            could_get_a_job = seen.power in (Power.OFF, Power.POWERING_UP) and not (seen.busy or seen.drained)
            if could_get_a_job and self.jobs_on(seen.name):
                left_alone.add(seen.name)  # the adapter reserves such a node and reads it again
            elif not (seen.drained and (seen.admin_action or seen.our_reason == reason)):
                self._drain(self.nodes[seen.name], self._reason_for(seen, reason))
        return left_alone

    @a_change
    def evict(self, nodes, reason):
        for seen in nodes:
            self.nodes[seen.name].drain = True
            self._set_down(self.nodes[seen.name], self._reason_for(seen, reason))

    def prepare_power_off(self, nodes):
        return {node.name for node in nodes}

    @a_change
    def admit(self, nodes):
        for seen in nodes:
            node = self.nodes[seen.name]
            if (node.down or node.drain) and not (
                seen.admin_action or seen.power_down_asap or node.reason == ADMINS
            ):
                self._resume(node)

    @a_change
    def park(self, nodes, reason):
        for seen in nodes:
            node = self.nodes[seen.name]
            if seen.power:
                self._step_toward_off(node, seen)
            elif self._step_toward_powered_down(node, seen, reason):
                self._set_down(node, self._reason_for(seen, reason))
                node.drain = node.drain and bool(seen.admin_action)
                self._hear_late_reply(node)

    @a_change
    def withhold(self, nodes, reason):
        for seen in nodes:
            node = self.nodes[seen.name]
            if seen.power:
                # The adapter reserves the node and reads it again.
                if seen.power in (Power.OFF, Power.POWERING_DOWN) and not self.jobs_on(node.name):
                    self._drain(node, self._reason_for(seen, reason))
            elif self._step_toward_powered_down(node, seen, reason):
                node.drain = True
                self._set_down(node, self._reason_for(seen, reason))

    @a_change
    def wake(self, nodes):
        for seen in nodes:
            if seen.power is Power.OFF and not seen.busy:
                self._enter(self.nodes[seen.name], POWERING_UP)

    @a_change
    def wake_again(self, nodes):
        for seen in nodes:
            if self.nodes[seen.name].stage == POWERING_UP:
                self._enter(self.nodes[seen.name], POWERING_UP)

    @a_change
    def power_down_asap(self, nodes, reason):
        for seen in nodes:
            if not seen.power_down_asap:
                self._power_down_asap(self.nodes[seen.name], reason)

    @a_change
    def requeue(self, nodes, reason):
        left_alone = set()
        for seen in nodes:
            if not (seen.drained or all(job.requeueable for job in self.jobs_on(seen.name))):
                left_alone.add(seen.name)  # the adapter reserves the node and reads it again
            else:
                self._force_power_down(self.nodes[seen.name])
        return left_alone

    def update_reasons(self, reasons):
        """The adapter reads the nodes itself. It changes no state, so this is not counted as a change."""
        for name, reason in reasons.items():
            if self.show(name).our_reason == reason.old:
                self.nodes[name].reason = OURS + reason.new
                self.world.reached[f"slurm: a reason in place of {reason.old}"] += 1

    @a_change
    def set_addresses(self, addresses):
        for name, address in addresses.items():
            self.nodes[name].address = address

    @a_change
    def set_weight(self, names, weight):
        for name in names:
            self.nodes[name].weight = weight

    def reserve(self, wanted, cluster, lease):
        """To renew a lease is no change, or time could never go faster while a wide job waits."""
        if wanted == self._reservations and self.reserved_by_nodeops():
            self.fail_if_down()
            self._lease_ends_at = self.world.now + lease
        else:
            self.change_reservations([wanted], lease)

    @a_change
    def change_reservations(self, wanted, lease):
        """`wanted` is in a list, since a change with no subjects is not made."""
        (self._reservations,) = wanted
        self._lease_ends_at = self.world.now + lease
        for each in self._reservations:
            self.world.reached[
                f"nodes were reserved for a {'budget' if each.for_budget else 'wide job'}"
            ] += 1
            self.world.reached["a reserved node was open to short jobs"] += bool(each.longest_job)

    @a_change
    def cancel_job(self, id, reason):
        for job in self.pending():
            if job.id == id:
                self.world.promises.check_cancel(job, reason)
                self.end(job)

    def _reason_for(self, seen, reason):
        kept = seen.admin_action and self.nodes[seen.name].reason == ADMINS
        return ADMINS if kept else OURS + reason

    def _step_toward_off(self, node, seen):
        if seen.admin_action:
            return
        is_abandoned = seen.power is Power.POWERING_UP and seen.drained and not seen.busy
        if is_abandoned or (seen.power is Power.ON and seen.busy):
            self._force_power_down(node)
        elif seen.power is Power.ON:
            node.power_down = True
        elif seen.power is Power.POWERING_DOWN or (seen.power is Power.OFF and not seen.busy):
            self._resume(node)

    def _step_toward_powered_down(self, node, seen, reason):
        """True if the node may now be set DOWN for good."""
        if not seen.cloud:
            return True
        if seen.admin_action or seen.cloud is CloudState.POWER_DOWN_PENDING:
            return False
        if seen.cloud is CloudState.ON:
            self._set_down(node, OURS + reason)
            node.power_down = True
            return False
        if seen.cloud is CloudState.POWERING_DOWN:
            self._resume(node)
        return not self.jobs_on(node.name)

    def _hear_late_reply(self, node):
        machine = self.world.machines.latest(node.name)
        if node.stage == ON and machine and self.world.now < machine.stopped_at + LATE_REPLY:
            self._return_to_service(node)


def _reservation_name(node):
    return f"course-{node.name}"


def _reason_as_read(node):
    if not (node.down or node.drain):
        return {}
    if not node.reason:
        return {"reason_overwritten": True, "admin_action": NO_REASON if node.drain else ""}
    if node.reason == ADMINS:
        return {"admin_action": ADMINS, "admin_reason": ADMINS}
    if node.reason.startswith(WITHHELD_FOR):
        return {"our_reason": "withheld", "withheld_for": node.reason.removeprefix(WITHHELD_FOR)}
    if node.reason.startswith(OURS):
        return {"our_reason": node.reason.removeprefix(OURS)}
    return {"fault": node.reason}
