"""Slurm may allocate an off node at any moment, and a drain then ends the job."""

import pytest

from nodeops.schedulers.slurm import Slurm
from nodeops.schedulers.slurm.commands import Commands
from nodeops.settings.schedulers import SlurmSettings
from tests.schedulers.slurm.rig import reconfigure, rig_of
from tests.system.power_saving.saving import CONF, MAIN

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def rig():
    nodes = ["NodeName=c[1-10] CPUs=1", "NodeName=d[1-2] CPUs=2"]
    with rig_of([f"{each} RealMemory=1000 State=CLOUD" for each in nodes], [*CONF, MAIN]) as rig:
        rig.adapter = Slurm(SlurmSettings(conf=rig.slurm.conf_path), rig.slurm.node_names)
        yield rig


def test_a_node_that_is_allocated_after_our_read_is_not_withheld(rig):
    nodes = rig.nodes("c1", "c2")
    job = rig.slurm.submit("true", "--no-requeue", "-w", "c1")
    rig.slurm.wait(lambda: rig.slurm.job_state(job) == "CONFIGURING")
    rig.adapter.withhold(nodes, "withheld")
    assert [node.drained for node in rig.nodes("c1", "c2")] == [False, True]
    assert rig.slurm.job_state(job) == "CONFIGURING"


@pytest.mark.parametrize(("taken", "free", "is_woken"), [("c7", "c8", False), ("c9", "c10", True)])
def test_a_node_that_is_not_up_and_is_allocated_after_our_read_is_not_drained(rig, taken, free, is_woken):
    if is_woken:
        rig.adapter.wake(rig.nodes(taken, free))
        rig.slurm.wait(lambda: all("POWERING_UP" in rig.slurm.node_state(name) for name in (taken, free)))
    nodes = rig.nodes(taken, free)
    job = rig.slurm.submit("true", "--no-requeue", "-w", taken)
    rig.slurm.wait(lambda: rig.slurm.job_state(job) == "CONFIGURING")
    spared = rig.adapter.drain(nodes, "shutdown")
    assert rig.slurm.job_state(job) == "CONFIGURING"
    assert (spared, rig.node(taken).drained, rig.node(free).drained) == ({taken}, False, True)


def test_a_node_that_gets_a_job_which_cannot_be_requeued_after_our_read_is_not_given_up(rig):
    first, other = (rig.slurm.submit("true", "-w", name) for name in ("d1", "d2"))
    rig.slurm.wait(lambda: all("POWERING_UP" in rig.slurm.node_state(name) for name in ("d1", "d2")))
    nodes = rig.nodes("d1", "d2")
    late = rig.slurm.submit("true", "--no-requeue", "-w", "d1")
    rig.slurm.wait(lambda: rig.slurm.job_state(late) == "CONFIGURING")
    left_alone = rig.adapter.requeue(nodes, "no capacity")
    rig.slurm.wait(lambda: rig.slurm.job_state(other) == "PENDING")
    assert [rig.slurm.job_state(job) for job in (first, late)] == ["CONFIGURING"] * 2
    assert left_alone == {"d1"}


def test_a_job_that_comes_just_before_the_drain_waits(rig, monkeypatch):
    attempt, jobs = Commands.attempt, []

    def submit_first(self, *argv, **options):
        if "State=DRAIN" in argv:
            jobs.append(rig.slurm.submit("true", "--no-requeue", "-w", "c3"))
            rig.slurm.wait(lambda: "Reason=None" not in show(jobs[0]) or rig.node("c3").busy)
            assert not rig.node("c3").reservations, "our own must not pass for an administrator's"
        return attempt(self, *argv, **options)

    def show(job):
        return rig.slurm.run("scontrol", "show", "job", job).stdout

    monkeypatch.setattr(Commands, "attempt", submit_first)
    rig.adapter.withhold(rig.nodes("c3"), "withheld")
    assert rig.node("c3").drained and rig.slurm.job_state(jobs[0]) == "PENDING"
    assert "nodeops" not in rig.slurm.run("scontrol", "show", "reservation").stdout


def test_a_job_waits_on_while_its_node_is_powered_up_again(rig):
    job = rig.slurm.submit("true", "--no-requeue", "-w", "c4")
    rig.slurm.wait(lambda: "POWERING_UP" in rig.slurm.node_state("c4"))
    rig.adapter.wake_again(rig.nodes("c4"))
    rig.slurm.wait(lambda: not rig.node("c4").power_up_pending)
    assert rig.node("c4").is_powering_up and rig.slurm.job_state(job) == "CONFIGURING"


def test_a_node_that_was_withheld_gets_a_job_after_a_reconfigure(rig):
    rig.adapter.withhold(rig.nodes("c5"), "withheld")
    rig.adapter.park(rig.nodes("c5"), "withheld")
    assert not (rig.node("c5").drained or rig.node("c5").our_reason)
    reconfigure(rig.slurm)
    job = rig.slurm.submit("true", "-w", "c5")
    rig.slurm.wait(lambda: rig.slurm.job_state(job) == "CONFIGURING")


def test_a_job_that_comes_just_before_its_node_is_set_idle_keeps_it(rig):
    rig.update("NodeName=c6", "State=DOWN", "Reason=nodeops: off")
    nodes = rig.nodes("c6")
    rig.adapter.park(nodes, "withheld")
    job = rig.slurm.submit("true", "--no-requeue", "-w", "c6")
    rig.slurm.wait(lambda: rig.slurm.job_state(job) == "CONFIGURING")
    rig.adapter.park(nodes, "withheld")
    assert rig.node("c6").allocated and rig.slurm.job_state(job) == "CONFIGURING"
