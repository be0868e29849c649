"""A job that is requeued each time that Slurm has woken a node for it."""

from tests.system.policy.pools import alerts, why
from tests.system.power_saving.saving import MAIN, pool, saving_cluster, wait_asleep


def test_its_boots_stop_and_it_survives_resume_timeout_and_runs_after_a_resume():
    settings = {"pools": {"p": pool("n1", price_per_hour=360)}, "policy": {"max_unused_tries": 1}}
    with saving_cluster("n1", settings, [f"{MAIN} ResumeTimeout=20"]) as cluster:
        job = cluster.occupy()
        cluster.slurm.run("scontrol", "requeue", job)
        cluster.wait(lambda: f"job {job}: 1 boot that the scheduler" in alerts(cluster, "unused boots"))
        wait_asleep(cluster, "n1")

        cluster.slurm.run("scontrol", "update", f"jobid={job}", "starttime=now")
        cluster.wait_job(job, "CONFIGURING")
        cluster.wait(lambda: "no more are booted" in why(cluster, job))
        cluster.wait_job(job, "PENDING")
        wait_asleep(cluster, "n1")
        assert cluster.switched("n1") == ["on", "off"]

        cluster.cli("resume")
        cluster.slurm.run("scontrol", "update", f"jobid={job}", "starttime=now")
        cluster.wait_job(job, "RUNNING")
