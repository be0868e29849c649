import requests

from tests.system.clouds.rig import cloud_cluster

NODES = ["NodeName=n[1-2] CPUs=2 RealMemory=1000"]


def settings(cloud):
    pool = {"provider": "cloud", "nodes": "n1", "idle_timeout": "1h", "launch": cloud.launch_settings()}
    return {"pools": {"main": pool}}


def alerts(cluster):
    return " ".join(alert["text"] for alert in cluster.get("/status")["alerts"])


def test_settings_change_while_a_job_runs():
    with cloud_cluster("ec2", NODES, settings) as cluster:
        (job,) = cluster.occupy_each("n1")
        since = cluster.record("n1").since

        (cluster.dir / "viewer").write_text("a-token-that-is-long-enough-to-do")
        changes = {"pools.main.nodes": "n[1-2]", "pools.main.min_nodes": 2}
        cluster.configure(changes | {"web.tokens.viewer.file": "viewer"})
        cluster.wait_state("n2", "idle")
        headers = {"Authorization": "Bearer a-token-that-is-long-enough-to-do"}
        assert requests.get(f"{cluster.url}/api/v1/nodes/n2", headers=headers, timeout=15).ok

        cluster.config.write_text(cluster.config.read_text().replace("min_nodes", "min_nodez"))
        cluster.wait(lambda: "min_nodez" in alerts(cluster))
        cluster.kill("planner")
        cluster.wait_passes(1)
        assert cluster.get("/status")["pools"]["main"]["min_nodes"] == 2
        assert "the last good one stays in force" in alerts(cluster)

        small, large = cluster.cloud.types
        cluster.configure({"pools.main.launch": cluster.cloud.launch_settings(large)})

        def types():
            return {each.node: each.type for each in list(cluster.cloud.instances.values())}

        cluster.wait(lambda: types() == {"n1": small, "n2": large})
        assert "min_nodez" not in alerts(cluster)
        assert cluster.record("n1").since == since
        assert cluster.get("/nodes/n1")["recycle"]

        cluster.finish(job)
        cluster.wait(lambda: types() == {"n1": large, "n2": large})
        assert cluster.restarts(job) == 0
        assert [event.reason for event in cluster.events()].count("new settings are in force") == 2
