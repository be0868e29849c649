"""A scheduler and a provider that behave as Slurm and a cloud do. A test may give them rules of its own."""

from itertools import count

from msgspec.structs import replace

from nodeops.model import (
    Failure,
    FailureKind,
    Job,
    JobGroup,
    Machine,
    Queue,
    RunningJob,
    SchedulerView,
    Status,
    Wait,
)
from nodeops.providers import CallResult

SILENCE = 120  # until the scheduler finds a node dead


class Scheduler:
    def __init__(self, nodes, provider):
        self.nodes, self._provider = nodes, provider
        self.pending = {}  # id -> shape, seconds
        self.running = {}  # id -> shape, seconds, nodes, end
        self.owners = {}  # id -> owner
        self.tasks = {}  # id of an array -> how many of its tasks are pending
        self.started = []  # ids, in order
        # Rules that nodeops knows nothing of:
        self.choose = lambda id, shape, nodes: nodes[: shape.nodes] if len(nodes) >= shape.nodes else None
        self.forbids = lambda id: ""  # the reason, which shows only while a node that fits the job is up
        self.lacks_resources = lambda id: True  # or else its reason is Priority
        self._heard, self._now = {}, 0

    def set(self, name, **changes):
        self.nodes[name] = replace(self.nodes[name], **changes)

    def advance(self, now):
        self._now = now
        self._hear_from_daemons(now)
        self._end_jobs(now)
        for id in list(self.pending):
            while id in self.pending and not self.forbids(id) and self._start(id, now):
                pass

    def _hear_from_daemons(self, now):
        for name, node in self.nodes.items():
            if daemon := self._provider.daemon(name):
                self._heard[name] = now
                if daemon != node.registration:
                    self.requeue(name)
                    self.set(name, registration=daemon)
                    our_reason = node.our_reason if node.drained else ""
                    self.set(name, up=True, down=False, fault="", our_reason=our_reason)
            elif node.up and now > self._heard[name] + SILENCE:
                self.requeue(name)
                self.set(name, up=False, down=True, fault="" if node.our_reason else "Not responding")

    def _end_jobs(self, now):
        for id, (_, _, names, end) in list(self.running.items()):
            if now >= end and all(map(self._provider.daemon, names)):
                self._release(id)
                for name in names:
                    self.set(name, last_busy=now)

    def _start(self, id, now):
        shape, seconds = self.pending[id]
        fitting = [node for node in self.nodes.values() if _takes(node, shape)]
        fitting.sort(key=lambda node: (node.weight, -node.used_cpus))
        if not (chosen := self.choose(id, shape, fitting)):
            return False
        left = self.tasks.pop(id, 0)
        if left > 1:
            self.tasks[id] = left - 1
        else:
            del self.pending[id]
        task = f"{id}_{left}" if left else id
        self.started.append(task)
        self.running[task] = (shape, seconds, [node.name for node in chosen], now + seconds)
        for node in chosen:
            used = node.used_cpus + shape.cpus_per_task
            self.set(node.name, jobs=(*node.jobs, RunningJob(task)), used_cpus=used)
        return True

    def requeue(self, name):
        for job in self.nodes[name].jobs:
            self.pending[job.id] = self._release(job.id)

    def _release(self, id):
        shape, seconds, names, _ = self.running.pop(id)
        for node in [self.nodes[name] for name in names]:
            others = tuple(job for job in node.jobs if job.id != id)
            self.set(node.name, jobs=others, used_cpus=node.used_cpus - shape.cpus_per_task)
        return shape, seconds

    def read(self):
        groups, blocked = {}, []
        for rank, (id, (shape, _)) in enumerate(self.pending.items()):
            if self.forbids(id) and any(_takes(node, shape) for node in self.nodes.values()):
                blocked.append(Wait((id,), self.forbids(id)))
                continue
            count = self.tasks.get(id, 1)
            # Slurm says that a job lacks resources only if some node would fit it.
            lacks = self.lacks_resources(id) and any(_fits(node, shape) for node in self.nodes.values())
            groups.setdefault(shape, []).append(Job(id, rank, count, count, self.owners.get(id, ""), lacks))
        queue = Queue(
            tuple(JobGroup((shape,), tuple(jobs)) for shape, jobs in groups.items()), tuple(blocked)
        )
        return SchedulerView(dict(self.nodes), queue, late_message_delay=20)

    def prepare_power_off(self, nodes):
        return {node.name for node in nodes}

    def inspect(self, names):
        return {name: self.nodes[name] for name in names}

    def answering(self, nodes):
        return {node.name for node in nodes if self._provider.daemon(node.name)}

    def drain(self, nodes, reason):
        for node in nodes:
            self.set(node.name, drained=True, fault="", our_reason=reason)
        return set()

    def evict(self, nodes, reason):
        self.drain(nodes, reason)
        self._mark_down(nodes)

    def admit(self, nodes):
        for node in nodes:
            self._heard.setdefault(node.name, 0)
            self.set(node.name, up=True, down=False, drained=False, our_reason="", last_busy=self._now)

    def park(self, nodes, reason, drained=False):
        for node in nodes:
            self.set(node.name, drained=drained, our_reason=reason, fault="")
        self._mark_down(nodes)

    def withhold(self, nodes, reason):
        self.park(nodes, reason, drained=True)

    def _mark_down(self, nodes):
        for node in nodes:
            assert not (self.nodes[node.name].jobs and self._provider.daemon(node.name)), "a job was killed"
            self.requeue(node.name)
            self.set(node.name, up=False, down=True)


def _fits(node, shape):
    return _takes(replace(node, up=True, down=False, drained=False, used_cpus=0), shape)


def _takes(node, shape):
    wanted = shape.features[0][0] if shape.features else node.hardware.features[0]
    room = node.hardware.cpus - node.used_cpus
    return node.up and not node.drained and wanted in node.hardware.features and room >= shape.cpus_per_task


class Provider:
    def __init__(self, settings, now, before_stop):
        self._settings, self._now, self._before_stop = settings, now, before_stop
        self._is_cloud = settings.providers["p"].is_cloud
        self._serial = count()
        self._made = {}  # launch, node -> machine
        self.alive = {}  # node -> machine
        self.born = {}  # node -> when
        self.daemons = {}  # node -> its registration
        self.has_bad_image = False  # its machines never join
        self.loses_replies = False  # it makes a machine, and the caller does not learn of that
        self.starts = self.stops = 0

    def daemon(self, name):
        return self.daemons.get(name) if name in self.alive and self._now() > self.born[name] + 40 else None

    def listed(self):
        lag = 30 if self._is_cloud else 0
        return tuple(machine for name, machine in self.alive.items() if self._now() > self.born[name] + lag)

    def make(self, name, key=""):
        serial = str(next(self._serial))
        machine = Machine(f"i-{serial}", name, self._settings.pool_of[name], launch=key)
        self.alive[name], self.born[name] = machine if self._is_cloud else Machine(name, name), self._now()
        self.daemons[name] = None if self.has_bad_image else serial
        return self.alive[name]

    def preempt(self, name):
        self.daemons[name] = None
        if self._is_cloud:
            self.alive[name] = replace(self.alive[name], status=Status.STOPPED, detail="preempted")
        else:
            del self.alive[name]

    def start(self, launch, nodes, expiry):
        result = CallResult()
        for name in nodes:
            if (launch.key, name) not in self._made:
                assert name not in self.alive, f"{name} has two machines"
                self._made[launch.key, name] = self.make(name, launch.key)
                self.starts += 1
                if self.loses_replies:
                    result.failed[name] = Failure(FailureKind.OUTCOME_UNKNOWN, "says the provider")
                    continue
            result.done[name] = self._made[launch.key, name]
        return result

    def stop(self, machines, progress, expiry):
        for machine in machines:
            if machine.node in self.alive and self.alive[machine.node].id == machine.id:
                self._before_stop(machine.node)
                del self.alive[machine.node]
                self.stops += 1
        return CallResult(done=dict.fromkeys(machine.id for machine in machines))
