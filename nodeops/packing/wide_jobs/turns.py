"""Finds the turns of the wide jobs that wait for busy nodes, and the nodes that later jobs must leave alone."""

import math
from collections.abc import Iterable
from itertools import islice

from msgspec import Struct

from nodeops.model import Job, Mode
from nodeops.packing.classify.job_classes import JobClass
from nodeops.packing.classify.node_classes import NodeClass
from nodeops.packing.finish.assignments import UsedNode
from nodeops.packing.headroom import Headroom
from nodeops.packing.interface import Tier, WideJobRules
from nodeops.packing.pack.attempt import Attempt
from nodeops.packing.wide_jobs.empty_times import LEAD_TIMES_TO_RETURN, TimedNode, timed_nodes
from nodeops.packing.wide_jobs.node_choice import Chosen, choose_nodes
from nodeops.packing.wide_jobs.taken_nodes import TakenNodes

_MAX_TRIES = 10  # so that a queue of many shapes costs no more


class Turn(Struct):
    job: Job
    usable: list[TimedNode]  # all that it could use
    nodes: dict[str, TimedNode]  # by name: those that it will use
    starts_in: float  # seconds until the last of them is empty, by the time limits
    closed: set[str]  # to later jobs that would still be running then: its nodes, and some more


def find_turns(
    attempt: Attempt, used: Iterable[UsedNode], headroom: Headroom, rules: WideJobRules
) -> list[Turn]:
    """For the first such job in each part of the cluster. `headroom` is as it was before the attempt."""
    waiting = _unplaced_wide_jobs(attempt)
    if not waiting:
        return []
    turns: list[Turn] = []
    claimed: set[NodeClass] = set()
    taken = TakenNodes(used, headroom, rules)
    finder, tries = _Finder(attempt, taken, rules), 0
    for job_class, job in waiting:
        node_classes = job_class.fitting_classes()
        if node_classes <= claimed or job.id in rules.given_up or scheduler_keeps_turns(node_classes):
            continue
        taken.add_jobs_up_to(job.rank)  # The same rank is that of an earlier task of its array.
        if turn := finder.turn_of(job_class, job, node_classes):
            turns.append(turn)
            claimed |= node_classes
            offers = [node.offer for node in turn.nodes.values()]
            taken.add(offers, [turn.starts_in + job.time_limit] * len(offers))
        tries += 1
        if tries == _MAX_TRIES:
            break
    return turns


def scheduler_keeps_turns(node_classes: set[NodeClass]) -> bool:
    """A scheduler that chooses which nodes to boot plans with those that are off, and needs no help."""
    return any(node_class.offers[0].node.mode is not Mode.QUEUE for node_class in node_classes)


def _unplaced_wide_jobs(attempt: Attempt) -> list[tuple[JobClass, Job]]:
    """The first job of each class that found too few nodes, in rank order."""
    last_rank = math.inf
    if attempt.headroom.max_nodes is not None or attempt.headroom.max_price is not None:
        # Headroom that the pools share goes to the first job that lacks it, and not to a job behind that one.
        ranks = [unplaced.rank for unplaced in attempt.unplaced.values() if unplaced.obstacle.boots]
        last_rank = min(ranks, default=math.inf)
    jobs = [
        (job_class, job_class.jobs[unplaced.job_index])
        for job_class, unplaced in attempt.unplaced.items()
        if not job_class.is_one_node and unplaced.obstacle.lacks_nodes and unplaced.rank <= last_rank
    ]
    return sorted(jobs, key=lambda each: each[1].rank)


class _Finder:
    def __init__(self, attempt: Attempt, taken: TakenNodes, rules: WideJobRules) -> None:
        self._attempt, self._taken, self._rules = attempt, taken, rules

    def turn_of(self, job_class: JobClass, job: Job, node_classes: set[NodeClass]) -> Turn | None:
        """None if it waits for no busy node, or could not run even on all the nodes that the limits allow."""
        if not self._attempt.is_short_queue and self._fits_first_free_nodes(job_class, node_classes):
            return None
        taken, headroom = self._taken, self._taken.headroom
        nodes = {each: timed_nodes(each, each.offers, taken.seconds, self._rules) for each in node_classes}
        chosen = choose_nodes(job_class, nodes, headroom)
        if chosen and all(node.is_free for node in chosen.nodes.values()):
            return None
        making_room = 0.0
        if chosen is None and self._rules.expendable:
            headroom = self._with_room_made(headroom, node_classes)
            chosen = choose_nodes(job_class, nodes, headroom)
            making_room = LEAD_TIMES_TO_RETURN * max(self._rules.lead_times.values(), default=0)
        if chosen is None:
            return None
        usable = [node for of_class in nodes.values() for node in of_class]
        closed = {
            *chosen.nodes,
            *(offer.node.name for offer in taken.offers if not offer.node.busy),
            *_others_that_slurm_would_hold(chosen, usable),
            *self._off_nodes_beyond_the_limits(chosen, headroom),
        }
        return Turn(job, usable, chosen.nodes, max(chosen.empty_in, making_room), closed)

    def _fits_first_free_nodes(self, job_class: JobClass, node_classes: set[NodeClass]) -> bool:
        """A long queue is not packed in exact rank order, so a job may be left over although its nodes are free.

        They boot for later jobs, and Slurm then gives them to this one. A few nodes of each class show that.
        """
        taken, most = self._taken.seconds, sum(part.demand.max_nodes for part in job_class.parts)
        nodes = {}
        for each in node_classes:
            empty = (offer for offer in each.offers if not (offer.node.name in taken or offer.node.busy))
            nodes[each] = [
                node for node in timed_nodes(each, islice(empty, most), taken, self._rules) if node.is_free
            ]
        return choose_nodes(job_class, nodes, self._taken.headroom) is not None

    def _with_room_made(self, headroom: Headroom, node_classes: set[NodeClass]) -> Headroom:
        """Once the other pools' idle nodes have stopped. The planner sees to that when the job lacks nothing else."""
        headroom, its_pools = headroom.copy(), {node_class.pool for node_class in node_classes}
        for pool, count in self._rules.expendable.items():
            if pool not in its_pools:
                headroom.take(pool, -count)
        return headroom

    def _off_nodes_beyond_the_limits(self, chosen: Chosen, before: Headroom) -> list[str]:
        """A later job that boots other nodes must leave room under the limits for those of the wide job."""
        beyond, off_tier = [], Tier.OFF
        for pool in before.pools:
            room = chosen.headroom.room(pool)
            if room < before.room(pool):
                of_pool = (each for each in self._attempt.inventory.node_classes if each.pool == pool)
                off = (offer.node.name for each in of_pool for offer in each.offers if offer.tier is off_tier)
                left = [name for name in off if name not in chosen.nodes and name not in self._taken.seconds]
                beyond += left[room:]
        return beyond


def _others_that_slurm_would_hold(chosen: Chosen, usable: list[TimedNode]) -> list[str]:
    """The free nodes that the job does not need, if it would be of no use to boot them for a later job.

    Once they were up, the job might fit the nodes that are up. Slurm would then hold them for it, in place of
    those of its own that are off, and they would idle until its turn.
    """
    not_in_use = sum([not node.is_in_use for node in chosen.nodes.values()])
    if not 0 < not_in_use <= len(usable) - len(chosen.nodes):
        return []
    return [node.name for node in usable if node.name not in chosen.nodes and node.is_free]
