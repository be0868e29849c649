"""The weights that `nodeops slurm-conf` prints, with the limit that the manual gives for an account."""

import re

from tests.accounting import AccountedSlurm
from tests.system.cluster import Cluster

NODES = ["NodeName=n1 CPUs=4 RealMemory=4000 Gres=gpu:2"]
CONF = [
    "GresTypes=gpu",
    "AccountingStorageEnforce=safe",
    "PriorityType=priority/multifactor",
    "PriorityDecayHalfLife=0",
    "PriorityUsageResetPeriod=MONTHLY",
]
GRES = "NodeName=n1 Name=gpu File=/dev/null,/dev/zero\n"
# The whole machine costs 1 a minute, and the account may spend 2.
SETTINGS = {"pools.main.price_per_hour": 60}
LIMIT = "GrpTRESMins=billing=2000000"
TOO_EXPENSIVE = ["-c2 -t5", "--mem=3000 -t3", "--gres=gpu:1 -t5", "--exclusive -t3", "-c1"]


def test_slurm_holds_back_a_job_that_could_pass_its_accounts_limit_and_nodeops_boots_nothing_for_it():
    slurm = AccountedSlurm(NODES, CONF, files={"gres.conf": GRES})
    with Cluster(slurm=slurm, settings=SETTINGS, start=False) as cluster:
        *_, billing = cluster.cli("slurm-conf").stdout.split("\n\n")
        slurm.stop_controller()
        slurm.conf_path.write_text(re.sub("(?m)^PartitionName=.*\n", "", slurm.conf_path.read_text()))
        with slurm.conf_path.open("a") as conf:
            conf.write(re.sub(r"(?m)^#(?=\w)", "", billing))
        slurm.start_controller()
        slurm.add_account("physics", LIMIT)
        too_expensive = [slurm.submit("true", "-Aphysics", *options.split()) for options in TOO_EXPENSIVE]
        cluster.up()
        cluster.wait_parked("n1")
        cluster.wait_passes()
        assert cluster.switched("n1") == []
        for job in too_expensive:
            assert "would exceed GrpTRESMins=billing=2000000" in cluster.cli("why", job).stdout

        # This could cost exactly 2. Once it has a node, Slurm gives its own verdict on the others.
        slurm.run("scancel", *too_expensive[1:])
        fits = cluster.occupy(None, "-Aphysics", "--gres=gpu:1", "-t4")
        assert "billing=500000" in slurm.run("squeue", "-hj", fits, "-Otres-alloc:").stdout
        reason = ("squeue", "-hj", too_expensive[0], "-o%r")
        cluster.wait(lambda: slurm.run(*reason).stdout.strip() == "AssocGrpBillingMinutes")
        cluster.wait_passes(2)
        cluster.finish(fits)
        cluster.wait_off("n1")

        again = slurm.submit("true", "-Aphysics", "-c2", "-t4")
        cluster.wait_parked("n1")
        cluster.wait_passes()
        assert (slurm.job_state(again), cluster.switched("n1")) == ("PENDING", ["on", "off"])
        slurm.sacctmgr("modify", "account", "physics", "set", "GrpTRESMins=billing=2400000")
        cluster.wait_job(again, "COMPLETED", timeout=90)
        assert slurm.job_state(too_expensive[0]) == "PENDING"
