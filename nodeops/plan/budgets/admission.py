"""Places only the pending jobs that the budgets allow, in the order of the queue.

What a job may cost depends on its nodes, so the queue is packed first, and `verdicts` judges the result. The jobs that
are refused are then kept out of those pools by `exclusions`, and the queue is packed again. A shorter job may now get
the room, and a refused one may get a cheaper pool.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from nodeops.model import Queue
from nodeops.packing import place_jobs
from nodeops.packing.headroom import Headroom
from nodeops.packing.interface import JobOverrides, Offer, Placement, WideJobRules
from nodeops.plan.budgets.caps import Caps, Refusal
from nodeops.plan.budgets.exclusions import Exclusions
from nodeops.plan.budgets.verdicts import Verdicts
from nodeops.plan.state.cluster import Cluster

# Two or three packings are nearly always enough. A smaller cluster has time for more.
_REPACKINGS_AT_LEAST, _REPACKINGS_AT_MOST = 2, 20
_JOBS_AND_NODES_TO_REPACK = 20_000


class Admitted(Struct, frozen=True):
    placement: Placement
    open_to: dict[str, float] = {}  # by node: the longest time limit that Slurm must allow there
    refused: dict[str, Refusal] = {}  # by job


class Admission:
    """`place_jobs`, for the jobs that the budgets allow."""

    def __init__(
        self, cluster: Cluster, caps: Caps, overrides: JobOverrides, wide_job_rules: WideJobRules | None
    ) -> None:
        self._cluster, self._caps = cluster, caps
        self._overrides = replace(overrides, list_allocations=overrides.list_allocations or bool(caps))
        self._wide_job_rules = wide_job_rules

    def place(self, queue: Queue, offers: Sequence[Offer], headroom: Headroom) -> Admitted:
        """It commits what they may cost."""
        return self._place(self._caps, queue, offers, headroom)

    def try_placing(self, queue: Queue, offers: Sequence[Offer], headroom: Headroom) -> Placement:
        """It commits nothing."""
        return self._place(self._caps.for_a_trial(), queue, offers, headroom).placement

    def _place(self, caps: Caps, queue: Queue, offers: Sequence[Offer], headroom: Headroom) -> Admitted:
        def pack(jobs: Queue) -> Placement:
            return place_jobs(jobs, offers, headroom, self._overrides, self._wide_job_rules)

        placement = pack(queue)
        if not caps or not queue.groups:
            return Admitted(placement)

        # A job that only a budget makes impossible must not be cancelled, so this is the first packing's.
        impossible = placement.impossible
        exclusions = Exclusions(self._cluster, caps, placement)
        for repackings_left in range(_repackings(queue, offers), -1, -1):
            trial = caps.for_a_trial()
            verdicts = Verdicts(self._cluster, trial, placement, exclusions.longest_refused)
            if not (repackings_left and exclusions.add(verdicts, trial, placement)):
                break
            placement = pack(exclusions.applied_to(queue))

        caps.keep(trial)
        _take_out_refused(placement, verdicts)
        placement.impossible = impossible
        refusals = exclusions.refusals | verdicts.refused
        refused = {job: refusal for job, refusal in refusals.items() if job not in verdicts.allowed_tasks}
        return Admitted(placement, verdicts.open_to, refused)


def _repackings(queue: Queue, offers: Sequence[Offer]) -> int:
    size = len(offers) + sum(len(group.jobs) for group in queue.groups)
    return min(max(_JOBS_AND_NODES_TO_REPACK // size, _REPACKINGS_AT_LEAST), _REPACKINGS_AT_MOST)


def _take_out_refused(placement: Placement, verdicts: Verdicts) -> None:
    """Those that even the last packing has placed."""
    if not verdicts.refused:
        return
    placement.used = {name: each for name, each in placement.used.items() if name in verdicts.open_to}
    placement.wide_jobs = [each for each in placement.wide_jobs if each.job not in verdicts.refused]
    for job in verdicts.refused:
        placement.has_room.pop(job, None)
