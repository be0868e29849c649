"""Builds the queue from squeue's table, and asks Slurm for what that table leaves out."""

from nodeops.model import Queue
from nodeops.schedulers.slurm.commands import Commands
from nodeops.schedulers.slurm.demand import Surroundings
from nodeops.schedulers.slurm.jobs import Table
from nodeops.schedulers.slurm.queue import build_queue
from nodeops.schedulers.slurm.spread import SpreadFinder


class QueueReader:
    def __init__(self, commands: Commands) -> None:
        self._spread = SpreadFinder(commands)

    def read(self, table: Table, around: Surroundings, now: float) -> Queue:
        return build_queue(table, around, now, self._spread.unlimited)
