"""Changes the queue and the offers, so that the packing lets no later job delay a wide job's turn.

The packing already keeps a job off nodes whose reservation would begin before it ends. So each turn becomes
two such reservations: one on all its nodes, and an earlier one on those that a later job would first have to boot.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace

from nodeops.model import Job, JobGroup, Queue
from nodeops.packing.interface import Offer, Tier, WideJobRules
from nodeops.packing.pack.attempt import Attempt
from nodeops.packing.wide_jobs.turns import Turn


def might_be_delayed(turn: Turn, attempt: Attempt) -> bool:
    """Whether the attempt has put any later job on a node that the turn closes."""
    for step in attempt.steps:
        if step.jobs[-1].rank > turn.job.rank:
            names = (offer.node.name for offers in step.nodes for offer in offers)
            if not turn.closed.isdisjoint(names):
                return True
    return False


def with_turns_kept(
    queue: Queue, offers: Sequence[Offer], turns: list[Turn], rules: WideJobRules
) -> tuple[Queue, list[Offer]]:
    groups, changed = list(queue.groups), list(offers)
    for number, turn in enumerate(turns):
        # An administrator's reservation has no comma in its name.
        at_turn, a_boot_before = f"turn,{number}", f"boot for turn,{number}"
        lead_time = 0.0
        for index, offer in enumerate(changed):
            if offer.node.name not in turn.closed:
                continue
            names: tuple[str, ...] = (at_turn,)
            if offer.tier is Tier.OFF:
                names = (at_turn, a_boot_before)
                lead_time = max(lead_time, rules.lead_time_of(offer))
            node = replace(offer.node, coming_reservations=offer.node.coming_reservations + names)
            changed[index] = replace(offer, node=node)
        starts = {at_turn: turn.starts_in, a_boot_before: turn.starts_in - lead_time}
        groups = [part for group in groups for part in _split(group, turn.job.rank, starts)]
    return replace(queue, groups=tuple(groups)), changed


def _split(group: JobGroup, rank: int, starts: dict[str, float]) -> list[JobGroup]:
    """By the reservations that each job would overlap. `starts` has the seconds until each begins."""
    first_later = bisect_right(group.jobs, rank, key=attrgetter("rank"))
    earlier, later = group.jobs[:first_later], group.jobs[first_later:]
    by_overlaps: dict[tuple[str, ...], list[Job]] = {(): list(earlier)} if earlier else {}
    of_limit: dict[int, tuple[str, ...]] = {}
    for limit, neighbours in groupby(later, key=attrgetter("time_limit")):
        if limit not in of_limit:
            of_limit[limit] = tuple(name for name, seconds in starts.items() if limit >= seconds)
        by_overlaps.setdefault(of_limit[limit], []).extend(neighbours)
    return [
        replace(
            group,
            parts=tuple(replace(part, overlaps=part.overlaps + overlaps) for part in group.parts),
            jobs=tuple(jobs),
        )
        for overlaps, jobs in by_overlaps.items()
    ]
