"""When each node will be empty for a wide job, by the time limits of the jobs that come before it."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from nodeops.model import NO_TIME_LIMIT
from nodeops.packing.classify.node_classes import NodeClass
from nodeops.packing.interface import Offer, Tier, WideJobRules

# Slurm takes a while to end a job at its limit. One that is there for longer than this may stay for any time.
OVERDUE_SECONDS = 300
# A machine that must stop first delays a job by about this many lead times: for the stop, and for the boot after it.
LEAD_TIMES_TO_RETURN = 1.5

# Looking up a member of an enum is too slow to do for every node.
_OFF, _UNAVAILABLE = Tier.OFF, Tier.UNAVAILABLE


class TimedNode(Struct, gc=False):
    name: str
    offer: Offer
    node_class: NodeClass
    empty_in: float  # seconds
    is_in_use: bool  # it is up and runs jobs, or is about to
    needs_headroom: bool  # it would be booted for this job

    @property
    def is_free(self) -> bool:
        return not (self.is_in_use or self.offer.will_be_off)


def timed_nodes(
    node_class: NodeClass, offers: Iterable[Offer], taken: Mapping[str, float], rules: WideJobRules
) -> list[TimedNode]:
    """Those of some offers of a class that are usable now, or once they have stopped.

    `taken` has the nodes that earlier jobs are about to take, and in how many seconds they leave them.
    """
    found = []
    for offer in offers:
        if offer.tier is _UNAVAILABLE and not offer.will_be_off:
            continue
        name, is_busy = offer.node.name, offer.node.busy
        is_taken = name in taken
        seconds = _seconds_until_empty(offer, taken.get(name, 0), rules) if is_busy or is_taken else 0
        if offer.will_be_off:
            seconds = min(seconds + LEAD_TIMES_TO_RETURN * rules.lead_time_of(offer), NO_TIME_LIMIT)
        is_in_use = (is_busy or is_taken) and not offer.will_be_off
        needs_headroom = (offer.tier is _OFF or offer.is_machine_gone) and not is_taken
        found.append(TimedNode(name, offer, node_class, seconds, is_in_use, needs_headroom))
    return found


def _seconds_until_empty(offer: Offer, taken_for: float, rules: WideJobRules) -> float:
    node, seconds = offer.node, taken_for
    if node.busy and not (node.jobs or node.job_has_just_ended):
        return NO_TIME_LIMIT
    for job in node.jobs:
        left = (job.ends_at or job.started_at + NO_TIME_LIMIT) - rules.now
        if left <= -OVERDUE_SECONDS:
            return NO_TIME_LIMIT
        if left > seconds:
            seconds = left
    return seconds if seconds < NO_TIME_LIMIT else NO_TIME_LIMIT
