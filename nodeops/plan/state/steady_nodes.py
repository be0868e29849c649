"""The nodes in which a pass has nothing to observe or to order, as most are most of the time.

A steady node is off and parked, or idle or busy in service, and its record, the scheduler and the provider all agree.
Skipping such nodes makes a pass over a quiet cluster many times faster. `observe.steadiness` finds them.

A rule opts in to that with `Cluster.managed_nodes_except_steady`. It may do so only if it could never act on a steady
node. The planner's tests make every plan both with and without the shortcut, and fail if a rule gets that wrong.

Time alone makes no node unsteady. So the simulator hands one `SteadyNodes` to pass after pass, and between them only
removes the nodes that have changed.
"""

from collections.abc import Mapping, Sequence
from itertools import filterfalse

from msgspec import Struct

from nodeops.model import SchedulerNode
from nodeops.model.lifecycle import State
from nodeops.settings import Settings


class SteadyInPool(Struct):
    """The dictionaries of None are sets that keep their order."""

    off: dict[str, None] = {}  # in the order of the settings
    idle: dict[str, None] = {}  # likewise
    busy: dict[str, None] = {}
    busy_with_room: dict[str, None] = {}  # those of `busy` that have a free CPU
    kinds: set[object] = set()  # the `kind` of each node that is, or once was, in `off` or `busy`

    @property
    def on(self) -> int:
        return len(self.idle) + len(self.busy)


class SteadyNodes:
    """None is steady at first. Change it only through `add` and `remove`."""

    def __init__(self, settings: Settings) -> None:
        self.pools = {pool: SteadyInPool() for pool in settings.pools}
        self.busy: dict[str, SchedulerNode] = {}  # of all pools
        self.nodes_of_job: dict[str, dict[str, None]] = {}
        self._settings = settings
        self._group_of: dict[str, dict[str, None]] = {}  # by node: the `off`, `idle` or `busy` that has it
        self._others = list(settings.pool_of)
        self._removed: list[str] = []  # and not yet in `_others`

    def others(self) -> list[str]:
        """The nodes that are not steady, in the order of the settings. The list is never changed, only replaced."""
        if self._removed:
            self._others, self._removed = self._others + self._removed, []
            self._settings.sort_nodes(self._others)
        return self._others

    def add(self, by_pool: Mapping[str, Mapping[State, Sequence[SchedulerNode]]]) -> None:
        """The nodes of each state must be in the order of the settings."""
        others = self.others()
        for name, by_state in by_pool.items():
            pool = self.pools[name]
            off, idle, busy = by_state[State.OFF], by_state[State.IDLE], by_state[State.BUSY]
            if off:
                self._add_in_order(pool.off, off)
            if idle:
                self._add_in_order(pool.idle, idle)
            for node in busy:
                self._add_busy(pool, node)
            pool.kinds.update([node.kind for node in (*off, *busy)])
        self._others = list(filterfalse(self._group_of.__contains__, others))

    def remove(self, name: str) -> None:
        """Whether it is steady or not."""
        group = self._group_of.pop(name, None)
        if group is None:
            return
        del group[name]
        self._removed.append(name)
        if node := self.busy.pop(name, None):
            self.pools[self._settings.pool_of[name]].busy_with_room.pop(name, None)
            for job in {job.id for job in node.jobs}:
                del self.nodes_of_job[job][name]
                if not self.nodes_of_job[job]:
                    del self.nodes_of_job[job]

    def _add_in_order(self, group: dict[str, None], nodes: Sequence[SchedulerNode]) -> None:
        names = [node.name for node in nodes]
        self._group_of.update(dict.fromkeys(names, group))
        if group:
            names = [*group, *names]
            self._settings.sort_nodes(names)
            group.clear()
        group.update(dict.fromkeys(names))

    def _add_busy(self, pool: SteadyInPool, node: SchedulerNode) -> None:
        name = node.name
        self._group_of[name] = pool.busy
        self.busy[name] = node
        pool.busy[name] = None
        if node.used_cpus < node.hardware.cpus:
            pool.busy_with_room[name] = None
        for job in node.jobs:
            self.nodes_of_job.setdefault(job.id, {})[name] = None
