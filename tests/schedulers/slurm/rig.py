from contextlib import contextmanager

from nodeops.sandbox import PrivateSlurm
from nodeops.schedulers.slurm import Slurm
from nodeops.settings.schedulers import SlurmSettings


class Rig:
    """A real Slurm, and the adapter on it."""

    def __init__(self, slurm):
        self.slurm = slurm
        self.adapter = Slurm(SlurmSettings(conf=slurm.conf_path))

    def node(self, name):
        return self.adapter.inspect([name])[name]

    def nodes(self, *names):
        return list(self.adapter.inspect(names or self.slurm.node_names).values())

    def update(self, *settings):
        self.slurm.run("scontrol", "update", *settings)

    def reserve(self, name, *settings):
        self.slurm.run(
            "scontrol",
            "create",
            "reservation",
            f"ReservationName={name}",
            "Duration=60",
            "Users=root",
            *settings,
        )

    def running(self, *options):
        job = self.slurm.submit("sleep 600", *options)
        self.slurm.wait(lambda: self.slurm.job_state(job) == "RUNNING")
        return job

    def wanted(self, job):
        """The group that holds a job and its entry there, or None."""
        groups = self.adapter.read().queue.groups
        return next(((group, one) for group in groups for one in group.jobs if one.id == job), None)

    def obstacle(self, job):
        return next((wait.reason for wait in self.adapter.read().queue.blocked if job in wait.jobs), "")


@contextmanager
def rig_of(*arguments, **options):
    with PrivateSlurm(*arguments, **options) as slurm:
        yield Rig(slurm)
