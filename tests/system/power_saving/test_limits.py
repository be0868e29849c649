"""The cluster may have two machines. Each pool is left two nodes, so Slurm can ask for more than that."""

import pytest

from tests.system.policy.pools import why
from tests.system.power_saving.saving import (
    job_field,
    pool,
    power_saving_cluster,
    ran_on,
    srun,
    wait_flag,
    wait_powered_down,
    withheld,
)


@pytest.fixture
def cluster():
    settings = {"pools": {"a": pool("a[1-3]"), "b": pool("b[1-2]")}, "limits.max_nodes": 2}
    with power_saving_cluster("a[1-3],b[1-2]", settings) as cluster:
        yield cluster


def most_at_once(cluster):
    on, most = set(), 0
    for line in cluster.power.journal():
        (on.add if line.action == "on" else on.discard)(line.node)
        most = max(most, len(on))
    return most


def test_off_nodes_are_withheld_at_a_limit_and_what_slips_past_waits_or_is_requeued(cluster):
    cluster.wait(lambda: withheld(cluster) == {"a3"})
    with cluster.gates.holding("scontrol", "*show node") as unseen:
        unseen.wait()
        first = cluster.occupy("a[1-2]", "-N2", wait=False)
        batch = cluster.slurm.submit("true", "-w", "b1")
        with srun(cluster, "-w", "b2") as (process, interactive):
            for node in ("a1", "a2", "b1", "b2"):
                wait_flag(cluster, node, "POWERING_UP")
            unseen.open()

            cluster.wait_job(first, "RUNNING")
            cluster.wait(lambda: withheld(cluster) == {"a3", "b1"})
            cluster.wait_job(batch, "PENDING")
            cluster.wait(lambda: "max_nodes 2" in job_field(cluster, batch, "k"))
            cluster.wait(lambda: "max_nodes 2" in why(cluster, "b2"))
            assert cluster.slurm.job_state(interactive) == "CONFIGURING"
            cluster.finish(first)
            assert ran_on(process) == ["b2"]

    cluster.wait_job(batch, "COMPLETED")
    wait_powered_down(cluster, "a1", "a2", "b1", "b2")
    assert cluster.restarts(batch) == 1 and most_at_once(cluster) == 2


def test_a_node_that_was_resumed_while_off_runs_a_job_after_a_restart_of_slurmctld(cluster):
    cluster.wait(lambda: withheld(cluster) == {"a3"})
    cluster.slurm.run("scontrol", "update", "NodeName=b1", "State=DRAIN", "Reason=repair")
    cluster.slurm.run("scontrol", "update", "NodeName=b1", "State=RESUME")
    cluster.slurm.stop_controller()
    cluster.slurm.start_controller()
    cluster.wait_job(cluster.slurm.submit("true", "-w", "b1"), "COMPLETED")
