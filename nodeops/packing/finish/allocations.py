"""For a budget: all the jobs on each node, of which `Placement.used` names only the first, and where each could run."""

from collections.abc import Mapping

from nodeops.packing.interface import Allocation, Assignment, Candidates, Offer
from nodeops.packing.pack.attempt import Attempt


def allocations_of(attempt: Attempt, used: Mapping[str, Assignment]) -> list[Allocation]:
    found = []
    for step in attempt.steps:
        job_class, unit = step.job_class, step.first_unit
        for _, offers in step.nodes_by_allocation():
            end = unit + step.units_per_allocation
            jobs = job_class.jobs[unit:end]
            if job_class.has_arrays:
                jobs = [job_class.jobs[job_class.job_index(each)] for each in range(unit, end)]
            found.append(Allocation(jobs, [offer.node.name for offer in offers]))
            unit = end

    # A node that is kept for a job besides its own, as for the scheduler's order, is one more that it may run on.
    listed = {name for each in found for name in each.nodes}
    if others := [name for name in used if name not in listed]:
        of_job = {job.id: each for each in found for job in each.jobs}
        for name in others:
            if allocation := of_job.get(used[name].job):
                allocation.nodes.append(name)
    return found


def candidates_of(attempt: Attempt) -> list[Candidates]:
    found = []
    for job_class in attempt.job_classes:
        offers: dict[str, list[list[Offer]]] = {}
        for node_class in job_class.fitting_classes():
            offers.setdefault(node_class.pool if node_class.is_managed else "", []).append(node_class.offers)
        width = sum(part.demand.min_nodes for part in job_class.parts)
        found.append(Candidates(job_class.jobs, len(attempt.placed_jobs(job_class)), width, offers))
    return found
