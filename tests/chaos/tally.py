"""Counts what happened in one run or in several, and says whether that was enough to prove anything."""

from collections import Counter
from dataclasses import dataclass, field, fields

from tests.chaos.faults import KIND_OF, KINDS
from tests.chaos.judge.records import Violation
from tests.chaos.judge.tracebacks import why_harmless

_MOST_OF_ONE_KIND = 1 / 5
_MOST_CHILD_KILLS = 1 / 20  # of an idle child, which is the cheapest fault
# A run needs one of these for so many faults.
_FAULTS_FOR_EACH = {
    "jobs": 8,
    "boots": 15,
    "stops": 15,
    "limits reached": 100,
    "cancels": 50,
    "drains": 100,
    "freezes until a node was reused": 300,
    "jobs preempted": 300,
    "times that the budget bound": 500,
    "boots for jobs that tempt a loop": 1000,
}


@dataclass
class Tally:
    faults: Counter = field(default_factory=Counter)  # those that hit something
    facts: Counter = field(default_factory=Counter)
    tracebacks: Counter = field(default_factory=Counter)
    exits: Counter = field(default_factory=Counter)  # of processes that nobody killed
    seconds: float = 0

    def __add__(self, other):
        return Tally(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))

    def of_kind(self, kind):
        return sum(self.faults[fault.__name__] for fault in KINDS[kind])

    def has_room_for(self, name):
        """Even if two other lanes strike with that kind at the same time."""
        total = self.faults.total()
        if name == "kill_child" and self.faults[name] + 1 > _MOST_CHILD_KILLS * total:
            return False
        return self.of_kind(KIND_OF[name]) + 3 <= _MOST_OF_ONE_KIND * total

    def check_shares(self):
        total = self.faults.total()
        for kind in KINDS:
            if self.of_kind(kind) > _MOST_OF_ONE_KIND * total:
                raise Violation("vacuous", f"{self.of_kind(kind)} of {total} faults were of the kind {kind}")

    def check_enough_happened(self):
        freezes = self.faults["freeze_in_mid_stop"] + self.faults["freeze_in_mid_park"]
        seen = self.facts + Counter({"freezes until a node was reused": freezes})
        for what, share in _FAULTS_FOR_EACH.items():
            if seen[what] < (least := self.faults.total() // share):
                raise Violation("vacuous", f"only {seen[what]} {what}, and {least} are needed")

    def summary(self):
        counts = {"faults": self.faults.total(), **self.facts}
        return f"{self.seconds:.0f} s: " + ", ".join(f"{count} {what}" for what, count in counts.items())

    def table(self):
        lines = [self.summary(), "", "| Kind | Count | Share | Of which |", "|---|---|---|---|"]
        for kind, faults in KINDS.items():
            parts = (f"{self.faults[each.__name__]} {each.__name__.replace('_', ' ')}" for each in faults)
            share = self.of_kind(kind) / max(self.faults.total(), 1)
            lines.append(f"| {kind} | {self.of_kind(kind)} | {share:.1%} | {', '.join(parts)} |")
        lines += ["", f"{self.tracebacks.total()} tracebacks"]
        for cause, count in self.tracebacks.most_common():
            lines.append(f"{count:6} {cause}: {why_harmless(cause) or 'NOT UNDERSTOOD'}")
        lines += [f"{count} times, {what}" for what, count in self.exits.items()]
        return "\n".join(lines)
