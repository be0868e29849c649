"""The adapters for batch schedulers."""

from nodeops.schedulers.protocol import Scheduler
from nodeops.settings import Settings
from nodeops.settings.schedulers import SlurmSettings

__all__ = ["Scheduler", "open_scheduler"]


def open_scheduler(settings: Settings) -> Scheduler:
    """Make the adapter, without calling it."""
    match settings.scheduler:
        case SlurmSettings() as found:
            from nodeops.schedulers.slurm import Slurm

            return Slurm(found, settings.scheduler_chosen)
    raise AssertionError("the scheduler has no adapter")
