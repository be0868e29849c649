"""The nodes in which a pass has nothing to observe or to order, as most are most of the time.

A steady node is off and parked, or idle or busy in service, and its record, the scheduler and the provider all agree.
Skipping such nodes makes a pass over a quiet cluster many times faster. `observe.steadiness` finds them.

A rule opts in to that with `Cluster.managed_nodes_except_steady`. It may do so only if it could never act on a steady
node. The planner's tests make every plan both with and without the shortcut, and fail if a rule gets that wrong.

Time alone makes no node unsteady. So the simulator hands one `SteadyNodes` to pass after pass, and between them only
removes the nodes that have changed.
"""

from collections.abc import Iterator, Mapping
from itertools import chain, filterfalse

from nodeops.model import SchedulerNode
from nodeops.model.lifecycle import State
from nodeops.settings import Settings


class SteadyNodes:
    """None is steady at first. The dictionaries of None are sets that keep their order."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._state_of: dict[str, State] = {}
        self._by_pool: dict[str, dict[State, dict[str, None]]] = {
            pool: {State.OFF: {}, State.IDLE: {}, State.BUSY: {}} for pool in settings.pools
        }
        self._others = list(settings.pool_of)
        self._removed: list[str] = []  # and not yet in `_others`
        # By pool: the kinds of its off nodes, and the nodes that have become steady since those were looked at.
        self._kinds: dict[str, set[object]] = {}
        self._newly_off: dict[str, set[str]] = {}

    def in_pool(self, pool: str) -> dict[State, dict[str, None]]:
        """The off and the idle ones are in the order of the settings."""
        return self._by_pool[pool]

    def busy(self) -> Iterator[str]:
        return chain.from_iterable(nodes[State.BUSY] for nodes in self._by_pool.values())

    def kinds_of_off_nodes(self, pool: str, nodes: Mapping[str, SchedulerNode]) -> set[object]:
        """It may also have the kinds of those that were off in earlier passes."""
        off = self._by_pool[pool][State.OFF]
        kinds = self._kinds.setdefault(pool, set())
        kinds.update([nodes[name].kind for name in self._newly_off.get(pool, off) if name in off])
        self._newly_off[pool] = set()
        return kinds

    def others(self) -> list[str]:
        """The nodes of all pools that are not steady, in the order of the settings. A later change spares this list."""
        if self._removed:
            self._others, self._removed = self._others + self._removed, []
            self._settings.sort_nodes(self._others)
        return self._others

    def add(self, by_pool: dict[str, dict[State, list[str]]]) -> None:
        """Each list must be in the order of the settings."""
        others = self.others()
        for pool, by_state in by_pool.items():
            for state, names in by_state.items():
                if names:
                    self._add(pool, state, names)
        self._others = list(filterfalse(self._state_of.__contains__, others))

    def _add(self, pool: str, state: State, names: list[str]) -> None:
        self._state_of.update(dict.fromkeys(names, state))
        if pool in self._newly_off and state is State.OFF:
            self._newly_off[pool].update(names)
        nodes = self._by_pool[pool][state]
        if nodes and state is not State.BUSY:
            names = [*nodes, *names]
            self._settings.sort_nodes(names)
            nodes.clear()
        nodes.update(dict.fromkeys(names))

    def remove(self, name: str) -> None:
        """Whether it is steady or not."""
        if state := self._state_of.pop(name, None):
            del self._by_pool[self._settings.pool_of[name]][state][name]
            self._removed.append(name)
