"""Machines are up for what is known to be coming, and for what the forecast expects."""

import time

from tests.system.policy.pools import cluster_of, machines, why

BOOT_TIME = 8


def when(cluster, node, state):
    return next(event.time for event in cluster.events(node) if event.new == state != event.old)


def test_a_job_with_a_begin_time_and_a_reservation_find_their_machines_up_and_not_much_sooner():
    pools = {"job": (1, {"boot_time": BOOT_TIME}), "course": (2, {"boot_time": BOOT_TIME})}
    with cluster_of(pools) as cluster:
        cluster.power.delay_boot(3, "job1", "course1")
        begins_at = int(time.time()) + 20
        job = cluster.occupy(None, "-p", "job", "--begin=now+20", wait=False)
        terms = "ReservationName=course Nodes=course1 Users=root StartTime=now+20 Duration=5"
        cluster.slurm.run("scontrol", "create", "reservation", *terms.split())

        cluster.wait_job(job, "RUNNING")

        for node in ("job1", "course1"):
            assert when(cluster, node, "booting") > begins_at - 2 * BOOT_TIME
            assert when(cluster, node, "booting") < begins_at
            assert cluster.switched(node) == ["on"]
        assert cluster.state("course2") == "off"
        reasons = [event.reason for event in cluster.events() if event.new == "booting" != event.old]
        assert sorted(reasons) == [
            f"needed for job {job}, whose begin time is near",
            "needed for reservation course, which is about to begin",
        ]


def test_auto_credits_a_job_between_two_polls_to_the_cheapest_pool_and_remembers_it_after_a_restart():
    auto = {"idle_timeout": "auto", "wait_weight": 10_000}
    pools = {"cheap": (1, auto | {"price_per_hour": 1}), "expensive": (1, auto | {"price_per_hour": 9})}
    with cluster_of(pools, ["PartitionName=both Nodes=cheap1,expensive1"]) as cluster:
        cluster.cli("start", "expensive1")
        cluster.wait_state("expensive1", "idle")
        with cluster.gates.holding("squeue"):
            cluster.wait_job(cluster.slurm.submit("true", "-p", "both"), "COMPLETED")

        cluster.wait_state("cheap1", "idle")
        cluster.wait(lambda: "kept ready: about" in why(cluster, "cheap1"))
        assert "kept ready" not in why(cluster, "expensive1")

        cluster.down()
        cluster.up()
        cluster.wait_passes()
        assert "kept ready: about" in why(cluster, "cheap1")
        assert machines(cluster, "cheap") == {"cheap1"}
