"""The jobs that hold a place under an array's throttle, a licence or an accounting limit.

The nodes are read before the jobs. A task that ends between the two reads has freed its place, while its CPUs
still look used, and a node would boot for the next task. So the running jobs are also read before the nodes,
and a job from either read counts as holding its place until the next poll.

So does a completing job: Slurm frees its place at once, but starts nothing on its node until it has gone.
"""

from collections import Counter
from collections.abc import Mapping
from functools import cache, cached_property
from typing import NamedTuple

from nodeops.model import SchedulerNode
from nodeops.schedulers.slurm import values
from nodeops.schedulers.slurm.jobs import Request, Table


class Holder(NamedTuple):
    request: Request
    nodes: str  # a hostlist


class Holders:
    def __init__(self, table: Table, earlier: Table | None, nodes: Mapping[str, SchedulerNode]) -> None:
        self._tables = [earlier, table] if earlier else [table]
        self._nodes = nodes

    @cached_property
    def by_id(self) -> dict[str, Holder]:
        # A job that is stuck completing must not keep its place, or it would hold up the next for ever.
        stuck = {name for name, node in self._nodes.items() if node.stuck_completing}
        holders = {}
        for table in self._tables:
            parse = cache(lambda text, joint=table.joint: Request(*text.split(joint)[: len(Request._fields)]))
            for job, state, placement, *_, request in table.rows():
                if state == "PENDING":
                    continue
                hosts = placement.partition(table.joint)[0]
                if state == "COMPLETING" and (not hosts or not stuck.isdisjoint(values.names(hosts))):
                    continue
                holders[job] = Holder(parse(request), hosts)
        return holders

    @cached_property
    def by_array(self) -> Counter[str]:
        return Counter(job.partition("_")[0] for job in self.by_id)

    @cached_property
    def by_request(self) -> dict[Request, list[str]]:
        """The nodes of each job, by what it asked for."""
        found: dict[Request, list[str]] = {}
        for request, nodes in self.by_id.values():
            found.setdefault(request, []).append(nodes)
        return found

    def licences(self) -> Counter[str]:
        held: Counter[str] = Counter()
        for request, jobs in self.by_request.items():
            try:
                needs = values.licences(request.licences)
            except ValueError:
                continue
            held.update({name: count * len(jobs) for name, count in needs.items()})
        return held
