"""Parking a queue pool's CLOUD node lifts DOWN for a moment, in which Slurm must not give it a job."""

import os

import pytest

from nodeops.errors import SchedulerError
from nodeops.model import CloudState, Power
from nodeops.schedulers.slurm.commands import Commands
from tests.accounting import AccountedSlurm
from tests.schedulers.slurm.rig import Rig
from tests.system.power_saving.saving import CONF, MAIN

pytestmark = pytest.mark.slow

WITHOUT_AN_ASSOCIATION = 1


@pytest.fixture(scope="module")
def rig():
    with AccountedSlurm(["NodeName=c[1-4] CPUs=1 RealMemory=1000 State=CLOUD"], [*CONF, MAIN]) as slurm:
        yield Rig(slurm)


@pytest.mark.parametrize(("node", "change", "drained"), [("c1", "park", False), ("c2", "withhold", True)])
def test_a_job_that_comes_just_before_the_node_is_set_down_waits(rig, monkeypatch, node, change, drained):
    rig.slurm.start_node(node)
    rig.slurm.power.off(node)
    step = getattr(rig.adapter, change)
    step(rig.nodes(node), "off")
    rig.slurm.wait(lambda: rig.node(node).cloud is CloudState.POWERING_DOWN)
    attempt, jobs = Commands.attempt, []

    def submit_first(self, *argv, **options):
        if not jobs and not {"State=DOWN", "State=DRAIN"}.isdisjoint(argv):
            jobs.append(rig.slurm.submit("true", "--no-requeue", "-w", node))
            rig.slurm.wait(lambda: "Reason=None" not in show(jobs[0]) or rig.node(node).busy)
        return attempt(self, *argv, **options)

    def show(job):
        return rig.slurm.run("scontrol", "show", "job", job).stdout

    monkeypatch.setattr(Commands, "attempt", submit_first)
    # SlurmUser seldom has one, and Slurm makes no reservation for such a user.
    monkeypatch.setattr(os, "geteuid", lambda: WITHOUT_AN_ASSOCIATION)
    step(rig.nodes(node), "off")

    parked = rig.node(node)
    assert (parked.cloud, parked.down, parked.drained, parked.our_reason) == (
        CloudState.POWERED_DOWN,
        True,
        drained,
        "off",
    )
    assert rig.slurm.job_state(jobs[0]) == "PENDING"
    assert "nodeops" not in rig.slurm.run("scontrol", "show", "reservation").stdout


def test_a_node_that_is_allocated_after_our_read_is_not_set_down(rig):
    nodes = rig.nodes("c3")
    job = rig.slurm.submit("true", "--no-requeue", "-w", "c3")
    rig.slurm.wait(lambda: rig.slurm.job_state(job) == "CONFIGURING")
    rig.adapter.park(nodes, "off")
    rig.slurm.wait(lambda: rig.node("c3").power is Power.POWERING_UP)
    assert rig.slurm.job_state(job) == "CONFIGURING"


def test_a_node_gets_no_job_if_its_resume_is_carried_out_but_times_out(rig, monkeypatch):
    rig.slurm.start_node("c4")
    rig.slurm.power.off("c4")
    rig.adapter.park(rig.nodes("c4"), "off")
    rig.slurm.wait(lambda: rig.node("c4").cloud is CloudState.POWERING_DOWN)
    attempt = Commands.attempt

    def lose_the_reply(self, *argv, **options):
        result = attempt(self, *argv, **options)
        if "State=RESUME" in argv:
            raise SchedulerError("scontrol timed out")
        return result

    monkeypatch.setattr(Commands, "attempt", lose_the_reply)
    with pytest.raises(SchedulerError):
        rig.adapter.park(rig.nodes("c4"), "off")

    job = rig.slurm.submit("true", "--no-requeue", "-w", "c4")
    rig.slurm.wait(
        lambda: (
            "Reason=None" not in rig.slurm.run("scontrol", "show", "job", job).stdout or rig.node("c4").busy
        )
    )
    assert rig.slurm.job_state(job) == "PENDING"
