"""What Slurm does with its nodes under each kind of demand, and what a read of them shows.

In a queue pool, a node is DOWN until its machine registers. With power saving, it is in service all the time unless
it is drained, and goes from OFF to POWERING_UP when it gets a job. Slurm's `SuspendTime` is taken to be infinite.
"""

from dataclasses import dataclass, field

from nodeops.model import OFF_REASON, Hardware, Power, RunningJob, SchedulerNode
from nodeops.settings import Settings
from nodeops.simulate.nodes import Node, Nodes, Readiness
from nodeops.simulate.pools import gpus_of, hardware_of
from nodeops.simulate.site import Request
from nodeops.simulate.trace import gpus_as_gres

_READINESS = {
    Power.OFF: Readiness.OFF,
    Power.POWERING_UP: Readiness.BOOTING,
    Power.ON: Readiness.UP,
    Power.POWERING_DOWN: Readiness.OFF,
}


@dataclass(slots=True)
class _State:
    hardware: Hardware
    saves_power: bool
    is_exclusive: bool
    power: Power = Power.OFF
    drain_reason: str = ""
    power_down_asap: bool = False
    registration: str = ""
    last_busy: float = 0
    jobs: dict[Request, RunningJob] = field(default_factory=dict)


class SlurmNodes:
    def __init__(self, settings: Settings, nodes: Nodes) -> None:
        self._nodes = nodes
        self._states: dict[Node, _State] = {}
        self._changed: list[Node] = []  # since the last read
        self._shown: dict[str, SchedulerNode] = {}
        self._shown_anew: list[str] = []
        for pool in settings.pools.values():
            hardware = hardware_of(pool)
            for name in pool.nodes:
                node = nodes.by_name[name]
                self._states[node] = _State(hardware, pool.scheduler_chooses, pool.exclusive)
                self._update(node)

    def saves_power(self, node: Node) -> bool:
        return self._states[node].saves_power

    def jobs_on(self, node: Node) -> list[Request]:
        return list(self._states[node].jobs)

    # What Slurm does by itself

    def add_job(self, job: Request, shown: RunningJob, nodes: list[Node], now: float) -> bool:
        """Or show it anew. Returns whether Slurm has begun to power a node up for it."""
        powers_up = False
        for node in nodes:
            state = self._states[node]
            state.jobs[job], state.last_busy = shown, now
            self._changed.append(node)
            if state.is_exclusive:
                self.power_down_asap(node, "exclusive")  # as our prolog does
            if state.power is Power.OFF:
                self.power_up(node)
                powers_up = True
        return powers_up

    def remove_job(self, job: Request, nodes: list[Node], now: float) -> bool:
        """Returns whether Slurm has begun to power a node down."""
        powers_down = False
        for node in nodes:
            state = self._states[node]
            del state.jobs[job]
            state.last_busy = now
            self._changed.append(node)
            powers_down |= self._power_down_if_asked(node)
        return powers_down

    def register(self, node: Node, registration: str, now: float) -> None:
        """Its machine has booted."""
        state = self._states[node]
        state.power, state.registration, state.last_busy = Power.ON, registration, now
        self._update(node)
        self._power_down_if_asked(node)

    def _power_down_if_asked(self, node: Node) -> bool:
        state = self._states[node]
        if not state.power_down_asap or state.jobs or state.power is not Power.ON:
            return False
        self.power_down(node)
        return True

    # What nodeops asks of it

    def power_up(self, node: Node) -> None:
        self._states[node].power = Power.POWERING_UP
        self._update(node)

    def power_down(self, node: Node) -> None:
        """It gets no job until it is parked or withheld. nodeops does that before `SuspendTimeout` ends."""
        state = self._states[node]
        state.power, state.power_down_asap, state.drain_reason = Power.POWERING_DOWN, False, ""
        self._update(node)

    def power_down_asap(self, node: Node, reason: str) -> None:
        state = self._states[node]
        state.power_down_asap, state.drain_reason = True, reason
        self._update(node)

    def set_drain(self, node: Node, reason: str) -> None:
        """For a node that is on. An empty reason lifts the drain."""
        self._states[node].drain_reason = reason
        self._update(node)

    def withhold(self, node: Node, reason: str) -> None:
        """A drain would end the job of a node that is powering up, so such a node is left alone."""
        state = self._states[node]
        if state.power in (Power.OFF, Power.POWERING_DOWN):
            state.power, state.drain_reason = Power.OFF, reason
            self._update(node)

    def park(self, node: Node) -> None:
        """It has no machine and no job, and is ready for its next boot."""
        state = self._states[node]
        assert not state.jobs, "the planner stopped a node that has a job"
        state.power, state.power_down_asap = Power.OFF, False
        state.drain_reason = state.registration = ""
        state.last_busy = 0
        self._update(node)

    def _update(self, node: Node) -> None:
        state = self._states[node]
        if state.saves_power:
            in_service = not state.drain_reason and state.power is not Power.POWERING_DOWN
        else:
            in_service = state.power is Power.ON and not state.drain_reason
        self._nodes.set_readiness(node, _READINESS[state.power])
        self._nodes.set_in_service(node, in_service)
        self._changed.append(node)

    # What nodeops reads

    def read(self) -> dict[str, SchedulerNode]:
        for node in dict.fromkeys(self._changed):
            self._shown[node.name] = self._show(node)
            self._shown_anew.append(node.name)
        self._changed.clear()
        return self._shown

    def take_changed(self) -> list[str]:
        """The nodes that a read has shown anew since the last call."""
        changed, self._shown_anew = self._shown_anew, []
        return changed

    def _show(self, node: Node) -> SchedulerNode:
        state = self._states[node]
        hardware, is_on = state.hardware, state.power is Power.ON
        if not state.saves_power and not is_on:
            return SchedulerNode(node.name, hardware, down=True, our_reason=OFF_REASON, weight=node.weight)
        used_cpus = hardware.cpus if state.is_exclusive and state.jobs else hardware.cpus - node.free_cpus
        used_gpus = gpus_of(hardware) - node.free_gpus if hardware.gres else 0
        return SchedulerNode(
            node.name,
            hardware,
            up=is_on,
            drained=bool(state.drain_reason),
            registration=state.registration,
            our_reason=state.drain_reason,
            allocated=bool(state.jobs),
            jobs=tuple(state.jobs.values()),
            used_cpus=used_cpus,
            used_memory_mb=int(hardware.memory_mb - node.free_memory_mb) if hardware.memory_mb else 0,
            used_gres=gpus_as_gres(used_gpus, hardware.gres[0].type) if used_gpus else (),
            last_busy=state.last_busy,
            power=state.power if state.saves_power else None,
            power_down_asap=state.power_down_asap,
            weight=node.weight,
        )
