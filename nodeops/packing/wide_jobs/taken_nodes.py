"""The nodes that the jobs ahead of a wide job are about to take."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from operator import attrgetter

from nodeops.packing.finish.assignments import UsedNode
from nodeops.packing.headroom import Headroom
from nodeops.packing.interface import Offer, Tier, WideJobRules

_RANK = attrgetter("job.rank")


class TakenNodes:
    """It begins with none, and grows as the search for turns goes down the queue."""

    def __init__(self, used: Iterable[UsedNode], headroom: Headroom, rules: WideJobRules) -> None:
        self.offers: list[Offer] = []
        self.seconds: dict[str, float] = {}  # by node: until those jobs leave it
        self.headroom = headroom.copy()  # what is left once they are all up
        self._rules = rules
        self._to_come = sorted(used, key=_RANK)

    def add_jobs_up_to(self, rank: int) -> None:
        end = bisect_right(self._to_come, rank, key=_RANK)
        nodes, on, lead_time_of = self._to_come[:end], Tier.ON, self._rules.lead_time_of
        del self._to_come[:end]
        seconds = [
            node.job.time_limit + (0 if node.offer.tier is on else lead_time_of(node.offer)) for node in nodes
        ]
        self.add([node.offer for node in nodes], seconds)

    def add(self, offers: list[Offer], seconds: list[float]) -> None:
        """Each is taken for so many seconds."""
        new, off = [], Tier.OFF
        for offer, taken_for in zip(offers, seconds, strict=True):
            name = offer.node.name
            if name in self.seconds:
                self.seconds[name] = max(self.seconds[name], taken_for)
            else:
                self.seconds[name] = taken_for
                new.append(offer)
        self.offers += new
        for pool, count in Counter([offer.pool for offer in new if offer.tier is off]).items():
            if pool:
                self.headroom.take(pool, count)
