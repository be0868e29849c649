"""As much of the store as the steps use, with a clock that the test sets."""

from contextlib import nullcontext
from types import SimpleNamespace

from nodeops.model import PlannerState, SchedulerView


class Records(dict):
    def get(self, names):
        return {name: self[name] for name in names if name in self}

    def update(self, names, change, missing=None, fence=""):
        olds = [self[name] if name in self else missing(name) for name in names if missing or name in self]
        moves = [move for old in olds if (move := change(old))]
        self |= {move.new.name: move.new for move in moves}
        return {move.new.name: move.new for move in moves}


class MemoryStore:
    def __init__(self):
        self.time = 1e6
        self.records, self.view, self.planner_state = Records(), SchedulerView(), PlannerState()
        self.polls, self.machines, self.pauses, self.resets, launches = {}, {}, {}, {}, {}
        self.lost_at, self._mirrored, self._mirror_history = 0, None, None
        self.mirror = SimpleNamespace(
            read=lambda: self._mirrored, write=lambda new: setattr(self, "_mirrored", new)
        )
        self.mirror_history = SimpleNamespace(get=lambda: self._mirror_history, put=self._put_mirror_history)
        self.last_write = SimpleNamespace(
            flag_if_out_of_date=lambda: False,
            require_up_to_date=lambda: None,
            note=lambda: None,
            end_recovery=lambda fence: None,
        )
        self.handback = SimpleNamespace(is_in_force=lambda: False)
        self.refused_passwords = SimpleNamespace(forget=lambda providers: None)
        self.events = SimpleNamespace(add=lambda events: None)
        self.failed_machines = SimpleNamespace(
            get=lambda nodes: {}, put=lambda machines: None, forget_consoles=lambda nodes: None
        )
        self.errors = SimpleNamespace(add=lambda kind, where="", count=1: None)
        self.triggers = SimpleNamespace(request=lambda name, at=0: None)
        self.launches = SimpleNamespace(
            put_once=lambda launch: launches.setdefault(launch.key, launch), end=lambda launch: None
        )
        self.views = SimpleNamespace(
            polls=lambda: self.polls, scheduler=lambda: self.view, machines=lambda names: self.machines
        )
        self.passes = SimpleNamespace(
            lost_at=lambda: self.lost_at,
            begin=lambda lost_at: setattr(self, "lost_at", lost_at),
            planner_state=lambda: self.planner_state,
            put_planner_state=lambda state, fence: setattr(self, "planner_state", state),
            summary=lambda: None,
            pauses=lambda: self.pauses,
            pause=self.pauses.__setitem__,
            resume=self._resume,
        )
        self.throttles = SimpleNamespace(
            until=lambda name: 0, back_off=lambda name, now, wait: now + 20, relax=lambda name: None
        )

    def lose_data(self):
        self.lost_at = self._mirror_history = None
        self.planner_state = PlannerState()
        for table in (self.records, self.polls, self.pauses, self.resets):
            table.clear()

    def now(self):
        self.time += 0.001
        return self.time

    def semaphore(self, name, size):
        return SimpleNamespace(slot=lambda: nullcontext(True))

    def _put_mirror_history(self, mirror_history, fence):
        self._mirror_history = mirror_history
        return True

    def _resume(self, pools, now):
        for pool in pools:
            self.pauses.pop(pool, None)
            self.resets[pool] = now
