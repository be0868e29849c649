"""Which kind of node to boot next, with an eye on the jobs still to come."""

from collections.abc import Sequence
from dataclasses import dataclass

from nodeops.plan.budget import Budget
from nodeops.plan.packing.fleet import Kind
from nodeops.plan.packing.lines import Line, Part

# A kind, how many of its nodes the jobs would need for each of them, and the fraction of a node left over.
Bid = tuple[Kind, float, float]


@dataclass(frozen=True, slots=True)
class Policy:
    optimism: float = 0.7  # how much of the room left on a node later jobs are expected to fill
    toll: float = 1e-6  # added to each price, so that fewer nodes win among equals
    script: tuple[Kind, ...] = ()  # the first choices, made in advance


class Buyer:
    def __init__(self, lines: Sequence[Line], policy: Policy) -> None:
        self.policy = policy
        self.choices: list[tuple[Kind, list[Kind]]] = []  # what it chose, and from what
        self._units = {line: line.units for line in lines}  # not yet served
        self._worth: dict[Line, dict[Kind, float]] = {}  # of a unit, to each kind that could take it
        self._backlog: dict[Kind, float] | None = None  # the worth of all that is not yet served

    def served(self, line: Line, units: int) -> None:
        self._units[line] -= units
        if self._backlog is not None:
            for kind, worth in self._worth[line].items():
                self._backlog[kind] -= worth * units

    def choose(self, line: Line, bids: list[Bid], record: bool) -> Kind:
        """The lowest price for each job, less what other jobs would have paid for the room left over."""
        if len(bids) == 1:
            return bids[0][0]
        backlog = self._appraise() if self._backlog is None else self._backlog
        own, units = self._worth[line], self._units[line]
        optimism, toll = self.policy.optimism, self.policy.toll
        scores = []
        for kind, nodes, left in bids:
            price = kind.price + toll
            credit = min(left * price * optimism, max(backlog[kind] - own[kind] * units, 0))
            scores.append((round((price - credit) * nodes, 11), kind.whole[-2:], kind.seen, kind))
        best = min(scores)[-1]
        if record:
            options = [bid[0] for bid in bids]
            script, made = self.policy.script, len(self.choices)
            if made < len(script) and script[made] in options:
                best = script[made]
            self.choices.append((best, options))
        return best

    def _appraise(self) -> dict[Kind, float]:
        backlog: dict[Kind, float] = {}
        self._backlog = backlog
        for line, units in self._units.items():
            worth = self._worth[line] = {}
            for part in line.parts:
                kinds = [kind for kind in part.fits if kind.off.first]
                cheapest = min([self._price_of_share(part, kind) for kind in kinds], default=0)
                for kind in kinds:
                    worth[kind] = worth.get(kind, 0) + cheapest
                    backlog[kind] = backlog.get(kind, 0) + cheapest * units
        return backlog

    def _price_of_share(self, part: Part, kind: Kind) -> float:
        ask = part.ask
        pieces = max(ask.total[0] / ask.least[0], 1) if not ask.shape.exclusive else ask.nodes
        return (kind.price + self.policy.toll) * part.fits[kind].fraction * pieces

    def for_single(
        self, line: Line, units: int, foreseen: int, budget: Budget, record: bool = True
    ) -> dict[Kind, int]:
        """Nodes for some units of a one-node line, of `foreseen` in all. They are charged to the budget."""
        part = line.parts[0]
        bought: dict[Kind, int] = {}
        while units > 0 and part.scopes:
            bids, rooms = [], {}
            for kind in part.scopes[0].for_sale:
                stock = kind.off.count(kind.whole) - bought.get(kind, 0)
                if stock > 0 and (room := budget.room(kind.pool)):
                    fit = part.fits[kind]
                    each = min(fit.copies, foreseen)
                    rooms[kind] = min(stock, room)
                    bids.append((kind, 1 / each, 1 - each * fit.fraction))
            if not bids:
                break
            kind = self.choose(line, bids, record)
            each = part.fits[kind].copies
            count = min(max(min(-(-units // each), foreseen // each), 1), rooms[kind])
            budget.take(kind.pool, count)
            bought[kind] = bought.get(kind, 0) + count
            units -= count * each
            foreseen -= count * each
        return bought
