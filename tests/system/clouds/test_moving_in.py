"""From another manager to nodeops and back, on a fake cloud with real Slurm."""

import json
import re

import pytest
import requests

from tests.system.clouds.rig import cloud_cluster

NODES = ["NodeName=n[1-4] CPUs=1 RealMemory=1000"]
READS = {"list", "login"}


def settings(cloud):
    pool = {"provider": "cloud", "nodes": "n[1-4]", "idle_timeout": 1, "price_per_hour": 1}
    return {"pools": {"main": pool | {"launch": cloud.launch_settings()}}}


def slurms_state(cluster):
    columns = "NodeList:|,StateComplete:|,Reason:|,Weight:|,NodeAddr:|"
    return cluster.slurm.run("sinfo", "-h", "-N", "-O", columns).stdout.replace("+not_responding", "")


def overview(cluster):
    with requests.Session() as browser:
        form = browser.get(f"{cluster.url}/login", timeout=15).text
        csrf = re.search(r'name="csrf_token" value="([^"]+)"', form)[1]
        fields = {"csrf_token": csrf, "token": cluster.settings.token_file.read_text().strip()}
        return browser.post(f"{cluster.url}/login", fields, timeout=15).text


def answer(cluster, *words):
    return json.loads(cluster.cli(*words, "--json").stdout)


@pytest.mark.timeout(480)
def test_a_job_survives_the_dry_run_adoption_the_switch_and_a_handback():
    with cloud_cluster("gce", NODES, settings, start=False) as cluster:
        cloud, slurm = cluster.cloud, cluster.slurm
        old = [cloud.add_old("n1", name="n1"), cloud.add_old("n2", host="n2.lab.test")]
        slurm.run("scontrol", "update", "NodeName=n4", "State=DRAIN", "Reason=bad disk")
        job = cluster.occupy("n1")
        cluster.wait(lambda: slurm.node_state("n2") == {"IDLE"})
        waiting = cluster.occupy("n3", wait=False)
        before = slurms_state(cluster)

        cluster.up("--dry-run")
        would = {("start", "n3"), ("shut down", "n2")}
        cluster.wait(lambda: {(e["action"], e["nodes"]) for e in cluster.get("/status")["would"]} == would)
        assert "nodeops adopt 'n[1-2]'" in cluster.cli("status").stdout
        page = overview(cluster)
        assert (
            "Dry run" in page and "Start n3" in page and "Shut down n2" in page and "formaction" not in page
        )
        assert "dry run" in cluster.cli("shutdown", "--force", "n1", check=False).stderr
        assert set(cloud.calls) <= READS and slurms_state(cluster) == before
        slurm.run("scancel", waiting)
        cluster.down()

        # Too early: the idle instance is neither marked down nor replaced.
        cluster.up()
        cluster.wait(lambda: "its daemon answers" in cluster.record("n2").reason)
        assert slurm.node_state("n2") == {"IDLE"} and cloud.made == old
        assert [alert["kind"] for alert in cluster.get("/status")["alerts"]] == ["adopt"]

        results = [each["result"] for each in answer(cluster, "adopt", "n[1-3]")["items"]]
        assert results == ["adopted", "adopted", "not_needed"]
        cluster.wait(lambda: cloud.nodes() == ["n1"])
        cluster.wait_state("n1", "busy")

        cluster.api("POST", "/nodes/n1/shutdown")
        cluster.wait_drained("n1")
        report = answer(cluster, "handback")
        assert report["cancelled"] == ["n1"] and "n1" in report["lifted"]
        assert [each["name"] for each in report["left"]] == ["n2", "n3"]
        assert [each["id"] for each in report["machines"]] == ["n1"]
        assert "DRAIN" not in slurm.node_state("n1") and cluster.reason("n4") == "bad disk"
        assert cluster.is_parked("n2") and "handed back" in cluster.health().text

        cluster.down()
        slurm.run("scontrol", "update", "NodeName=n1", "State=DRAIN", "Reason=nodeops: shutdown (idle)")
        said = cluster.cli("handback").stdout
        assert "drains lifted: n1" in said and "scontrol update NodeName=n[2-3] State=RESUME" in said

        cluster.cli("handback", "--undo")
        cluster.up()
        cluster.finish(job)
        cluster.wait(lambda: cloud.nodes() == [])
        assert cluster.restarts(job) == 0 and cloud.made == old
