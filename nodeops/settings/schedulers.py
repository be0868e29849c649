"""The `[scheduler]` table, by its `type`."""

from typing import Literal

from nodeops.settings.pools import Pool
from nodeops.settings.values import FilePath, Interval, Section


class SchedulerBase(Section):
    conf: FilePath | None = None
    bin_dir: FilePath | None = None
    timeout: Interval = 60

    def check_pool(self, pool: Pool) -> None:
        """Raise ValueError if this scheduler could not serve such a pool."""


class SlurmSettings(SchedulerBase):
    type: Literal["slurm"] = "slurm"

    def check_pool(self, pool: Pool) -> None:
        if pool.ready and pool.demand == "scheduler":
            raise ValueError(
                'ready cannot be used with demand = "scheduler": Slurm gives a node its job before it boots;'
                " run the check on the machine, before it starts slurmd"
            )


SCHEDULER_TYPES: dict[str, type[SchedulerBase]] = {"slurm": SlurmSettings}
