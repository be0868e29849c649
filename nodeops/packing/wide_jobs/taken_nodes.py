"""The nodes that the jobs ahead of a wide job are about to take."""

from collections.abc import Iterable
from operator import attrgetter

from nodeops.packing.finish.assignments import UsedNode
from nodeops.packing.headroom import Headroom
from nodeops.packing.interface import Offer, Tier, WideJobRules

_ON, _OFF = Tier.ON, Tier.OFF  # Looking up a member of an enum is too slow to do for every node.


class TakenNodes:
    """It begins with none, and grows as the search for turns goes down the queue."""

    def __init__(self, used: Iterable[UsedNode], headroom: Headroom, rules: WideJobRules) -> None:
        self.seconds: dict[str, float] = {}  # by node: until those jobs leave it
        self.empty_now: list[str] = []  # those of them that run nothing yet
        self.headroom = headroom.copy()  # what is left once they are all up
        self._rules = rules
        self._to_come = sorted(used, key=attrgetter("job.rank"), reverse=True)

    def add_jobs_up_to(self, rank: int) -> None:
        to_come = self._to_come
        while to_come and to_come[-1].job.rank <= rank:
            node = to_come.pop()
            boot = 0 if node.offer.tier is _ON else self._rules.lead_time_of(node.offer)
            self.add(node.offer, boot + node.job.time_limit)

    def add(self, offer: Offer, seconds: float) -> None:
        name = offer.node.name
        if name in self.seconds:
            self.seconds[name] = max(self.seconds[name], seconds)
            return
        self.seconds[name] = seconds
        if not offer.node.busy:
            self.empty_now.append(name)
        if offer.tier is _OFF and offer.pool:
            self.headroom.take(offer.pool)
