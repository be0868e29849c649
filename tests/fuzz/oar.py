"""OAR behind its adapter. It plans jobs onto nodes that are off, and hears nothing from their machines."""

from dataclasses import dataclass

from nodeops.model import (
    BLACKLISTED_REASON,
    WAKING_REASON,
    Hardware,
    KeepAlive,
    Queue,
    RecentJob,
    RecentJobs,
    SchedulerNode,
    SchedulerView,
    Wait,
)
from tests.fuzz.scheduler import SILENCE, Scheduler, a_change

ALIVE, ABSENT, SUSPECTED = "Alive", "Absent", "Suspected"
SCHEDULER_TIMEOUT = 30


@dataclass
class Node:
    name: str
    state: str = ABSENT
    drain: bool = False
    drained_at: float = 0
    mark: str = ""  # the reason in our property
    mark_drains: bool = False  # the property says that the drain is ours
    booted: str = ""  # the last machine that came up
    heard_at: float = 0
    last_busy: float = 0
    reserved: bool = False

    @property
    def has_admins_drain(self):
        return self.drain and not self.mark_drains


class Oar(Scheduler):
    def __init__(self, world):
        super().__init__(world)
        self.nodes = {name: Node(name) for name in world.site.nodes}
        self._planned = {}  # node -> the waiting job that is to have it

    # What OAR and the machines do by themselves

    def advance(self):
        self.finish_jobs()
        for node in self.nodes.values():
            if machine := self.world.machines.working(node.name):
                node.heard_at = self.world.now
                if machine.id != node.booted:
                    self._boot(node, machine)
            elif node.state == ALIVE and self.world.now > node.heard_at + SILENCE:
                self._suspect(node)
        self._plan()

    def _boot(self, node, machine):
        node.booted = machine.id
        self.throw_off(node.name, by_nodeops=False)
        # The manual has a site choose between a `ready` command and a boot script that does this.
        if not self.world.site.pool_of(node.name).ready:
            node.state = ALIVE

    def _suspect(self, node):
        node.state = SUSPECTED
        self.throw_off(node.name, by_nodeops=False)

    def _plan(self):
        self._planned = {}
        for job in self.pending():
            free = [node for node in self.nodes.values() if self._takes(node, job)]
            free.sort(key=lambda node: node.state != ALIVE)
            if len(free) >= job.nodes:
                self._planned |= {node.name: job for node in free[: job.nodes]}

    def _takes(self, node, job):
        if node.drain or node.state == SUSPECTED or node.name in self._planned or self.jobs_on(node.name):
            return False
        return self.world.site.fits(node.name, job.pool, job.cpus)

    def schedule(self):
        self.world.promises.check_readiness()
        self._plan()
        for job in self.pending():
            nodes = [self.nodes[name] for name, planned in self._planned.items() if planned is job]
            if nodes and all(node.state == ALIVE for node in nodes):
                self._launch(job, nodes)
        self._plan()

    def _launch(self, job, nodes):
        job.placed_on, job.placed_at = [node.name for node in nodes], self.world.read_clock()
        self.start(job)
        if not self.is_working(job):
            # OAR suspects the nodes that it cannot reach, and submits the job again.
            job.placed_on, job.machines, job.started_at = [], [], 0
            for node in nodes:
                if not self.world.machines.working(node.name):
                    self._suspect(node)

    # What an administrator does

    def drain_by_hand(self, name):
        self.nodes[name].drain = True

    def resume_by_hand(self, name):
        self.nodes[name].drain = False

    def is_in_service(self, name):
        return self.nodes[name].state == ALIVE and not self.nodes[name].drain

    def is_drained(self, name):
        return self.nodes[name].drain

    def has_admins_drain(self, name):
        return self.nodes[name].has_admins_drain

    def has_powered_down(self, name):
        return False

    def is_parked(self, name):
        return self.nodes[name].state == ABSENT and self.nodes[name].mark == "off"

    # What nodeops reads

    def view(self):
        waiting = tuple(job.id for job in self.pending())
        queue = Queue(blocked=(Wait(waiting, "OAR has not started it"),) if waiting else ())
        count = self.world.site.keep_alive
        rules = (KeepAlive("type='default'", count, tuple(self.nodes)),) if count else ()
        nodes = {name: self.show(name) for name in self.nodes}
        return SchedulerView(nodes, queue, rules, recent_jobs=self._recent_jobs())

    def _recent_jobs(self):
        jobs = tuple(
            RecentJob(
                job.id,
                job.started_at,
                job.started_at,
                job.ended_at,
                tuple(job.placed_on),
                waiting_since=job.arrives_at,
            )
            for job in self.recent()
            if job.started_at
        )
        return (RecentJobs(jobs, out_of_order_seconds=60),) if jobs else ()

    def show(self, name):
        node, jobs, planned = self.nodes[name], self.jobs_on(name), self._planned.get(name)
        cpus, up = self.world.site.pool_of(name).cpus, node.state == ALIVE
        return SchedulerNode(
            name,
            Hardware(cpus=cpus),
            up=up,
            down=not up,
            drained=node.drain,
            registration="alive" if up else "",
            jobs=tuple(job.as_placed() for job in jobs),
            used_cpus=cpus if jobs else 0,
            last_busy=node.last_busy,
            is_oar=True,
            planned_for=planned.id if planned and node.state == ABSENT and not node.has_admins_drain else "",
            protected_by=f"planned for job {planned.id}" if planned and up else "",
            kept_for=planned.id if up and planned else "",
            weight=0,
            **_reason_as_read(node),
        )

    def answering(self, nodes):
        return {node.name for node in nodes if self.nodes[node.name].state == ALIVE}

    # What nodeops changes

    @a_change
    def drain(self, nodes, reason):
        for node in self._without_admins_drain(nodes):
            self._mark(node, reason, drains=True)
        return set()

    @a_change
    def evict(self, nodes, reason):
        for node in self._without_admins_drain(nodes):
            self._mark(node, reason, drains=True)
        for seen in nodes:
            self.nodes[seen.name].state = ABSENT
            self.throw_off(seen.name, by_nodeops=True)

    @a_change
    def prepare_power_off(self, nodes):
        return {seen.name for seen in nodes if self._set_absent(self.nodes[seen.name])}

    @a_change
    def admit(self, nodes):
        were_down = {seen.name for seen in nodes if not seen.up}
        for node in self._without_admins_drain(nodes):
            if node.mark and node.state == ABSENT and node.name in were_down:
                node.state = ALIVE
            self._mark(node, "", drains=False)

    @a_change
    def park(self, nodes, reason):
        for node in self._without_admins_drain(nodes):
            if self._set_absent(node):
                self._mark(node, reason, drains=False)

    @a_change
    def withhold(self, nodes, reason):
        for node in self._without_admins_drain(nodes):
            is_blacklisted = reason == BLACKLISTED_REASON
            self._mark(node, "being blacklisted" if is_blacklisted else reason, drains=True)
            if self._set_absent(node) and is_blacklisted:
                node.state, node.mark = SUSPECTED, reason

    def wake_again(self, nodes):
        assert not nodes

    @a_change
    def wake(self, nodes):
        for node in self._without_admins_drain(nodes):
            if node.state != ALIVE:
                self._set_absent(node)
            self._mark(node, WAKING_REASON, drains=False)

    def _without_admins_drain(self, nodes):
        return [self.nodes[seen.name] for seen in nodes if not self.nodes[seen.name].has_admins_drain]

    def _mark(self, node, reason, drains):
        if drains and not node.drain:
            node.drained_at = self.world.now
        node.mark, node.mark_drains, node.drain = reason, drains, drains

    def _set_absent(self, node):
        """Only where that can kill no job, as the adapter's SQL has it. True if the node is now Absent."""
        is_just_drained = self.pending() and self.world.now < node.drained_at + SCHEDULER_TIMEOUT
        is_out_of_reach = node.drain and node.name not in self._planned and not is_just_drained
        if not self.jobs_on(node.name) and (node.state != ALIVE or is_out_of_reach):
            node.state = ABSENT
        return node.state == ABSENT


def _reason_as_read(node):
    if node.has_admins_drain:
        return {"admin_action": "drained"}
    if node.state == SUSPECTED and not node.mark_drains:
        return {"fault": "Suspected"}
    return {"our_reason": node.mark}
