"""Who decides that a node goes, and what is fixed. The tests share a cluster, each with nodes of its own."""

import pytest

from tests.system.power_saving.saving import (
    POWERED_DOWN_FLAGS,
    flags,
    pool,
    power_saving_cluster,
    ran_on,
    srun,
    update,
    wait_powered_down,
)

QUICK = "pair[1-2],held,banned,stray,stuck,repair"
SLOW = "lost,sunk,wanted"
PARTITIONS = [
    f"PartitionName=main Nodes={QUICK},{SLOW},spare[1-2] Default=YES SuspendTime=INFINITE",
    "PartitionName=finite Nodes=timed SuspendTime=4",
    "PartitionName=hasty Nodes=late SuspendTime=INFINITE ResumeTimeout=3",
    "SlurmctldParameters=power_save_interval=1",
]


@pytest.fixture(scope="module")
def cluster():
    pools = {
        "quick": pool(f"{QUICK},late"),
        "slow": pool(SLOW, idle_timeout=600),
        "spare": pool("spare[1-2]", spare_nodes=1),
        "timed": pool("timed", min_nodes=1),
    }
    with power_saving_cluster(
        f"{QUICK},{SLOW},spare[1-2],timed,late", {"pools": pools}, PARTITIONS
    ) as cluster:
        cluster.cli("start", SLOW)
        yield cluster


def ask(cluster, method, path):
    cluster.api(method, path).raise_for_status()


def causes(cluster, node):
    return [event.reason for event in cluster.events(node) if event.new == "draining"]


def test_idle_nodes_go_by_our_timer_and_are_usable_again_long_before_suspend_timeout(cluster):
    with srun(cluster, "-N2", "-w", "pair[1-2]") as (process, _):
        assert ran_on(process) == ["pair1", "pair2"]
    wait_powered_down(cluster, "pair1", "pair2")
    assert cluster.switched("pair1") == cluster.switched("pair2") == ["on", "off"]
    assert causes(cluster, "pair1") == ["idle for 1s"]


def test_a_hold_keeps_a_node_and_a_shutdown_can_be_cancelled(cluster):
    job = cluster.occupy("held")
    ask(cluster, "POST", "/nodes/held/shutdown")
    cluster.wait_drained("held")
    ask(cluster, "DELETE", "/nodes/held/shutdown")
    cluster.wait(lambda: "DRAIN" not in flags(cluster, "held"))
    ask(cluster, "DELETE", "/nodes/held/hold")
    ask(cluster, "PUT", "/nodes/held/hold")
    cluster.finish(job)
    cluster.wait_state("held", "idle")
    cluster.wait_passes(2)
    assert flags(cluster, "held") == {"IDLE", "CLOUD"} and cluster.switched("held") == ["on"]

    ask(cluster, "DELETE", "/nodes/held/hold")
    wait_powered_down(cluster, "held")


def test_a_spare_is_kept_up_and_replaced_while_a_job_has_it(cluster):
    cluster.wait_state("spare1", "idle")
    assert cluster.switched("spare2") == []
    job = cluster.occupy("spare1")
    cluster.wait_state("spare2", "idle")
    cluster.finish(job)
    wait_powered_down(cluster, "spare2")
    assert cluster.switched("spare1") == ["on"]


def test_with_a_finite_suspend_time_slurm_alone_decides(cluster):
    assert cluster.switched("timed") == []
    job = cluster.slurm.submit("true", "-p", "finite")
    cluster.wait_job(job, "COMPLETED")
    wait_powered_down(cluster, "timed")
    (cause,) = causes(cluster, "timed")
    assert "scheduler" in cause and cluster.switched("timed") == ["on", "off"]


def test_a_blacklisted_node_stays_drained_through_its_power_down(cluster):
    job = cluster.occupy("banned")
    ask(cluster, "PUT", "/blacklist/banned")
    cluster.wait_drained("banned")
    waiting = cluster.slurm.submit("true", "-w", "banned")
    cluster.finish(job)
    cluster.wait(lambda: cluster.reason("banned") == "nodeops: blacklisted")
    assert flags(cluster, "banned") == {"IDLE", "CLOUD", "POWERING_DOWN", "DRAIN"}
    assert cluster.slurm.job_state(waiting) == "PENDING" and cluster.switched("banned") == ["on", "off"]

    ask(cluster, "DELETE", "/blacklist/banned")
    cluster.wait_job(waiting, "COMPLETED")


def test_each_disagreement_between_slurm_and_the_provider_is_fixed(cluster):
    cluster.wait_state("lost", "idle")
    cluster.wait_state("sunk", "idle")
    cluster.power.delay_boot(600, "stray")
    cluster.power.on("stray")
    cluster.power.off("lost")
    update(cluster, "stuck,sunk", "State=DOWN", "Reason=nodeops: off")

    wait_powered_down(cluster, "stray", "lost", "stuck")
    cluster.wait(lambda: flags(cluster, "sunk") == {"IDLE", "CLOUD"})
    assert cluster.switched("stuck") == [] and cluster.switched("sunk") == ["on"]


def test_a_node_that_misses_resume_timeout_loses_its_machine_and_is_not_left_down(cluster):
    cluster.power.delay_boot(600, "late")

    def is_switched_on():
        # On a busy host, ResumeTimeout can pass before nodeops has booted the node. Slurm is then asked again.
        if flags(cluster, "late") == POWERED_DOWN_FLAGS and not cluster.switched("late"):
            update(cluster, "late", "State=POWER_UP")
        return cluster.switched("late")

    cluster.wait(is_switched_on)
    cluster.wait_off("late")
    wait_powered_down(cluster, "late")
    assert "ResumeTimeout" in causes(cluster, "late")[0]


def test_an_administrators_drain_is_left_alone_on_a_node_that_is_up_or_off(cluster):
    cluster.wait_state("wanted", "idle")
    update(cluster, "wanted,repair", "State=DRAIN", "Reason=ticket 7")
    cluster.cli("recycle", "wanted")
    cluster.wait_passes(2)
    assert cluster.reason("wanted") == cluster.reason("repair") == "ticket 7"
    assert flags(cluster, "repair") == POWERED_DOWN_FLAGS | {"DRAIN"} and cluster.switched("wanted") == ["on"]

    update(cluster, "wanted", "State=POWER_DOWN_ASAP", "Reason=ticket 7")
    cluster.wait_off("wanted")
