"""A job that is requeued each time that Slurm has woken a node for it."""

from tests.system.policy.pools import alerts, why
from tests.system.power_saving.saving import (
    MAIN,
    pool,
    power_saving_cluster,
    ran_on,
    srun,
    wait_flag,
    wait_powered_down,
)


def test_its_boots_stop_without_harm_to_it_or_to_an_srun_and_it_runs_after_a_resume():
    settings = {"pools": {"p": pool("n1", price_per_hour=360)}, "policy": {"max_unused_tries": 1}}
    conf = [f"{MAIN} ResumeTimeout=20 DefMemPerCPU=100"]
    with power_saving_cluster("n1", settings, conf, cpus=2) as cluster:
        job = cluster.slurm.submit(f"touch {cluster.dir}/began; exec sleep 600")
        cluster.wait((cluster.dir / "began").exists)
        cluster.slurm.run("scontrol", "requeue", job)
        cluster.wait(lambda: f"job {job}: 1 boot that the scheduler" in alerts(cluster, "unused boots"))
        wait_powered_down(cluster, "n1")

        cluster.slurm.run("scontrol", "update", f"jobid={job}", "starttime=now")
        cluster.wait_job(job, "CONFIGURING")
        cluster.wait(lambda: "no more are booted" in why(cluster, job))
        wait_flag(cluster, "n1", "DRAIN")
        assert cluster.reason("n1") == "nodeops: unused boots"
        # It would fit beside the job, and would then fail with the node at ResumeTimeout.
        with srun(cluster) as (process, interactive):
            assert cluster.slurm.job_state(interactive) == "PENDING"
            cluster.wait_job(job, "PENDING")
            assert ran_on(process) == ["n1"]
        wait_powered_down(cluster, "n1")
        assert cluster.switched("n1") == ["on", "off"] * 2, [each.reason for each in cluster.events()]

        cluster.cli("resume")
        cluster.slurm.run("scontrol", "update", f"jobid={job}", "starttime=now")
        cluster.wait_job(job, "RUNNING")
