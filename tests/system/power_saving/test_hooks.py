"""The hooks as a real Slurm calls them.

nodeops polls only once a minute here, so a boot within PROMPT seconds, time after time, is the hooks' doing.
Slurm's log says whether a job was started by the end of its prolog, or by Slurm's own check every 30 s.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.hooks.rig import hooked_cluster, waiting_prologs

PROMPT = 25
NODES = ["NodeName=c[1-8],x[1-4],other1 CPUs=1 RealMemory=1000 State=CLOUD"]
PARTITIONS = [
    "PartitionName=main Nodes=c[1-8],other1 Default=YES SuspendTime=INFINITE",
    "PartitionName=once Nodes=x[1-4] SuspendTime=INFINITE OverSubscribe=EXCLUSIVE",
]
SETTINGS = {
    "poll_interval": 60,
    "pools.main": {"provider": "switch", "nodes": "c[1-8]", "demand": "scheduler"},
    "pools.once": {"provider": "switch", "nodes": "x[1-4]", "demand": "scheduler", "exclusive": True},
}


@pytest.fixture(scope="module")
def running():
    settings = SETTINGS | {"pools.once.spare_nodes": 1}
    with hooked_cluster(
        NODES, PARTITIONS, settings, ("resume", "suspend", "resume-fail", "prolog")
    ) as cluster:
        cluster.up()
        yield cluster


@pytest.fixture(scope="module")
def stopped():
    """nodeops never runs here: the test throws the switches."""
    with hooked_cluster(NODES, PARTITIONS, SETTINGS) as cluster:
        yield cluster


def submit(cluster, nodes, *options):
    return cluster.occupy(nodes, *options, wait=False)


def wait_asked_for(cluster, *nodes):
    cluster.wait(lambda: all("POWERING_UP" in cluster.slurm.node_state(node) for node in nodes))


def wait_started_by_prolog(cluster, job):
    cluster.wait_job(job, "RUNNING", PROMPT)
    log = cluster.slurm.dir / "slurmctld.log"
    assert f"prolog_running_decr: Configuration for JobId={job} is complete" in log.read_text()


def has_power_down_asap(cluster, node):
    return {"DRAIN", "POWER_DOWN"} <= cluster.slurm.node_state(node)


def test_sbatch_and_srun_start_promptly_on_one_node_or_two(running):
    with ThreadPoolExecutor() as threads:
        srun = threads.submit(
            running.slurm.run, "srun", "-w", "c[1-2]", "printenv", "SLURMD_NODENAME", timeout=PROMPT
        )
        for job in [submit(running, "c3"), submit(running, "c[4-5]")]:
            wait_started_by_prolog(running, job)
            running.finish(job)
    assert sorted(srun.result().stdout.split()) == ["c1", "c2"]


def test_an_exclusive_spare_serves_one_job_although_the_epilog_is_lost(running):
    (spare,) = running.wait(
        lambda: [node for node in ("x1", "x2", "x3", "x4") if running.state(node) == "idle"], 90
    )
    first = running.occupy(spare, "-p", "once")
    assert has_power_down_asap(running, spare)
    second = submit(running, spare, "-p", "once")
    running.finish(first)
    running.wait_job(second, "RUNNING")
    assert running.switched(spare) == ["on", "off", "on"]
    running.finish(second)


def test_a_job_waits_for_its_last_node_and_no_longer_while_nodeops_is_stopped(stopped):
    job = submit(stopped, "c[1-2]")
    wait_asked_for(stopped, "c1", "c2")
    stopped.slurm.start_node("c1")
    stopped.slurm.start_node("c2", wait=False)  # It pauses for a second first.
    wait_started_by_prolog(stopped, job)
    stopped.finish(job)
    again = submit(stopped, "c1")
    stopped.wait_job(again, "RUNNING", PROMPT)
    stopped.finish(again)
    assert stopped.restarts(job) == stopped.restarts(again) == 0
    assert "nodeops is not running" in (stopped.dir / "hooks.log").read_text()


def test_no_prolog_waits_for_a_node_that_is_not_ours(stopped):
    ours, other = submit(stopped, "c3"), submit(stopped, "other1")
    wait_asked_for(stopped, "c3", "other1")
    stopped.wait(lambda: waiting_prologs(stopped.config).keys() == {ours}, PROMPT)
    assert stopped.slurm.job_state(other) == "CONFIGURING"
    stopped.slurm.run("scancel", ours, other)


@pytest.mark.parametrize(
    ("node", "command"),
    [
        ("c4", "scancel {job}"),
        ("c5", "scontrol update NodeName=c5 State=POWER_DOWN_FORCE"),
        ("c6", "scontrol update NodeName=c6 State=DOWN Reason=broken"),
    ],
)
def test_the_prolog_ends_when_its_job_loses_the_node(stopped, node, command):
    job = submit(stopped, node)
    wait_asked_for(stopped, node)
    stopped.wait(lambda: job in waiting_prologs(stopped.config))
    stopped.slurm.run(*command.format(job=job).split())
    stopped.wait(lambda: job not in waiting_prologs(stopped.config))
    stopped.slurm.run("scancel", job, check=False)


def test_exclusive_nodes_get_power_down_asap_and_are_waited_for_while_nodeops_is_stopped(stopped):
    job = submit(stopped, "x[1-2]", "-p", "once")
    stopped.wait(lambda: has_power_down_asap(stopped, "x1") and has_power_down_asap(stopped, "x2"))
    stopped.slurm.start_node("x1")
    assert job in waiting_prologs(stopped.config)
    stopped.slurm.start_node("x2")
    wait_started_by_prolog(stopped, job)
    assert (stopped.reason("x1"), stopped.restarts(job)) == ("nodeops: exclusive", 0)
    second = submit(stopped, "x1", "-p", "once")
    stopped.finish(job)
    stopped.wait(lambda: "POWERING_DOWN" in stopped.slurm.node_state("x1"))
    assert stopped.slurm.job_state(second) == "PENDING"


def test_an_exclusive_node_that_is_already_up_gets_power_down_asap_while_nodeops_is_stopped(stopped):
    stopped.slurm.run("scontrol", "update", "NodeName=x3", "State=POWER_UP")
    wait_asked_for(stopped, "x3")
    stopped.slurm.start_node("x3")
    job = stopped.occupy("x3", "-p", "once")
    assert has_power_down_asap(stopped, "x3")
    stopped.finish(job)
