from types import SimpleNamespace

from nodeops.model import Hardware, RunningJob, SchedulerNode
from nodeops.schedulers.slurm.jobs.node_usage import AllocatedToNoJob

CONFIG = SimpleNamespace(kill_wait=30)
NO_JOB = {"n1": SchedulerNode("n1", Hardware(), allocated=True)}
WITH_JOB = {"n1": SchedulerNode("n1", Hardware(), allocated=True, jobs=(RunningJob("7"),))}


def test_a_node_that_stays_allocated_to_no_job_is_stuck():
    finder = AllocatedToNoJob()
    assert not finder.stuck(NO_JOB, CONFIG, now=100)
    assert not finder.stuck(NO_JOB, CONFIG, now=140)
    assert finder.stuck(NO_JOB, CONFIG, now=141)["n1"].stuck_completing


def test_a_node_whose_jobs_end_during_two_different_reads_is_not():
    finder = AllocatedToNoJob()
    finder.stuck(NO_JOB, CONFIG, now=100)
    finder.stuck(WITH_JOB, CONFIG, now=200)
    assert not finder.stuck(NO_JOB, CONFIG, now=300)
