"""All the nodes of one multi-node or heterogeneous job, or none. Nothing here changes the fleet."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice, permutations

from nodeops.plan.budget import Budget
from nodeops.plan.packing.buyer import Bid
from nodeops.plan.packing.fleet import Kind
from nodeops.plan.packing.lines import Line, Part, Scope
from nodeops.plan.packing.resources import Load, Vector, copies, fraction, holds, minus
from nodeops.plan.packing.shelves import Shelf

# Some nodes of a pile, how many, and what the job takes of each.
Piece = tuple[Shelf, Vector, int, Vector]
Held = dict[tuple[Shelf, Vector], int]

_ORDERS_OF_PARTS = 6


@dataclass(slots=True)
class Shop:
    """Leave to boot nodes."""

    budget: Budget
    choose: Callable[[list[Bid]], Kind]
    units: int  # like jobs that could share the nodes
    thorough: bool


def lay_out(line: Line, shop: Shop | None = None) -> list[Piece] | None:
    parts = line.parts
    if len(parts) == 1:
        return _lay_out_part(parts[0], {}, shop, shop.budget if shop else None)
    # One part may take the only nodes that suit another, so the choosiest goes first.
    parts = sorted(parts, key=lambda part: sum(len(kind.offers) for kind in part.fits))
    for order in islice(permutations(parts), _ORDERS_OF_PARTS):
        for choose in (shop.choose, _cheapest) if shop else (_cheapest,):
            pieces: list[Piece] = []
            budget = shop.budget.copy() if shop else None
            for part in order:
                trial = shop and Shop(shop.budget, choose, shop.units, shop.thorough)
                if (found := _lay_out_part(part, held_by(pieces), trial, budget)) is None:
                    break
                pieces += found
                for kind, count in boots_of(found).items():
                    if budget:
                        budget.take(kind.pool, count)
            else:
                return pieces
    return None


def held_by(pieces: list[Piece]) -> Held:
    held: Held = {}
    for shelf, free, count, _ in pieces:
        held[shelf, free] = held.get((shelf, free), 0) + count
    return held


def boots_of(pieces: list[Piece]) -> dict[Kind, int]:
    boots: dict[Kind, int] = {}
    for shelf, _, count, _ in pieces:
        if shelf is shelf.kind.off:
            boots[shelf.kind] = boots.get(shelf.kind, 0) + count
    return boots


def depth_of(pieces: list[Piece]) -> int:
    """How many such jobs the same nodes hold."""
    return min([copies(free, need) for _, free, _, need in pieces])


def _lay_out_part(part: Part, held: Held, shop: Shop | None, budget: Budget | None) -> list[Piece] | None:
    uneven = part.ask.even != part.ask.least
    found: list[list[Piece]] = []
    for scope in part.scopes:
        pieces = None
        if shop is None or budget is None:
            pieces = _Draft(part, scope, held).in_order()
            if pieces is None and uneven:
                pieces = _Draft(part, scope, held).largest_first()
            if pieces:
                return pieces
            continue
        for choose in (shop.choose, _cheapest, _fewest):
            draft = _Draft(part, scope, held, budget.copy())
            if pieces := draft.in_order(choose, shop.units):
                found.append(pieces)
            if pieces or not draft.had_choice:
                break
        if uneven and (shop.thorough or not pieces):
            # A ceiling on the price of a node lets small cheap ones make up the number.
            for ceiling in sorted({kind.price for kind in scope.for_sale}) or [0]:
                if pieces := _Draft(part, scope, held, budget.copy()).largest_first(ceiling):
                    found.append(pieces)
                    break
    if len(found) > 1 and shop:
        units = shop.units
        found.sort(key=lambda pieces: _cost(pieces, units))
    return found[0] if found else None


def _cost(pieces: list[Piece], units: int) -> tuple[float, float]:
    boots, sharing = boots_of(pieces), min(depth_of(pieces), units)
    price = sum(kind.price * count for kind, count in boots.items())
    return round(price / sharing, 9), sum(boots.values()) / sharing


def _cheapest(bids: list[Bid]) -> Kind:
    return min(bids, key=lambda bid: (bid[0].price, bid[1]))[0]


def _fewest(bids: list[Bid]) -> Kind:
    return min(bids, key=lambda bid: (-bid[0].whole[-2], bid[1], bid[0].price))[0]


class _Draft:
    """Nodes gathered for one part, until they hold its load."""

    __slots__ = ("ask", "budget", "count", "fits", "had_choice", "held", "lacking", "picks", "scope")

    def __init__(self, part: Part, scope: Scope, held: Held, budget: Budget | None = None) -> None:
        self.ask, self.fits, self.scope, self.budget = part.ask, part.fits, scope, budget
        self.held = dict(held)
        self.picks: list[tuple[Shelf, Vector, int, Load]] = []  # with the most that each node holds
        self.count = 0
        self.lacking = part.ask.total
        self.had_choice = False

    def in_order(
        self, choose: Callable[[list[Bid]], Kind] | None = None, units: int = 1
    ) -> list[Piece] | None:
        """Take nodes as the scheduler prefers them, of those that hold an even share."""
        floor = self.ask.even
        if self.scope.required:
            if not self._add_required():
                return None
            if self._done() or self.count >= self.ask.most_nodes:
                return self._pieces()
            floor = self.ask.share(self.lacking, self.ask.most_nodes - self.count)
        for shelf in self.scope.shelves:
            if shelf.rooms and (need := self.fits[shelf.kind].need(floor)):
                for free in shelf.holding(need):
                    if self._add(shelf, free):
                        return self._pieces()
        while choose and (bids := self._bids(units)):
            self.had_choice |= len(bids) > 1
            kind = choose(bids)
            # Only nodes that it fills: a smaller one may do for the rest.
            filled = max(map(int.__floordiv__, self.lacking, self.fits[kind].most(kind.whole)))
            if self._add(kind.off, kind.whole, max(filled, self.ask.nodes - self.count - 1, 1)):
                return self._pieces()
        return None

    def largest_first(self, price_ceiling: float = 0) -> list[Piece] | None:
        """Let large nodes make up for those that cannot hold an even share."""
        if not self._add_required():
            return None
        piles: list[tuple[Shelf, Vector]] = []
        for shelf in self.scope.shelves:
            least = self.fits[shelf.kind].least
            roomiest = shelf.rooms[-self.ask.most_nodes - len(self.held) :]
            piles += [(shelf, free) for free in roomiest if holds(free, least)]
        piles.sort(key=self._size, reverse=True)
        if self.budget is None:
            return self._add_all(piles)
        # Keep as many of the nodes that are on as leaves the rest a share that some pool holds.
        stock = [(kind.off, kind.whole) for kind in self.scope.for_sale if kind.price <= price_ceiling]
        stock.sort(key=self._size, reverse=True)
        largest = self._size(stock[0])[::-1] if stock else None
        for shelf, free in piles if largest else ():
            most = self.fits[shelf.kind].most(free)
            while largest and self._available(shelf, free) and self._leaves_enough(most, largest):
                if self._add(shelf, free, 1):
                    return self._pieces()
        return self._add_all(sorted(piles + stock, key=self._size, reverse=True))

    def _size(self, pile: tuple[Shelf, Vector]) -> Load:
        return self.fits[pile[0].kind].most(pile[1])[::-1]  # devices are scarcer than CPUs

    def _leaves_enough(self, most: Load, largest: Load) -> bool:
        others = self.ask.most_nodes - self.count - 1
        return others >= 0 and max(minus(minus(self.lacking, most, 1), largest, others)) <= 0

    def _add_all(self, piles: list[tuple[Shelf, Vector]]) -> list[Piece] | None:
        for shelf, free in piles:
            if self._add(shelf, free):
                break
        return self._pieces()

    def _add_required(self) -> bool:
        for kind in self.scope.required:
            before = self.count
            shelves = [shelf for shelf in self.scope.shelves if shelf.kind is kind]
            for shelf in [*shelves, kind.off] if self.budget else shelves:
                for free in shelf.holding(self.fits[kind].least):
                    self._add(shelf, free, 1, needed=True)
            if self.count == before:
                return False
        return True

    def _bids(self, units: int) -> list[Bid]:
        ask, bids = self.ask, []
        if self.count >= ask.most_nodes:
            return []
        floor = ask.share(self.lacking, ask.most_nodes - self.count)
        for kind in self.scope.for_sale:
            fit = self.fits[kind]
            if fit.need(floor) and self._available(kind.off, kind.whole):
                nodes = max(
                    *map(int.__truediv__, self.lacking, fit.most(kind.whole)), ask.nodes - self.count, 1
                )
                need = fit.need(ask.share(self.lacking, int(-(-nodes // 1)))) or kind.whole
                each = min(copies(kind.whole, need), units)
                bids.append((kind, nodes / each, 1 - each * fraction(kind.whole, need)))
        return bids

    def _available(self, shelf: Shelf, free: Vector) -> int:
        count = shelf.count(free) - self.held.get((shelf, free), 0)
        if self.budget and shelf is shelf.kind.off and count:
            return min(count, self.budget.room(shelf.kind.pool))
        return count

    def _add(self, shelf: Shelf, free: Vector, at_most: int | None = None, needed: bool = False) -> bool:
        """Take what is wanted of a pile, and say whether that is enough."""
        most = self.fits[shelf.kind].most(free)
        wanted = self.ask.nodes - self.count
        for lacks, each in zip(self.lacking, most, strict=True):
            wanted = max(wanted, -(-lacks // each))
        count = min(max(wanted, needed), self._available(shelf, free), self.ask.most_nodes - self.count)
        if at_most is not None:
            count = min(count, at_most)
        if count > 0:
            self.picks.append((shelf, free, count, most))
            self.held[shelf, free] = self.held.get((shelf, free), 0) + count
            self.count += count
            self.lacking = minus(self.lacking, most, count)
            if self.budget and shelf is shelf.kind.off:
                self.budget.take(shelf.kind.pool, count)
        return count >= wanted

    def _done(self) -> bool:
        return self.count >= self.ask.nodes and max(self.lacking) <= 0

    def _pieces(self) -> list[Piece] | None:
        """Deal the load out evenly, and what that leaves to the first nodes that have room."""
        if not self._done():
            return None
        ask = self.ask
        even = [max(total // self.count, low) for total, low in zip(ask.total, ask.least, strict=True)]
        bases = [tuple(map(min, even, most)) for _, _, _, most in self.picks]
        extra = ask.total
        for base, pick in zip(bases, self.picks, strict=True):
            extra = minus(extra, base, pick[2])
        pieces = []
        for base, (shelf, free, left, most) in zip(bases, self.picks, strict=True):
            while left:
                load, count = base, left
                if max(extra) > 0:
                    more = tuple([max(min(e, m - b), 0) for e, m, b in zip(extra, most, base, strict=True)])
                    count = min([left, *(e // m for e, m in zip(extra, more, strict=True) if m)])
                    load, extra = minus(base, more, -1), minus(extra, more, count)
                need = self.fits[shelf.kind].need(load)
                if need is None or not holds(free, need):
                    return None  # asks for several types of one device can clash
                pieces.append((shelf, free, count, need))
                left -= count
        return pieces
