"""What resizing has decided, beyond the records that it has changed."""

from collections.abc import Mapping, Set

from msgspec import Struct

from nodeops.model import CountedJobs, Forecast, ForecastSummary, ReservedNodes, WaitCauses, WideJobTurn
from nodeops.packing.interface import Placement
from nodeops.plan.budgets.caps import Refusal

# The nodes that must stay on, each with the reason that `nodeops why` gives.
Needed = dict[str, str]


class Resized(Struct, frozen=True):
    placement: Placement  # where the pending jobs would run, and why each waits
    for_wide_jobs: Mapping[str, str]  # node -> the wide job that it is kept on for
    wide_job_turns: dict[str, WideJobTurn]
    reserved: tuple[ReservedNodes, ...]
    wait_causes: WaitCauses
    over_budget: Mapping[str, Refusal]  # by job
    why_no_boots: dict[str, str]  # by pool

    # Only where the scheduler chooses the nodes:
    to_requeue: Mapping[str, str]  # node that it is powering up -> why it gets no machine
    held_back: Set[str]  # nodes that it wants for a job whose earlier boots went unused
    withheld: Mapping[str, str]  # off node that it must not choose -> what would forbid its boot
    to_set_idle: Set[str]  # off nodes that a job waits for, and that Slurm may have stopped choosing

    # By pool, where there is a forecast:
    forecasts: dict[str, Forecast]
    forecast_summaries: dict[str, ForecastSummary]
    counted_jobs: CountedJobs
