"""The whole service under accounting limits."""

import pytest

from tests.accounting import AccountedSlurm
from tests.system.cluster import Cluster

NODES = ["NodeName=n[1-4] CPUs=1 RealMemory=1000", "NodeName=g1 CPUs=1 RealMemory=1000 Gres=gpu:1"]
FILES = {"gres.conf": "NodeName=g1 Name=gpu File=/dev/null\n"}


@pytest.fixture(scope="module")
def site():
    cluster = Cluster(start=False)
    cluster.slurm = AccountedSlurm(NODES, ["GresTypes=gpu"], files=FILES)
    with cluster:
        cluster.slurm.add_qos("narrow", "MaxTRESPerJob=node=2")
        cluster.slurm.add_account("spent", "GrpTRESMins=cpu=0")
        cluster.slurm.add_account("lab", "QOS=normal,narrow", "MaxJobs=2")
        cluster.up()
        cluster.wait_parked(*cluster.slurm.node_names)
        yield cluster


def boots(cluster):
    return [line.node for line in cluster.power.journal() if line.action == "on"]


def test_only_the_jobs_that_limits_allow_get_nodes(site):
    gpu_job = site.occupy(None, "-A", "spent", "--gres=gpu:1", wait=False)
    wide_job = site.occupy(None, "-A", "lab", "-q", "narrow", "-N3", wait=False)
    site.wait_passes()
    assert boots(site) == []
    assert "GrpTRESMins=cpu=0 of account spent" in site.cli("why", gpu_job).stdout
    assert "MaxTRESPerJob=node=2 of QOS narrow" in site.cli("why", wide_job).stdout

    array = site.occupy(None, "-A", "lab", "--array=1-10", wait=False)
    site.wait_job(f"{array}_2", "RUNNING")
    site.wait_passes()
    assert len(boots(site)) == 2
    assert "MaxJobs=2 of user" in site.cli("why", array).stdout

    site.slurm.sacctmgr("modify", "account", "spent", "set", "GrpTRESMins=cpu=-1")
    site.wait_job(gpu_job, "RUNNING")
    assert boots(site)[2:] == ["g1"]
