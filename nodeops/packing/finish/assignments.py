"""Reads the steps of an attempt: which job each node is needed for, and what each placed job still waits for."""

from collections import Counter
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from nodeops.model import Job
from nodeops.packing.classify.job_classes import JobClass
from nodeops.packing.headroom import Headroom
from nodeops.packing.interface import Assignment, Offer, Tier
from nodeops.packing.pack.attempt import Attempt, Step


class NodeStatus(IntEnum):
    """From the best to the worst for a job that is placed on the node."""

    EMPTY = 0
    SHARED = 1  # on, with running jobs
    DRAINING = 2
    BOOTING = 3  # or still to be booted


class Availability(NamedTuple):
    """Of a node, or of a job. A job is as available as its worst node, which is the one that compares highest."""

    status: NodeStatus
    booting_pool: str = ""


class UsedNode(Struct, gc=False):
    offer: Offer
    job: Job  # the first that would run on it
    availability: Availability


_EMPTY = Availability(NodeStatus.EMPTY)
_SHARED = Availability(NodeStatus.SHARED)
_DRAINING = Availability(NodeStatus.DRAINING)
# Looking up a member of an enum is too slow to do for every node.
_ON_TIER, _DRAINING_TIER = Tier.ON, Tier.DRAINING


class Assignments:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        # Both by name.
        self.of_nodes: dict[str, Assignment] = {}
        self.nodes: dict[str, UsedNode] = {}
        # For each job of a class, in order. It means nothing for those that were not placed.
        self.availability: dict[JobClass, list[Availability]] = {
            job_class: [_EMPTY] * len(job_class.ids) for job_class in attempt.job_classes
        }
        for step in attempt.steps:
            if step.job_class.is_one_node:
                self._read_one_node_step(step)
            else:
                self._read_multi_node_step(step)
        if attempt.inventory.booted_for:
            self._keep_nodes_that_came_early(attempt)

    def nodes_in(self, tier: Tier) -> list[UsedNode]:
        return [node for node in self.nodes.values() if node.offer.tier is tier]

    def left_of(self, headroom: Headroom) -> Headroom:
        """Once those of the nodes that are off have been booted."""
        left = headroom.copy()
        for pool, count in Counter(node.offer.pool for node in self.nodes_in(Tier.OFF)).items():
            if pool is not None:
                left.take(pool, count)
        return left

    def _read_one_node_step(self, step: Step) -> None:
        """The same as for a multi-node step, but quicker."""
        job_class, unit, units = step.job_class, step.first_unit, step.units_per_allocation
        of_jobs, nodes, has_arrays = self.availability[job_class], self.nodes, job_class.has_arrays
        for offer in reversed(step.nodes[0]):
            name = offer.node.name
            node = nodes.get(name)
            if node is None:
                job = job_class.jobs[job_class.job_index(unit) if has_arrays else unit]
                node = nodes[name] = UsedNode(offer, job, _availability_of(offer))
                self.of_nodes[name] = Assignment(job.id)
            if has_arrays:
                self._set_availability(job_class, unit, units, node.availability)
            else:
                of_jobs[unit : unit + units] = [node.availability] * units
            unit += units

    def _read_multi_node_step(self, step: Step) -> None:
        job_class, unit = step.job_class, step.first_unit
        has_several_nodes = sum(map(len, step.nodes)) > step.allocations
        for number in reversed(range(step.allocations)):
            job = job_class.jobs[job_class.job_index(unit)]
            task = unit if has_several_nodes and job_class.has_arrays else 0
            assignment, worst = Assignment(job.id, has_several_nodes, task), _EMPTY
            for offers in step.nodes:
                count = len(offers) // step.allocations
                for offer in reversed(offers[number * count : (number + 1) * count]):
                    name = offer.node.name
                    node = self.nodes.get(name)
                    if node is None:
                        node = self.nodes[name] = UsedNode(offer, job, _availability_of(offer))
                        self.of_nodes[name] = assignment
                    if node.availability > worst:
                        worst = node.availability
            self._set_availability(job_class, unit, step.units_per_allocation, worst)
            unit += step.units_per_allocation

    def _set_availability(
        self, job_class: JobClass, first_unit: int, units: int, availability: Availability
    ) -> None:
        of_jobs = self.availability[job_class]
        first, last = job_class.job_index(first_unit), job_class.job_index(first_unit + units - 1)
        # The first job may be an array whose earlier tasks are on worse nodes.
        earlier = of_jobs[first]
        of_jobs[first : last + 1] = [availability] * (last + 1 - first)
        if earlier > availability:
            of_jobs[first] = earlier

    def _keep_nodes_that_came_early(self, attempt: Attempt) -> None:
        """While a multi-node job waits for a boot, its nodes that are up stay, even if it could do without them."""
        booted_for = attempt.inventory.booted_for
        for job_class, of_jobs in self.availability.items():
            if job_class.is_one_node:
                continue
            placed = job_class.jobs[: len(attempt.placed_jobs(job_class))]
            for job, availability in zip(placed, of_jobs, strict=False):
                if job.id not in booted_for or availability.status is not NodeStatus.BOOTING:
                    continue
                for offer in (each.offer for each in booted_for[job.id]):
                    if offer.tier is _ON_TIER and offer.node.name not in self.nodes:
                        self.nodes[offer.node.name] = UsedNode(offer, job, _EMPTY)
                        self.of_nodes[offer.node.name] = Assignment(job.id, together=True)


def _availability_of(offer: Offer) -> Availability:
    if offer.tier is _ON_TIER:
        return _SHARED if offer.node.used_cpus or offer.node.busy else _EMPTY
    if offer.tier is _DRAINING_TIER:
        return _DRAINING
    return _booting(offer.pool or "")


@lru_cache(maxsize=1024)
def _booting(pool: str) -> Availability:
    return Availability(NodeStatus.BOOTING, pool)
