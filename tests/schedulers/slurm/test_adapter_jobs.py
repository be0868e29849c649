"""Jobs that hold nodes, and evicting them, on a real Slurm."""

import getpass
import time

import pytest
from msgspec.structs import replace

from nodeops.model import Gres, JobNames, RunningJob
from tests.schedulers.slurm.rig import rig_of
from tests.waiting import wait_for

pytestmark = pytest.mark.slow

EPILOG = "#!/bin/sh\nwhile [ -e {dir}/linger ]; do /bin/sleep 0.1; done\n"


@pytest.fixture(scope="module")
def shared():
    nodes = ["NodeName=n[1-2] CPUs=4 RealMemory=1000 Gres=fpga:2"]
    conf = ["Epilog={dir}/epilog", "Licenses=solver:1", "GresTypes=fpga"]
    with rig_of(
        nodes, conf, files={"epilog": EPILOG, "gres.conf": "Name=fpga Count=2 Flags=CountOnly\n"}
    ) as rig:
        rig.slurm.start_node("n1")
        rig.slurm.start_node("n2")
        yield rig


@pytest.fixture
def rig(shared):
    yield shared
    shared.slurm.run("scancel", "--me")
    wait_for(lambda: not shared.slurm.run("squeue", "-h").stdout)
    shared.update("NodeName=n[1-2]", "State=IDLE")
    # A node that has been resumed gets no job until it has answered a ping.
    wait_for(lambda: shared.slurm.node_state("n1") == shared.slurm.node_state("n2") == {"IDLE"})


def jobs_on(rig, name):
    """By `inspect`, which must agree with `read`."""
    light, whole = rig.node(name).jobs, rig.adapter.read().nodes[name].jobs
    assert light == whole
    return [job.id for job in light]


def test_a_running_job_shows_on_its_nodes_with_what_it_uses(rig):
    name = "a|b\n7|RUNNING|n1 JobState=PENDING é"
    before = int(time.time())
    job = rig.running("-N2", "-c2", "--mem=300", "--gres=fpga", "--no-requeue", "-J", name)
    user = rig.slurm.run("id", "-un").stdout.strip()
    for node in rig.nodes():
        started_at = node.jobs[0].started_at
        assert before <= started_at <= time.time()
        assert node.jobs == (RunningJob(job, name, user, requeueable=False, started_at=started_at),)
        assert (node.used_cpus, node.used_memory_mb, node.used_gres) == (2, 300, (Gres("fpga", 1),))


def test_an_exclusive_job_uses_every_cpu(rig):
    rig.running("-wn1", "--exclusive")
    assert rig.node("n1").used_cpus == 4


def test_a_suspended_job_keeps_its_node_busy_and_its_memory(rig):
    job = rig.running("-wn1", "--mem=300")
    rig.slurm.run("scontrol", "suspend", job)
    assert jobs_on(rig, "n1") == [job]
    assert rig.node("n1").used_memory_mb == 300


def test_a_stopped_job_keeps_its_node_busy(rig):
    # A job is RUNNING before slurmd has launched its script, and a signal that comes in between is lost.
    launched = rig.slurm.dir / "launched"
    job = rig.slurm.submit(f"touch {launched}; sleep 600", "-wn1")
    wait_for(launched.exists)
    rig.slurm.run("scancel", "--signal=STOP", job)
    wait_for(lambda: rig.slurm.job_state(job) == "STOPPED")
    assert jobs_on(rig, "n1") == [job]


def test_a_completing_job_keeps_its_node_busy(rig):
    (linger := rig.slurm.dir / "linger").touch()
    job = rig.slurm.submit("true", "-wn1")
    wait_for(lambda: rig.slurm.job_state(job) == "COMPLETING")
    assert jobs_on(rig, "n1") == [job]
    linger.unlink()
    wait_for(lambda: not rig.node("n1").busy)
    assert rig.node("n1").last_busy >= int(rig.node("n1").registration)


def test_running_tasks_count_against_their_arrays_throttle(rig):
    job = rig.slurm.submit("sleep 600", "-a", "1-9%3", "-wn1", "-c2")
    wait_for(lambda: len(rig.node("n1").jobs) == 2)
    assert sorted(jobs_on(rig, "n1")) == [f"{job}_1", f"{job}_2"]
    _, waiting = rig.wanted(job)
    assert (waiting.count, waiting.pending) == (1, 7)
    rig.update(f"JobId={job}", "ArrayTaskThrottle=2")
    assert "as many tasks as it may" in rig.obstacle(job)


def test_a_job_short_of_a_licence_is_blocked_though_its_node_is_down(rig):
    rig.running("-wn1", "-Lsolver")
    rig.adapter.withhold(rig.nodes("n2"), "off")
    assert "licences" in rig.obstacle(rig.slurm.submit("true", "-wn2", "-Lsolver"))


def test_a_drain_lets_a_job_run_on_and_admit_undoes_it(rig):
    job = rig.running("-wn1")
    rig.adapter.drain(rig.nodes("n1"), "idle")
    node = rig.node("n1")
    assert (node.up, node.drained, node.our_reason, node.busy) == (True, True, "idle", True)
    rig.adapter.admit([node])
    rig.adapter.admit([node])
    node = rig.node("n1")
    assert (node.up, node.drained, node.our_reason, node.allocated) == (True, False, "", True)
    assert rig.slurm.job_state(job) == "RUNNING"


@pytest.mark.parametrize("options", ["-N1", "-N2", "-a1-4 -c4", "-n1 : -n1"])
def test_evicted_jobs_want_nodes_again_long_before_slurms_two_minutes(rig, options):
    job = rig.slurm.submit("sleep 600", *options.split())
    wait_for(lambda: rig.node("n1").jobs)
    rig.adapter.drain(rig.nodes(), "force")
    rig.adapter.evict(rig.nodes("n1"), "force")
    wait_for(lambda: not rig.node("n1").busy, 5)
    assert (rig.node("n1").drained, rig.node("n1").our_reason) == (True, "force")
    # It has only just started, so it waits for three times MessageTimeout.
    wait_for(lambda: rig.wanted(job) and not rig.adapter.read().queue.blocked, 30)


def test_a_job_that_has_run_for_a_while_on_a_dead_node_wants_a_node_again_at_once(rig):
    job = rig.running("-wn2")
    rig.slurm.stop_node("n2")
    assert rig.adapter.answering(rig.nodes()) == {"n1"}
    node = rig.node("n2")
    earlier = replace(node.jobs[0], started_at=node.jobs[0].started_at - 60)
    rig.adapter.evict([replace(node, jobs=(earlier,))], "vanished")
    wait_for(lambda: not rig.node("n2").busy and rig.wanted(job), 5)
    rig.slurm.start_node("n2")


def test_eviction_keeps_an_administrators_reason(rig):
    rig.running("-wn1")
    rig.update("NodeName=n1", "State=DRAIN", 'Reason=bad "DIMM"\nticket 7')
    rig.adapter.evict(rig.nodes("n1"), "force")
    wait_for(lambda: not rig.node("n1").busy, 5)
    assert (rig.node("n1").drained, rig.node("n1").admin_action) == (True, 'bad "DIMM"\nticket 7')


def test_a_running_job_is_not_cancelled(rig):
    job = rig.running()
    rig.adapter.cancel_job(job, "impossible")
    assert rig.slurm.job_state(job) == "RUNNING"


def test_a_configuring_job_keeps_its_node_busy():
    power = [
        "ResumeProgram={dir}/nothing",
        "SuspendProgram={dir}/nothing",
        "SuspendTime=600",
        "PrivateData=cloud",
    ]
    with rig_of(
        ["NodeName=c1 State=CLOUD"], [*power, "DefMemPerCPU=1"], files={"nothing": "#!/bin/sh\n"}
    ) as rig:
        assert (rig.node("c1").up, rig.node("c1").admin_action) == (False, "")
        job = rig.slurm.submit("true")
        wait_for(lambda: rig.slurm.job_state(job) == "CONFIGURING")
        assert jobs_on(rig, "c1") == [job]
        assert not rig.node("c1").up


def test_a_pending_job_has_its_user_and_its_name_whatever_that_holds(rig):
    rig.running("-J", "not pending")
    odd = 'a|b\n"c" <é> \x1b[0m'
    job = rig.slurm.submit("true", "--hold", "-J", odd)
    array = rig.slurm.submit("true", "--hold", "--array=1-500%3", "-J", "x" * 300)
    view, me = rig.adapter.read(), getpass.getuser()
    assert view.job_names == JobNames((job, f"{array}_[1-500%3]"), (me, me), (odd, "x" * 200))
    assert view.queue.array_tasks == {array: 500}
