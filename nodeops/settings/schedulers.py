"""The `[scheduler]` table, by its `type`."""

from typing import Literal

from nodeops.settings.values import FilePath, Interval, Section


class SchedulerBase(Section):
    conf: FilePath | None = None
    bin_dir: FilePath | None = None
    timeout: Interval = 60


class SlurmSettings(SchedulerBase):
    type: Literal["slurm"] = "slurm"


SCHEDULER_TYPES: dict[str, type[SchedulerBase]] = {"slurm": SlurmSettings}
