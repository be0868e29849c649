"""The counts that monitors read, as real failures raise them."""

import sys

import requests

ERRORS = (
    "list_nodes_errors",
    "create_node_errors",
    "destroy_node_errors",
    "boot_failures",
    "actor_exceptions",
)


def test_each_kind_of_failure_is_counted(make_cluster):
    cluster = make_cluster(settings={"pools.main.nodes": "n1"})

    def status():
        return requests.get(f"{cluster.url}/status.json", timeout=15).json()

    assert [status()[name] for name in (*ERRORS, "nodes_wish")] == [0] * 6
    with cluster.gates.failing("list"):
        cluster.wait(lambda: status()["list_nodes_errors"])
    cluster.wait(cluster.healthy)

    with cluster.gates.holding("start") as gate:
        job = cluster.occupy(wait=False)
        gate.wait()
        cluster.wait(lambda: status()["nodes_wish"] == 1)
        cluster.slurm.run("scancel", str(job))
        cluster.wait(lambda: status()["nodes_wish"] == 0)
        gate.drop()
    cluster.wait(lambda: status()["create_node_errors"] == status()["boot_failures"] == 1)
    cluster.wait_off("n1")
    assert [status()[name] for name in ERRORS[1:]] == [1, 0, 1, 0]

    cluster.api("PUT", "/nodes/n1/hold")
    cluster.api("POST", "/nodes/n1/start")
    cluster.wait_state("n1", "idle")
    with cluster.gates.failing("stop"):
        cluster.api("POST", "/nodes/n1/shutdown")
        cluster.wait(lambda: status()["destroy_node_errors"])

    cluster.expect_traceback("TypeError")
    cluster.spawn(
        sys.executable, "-m", "celery", "-A", "tasks", "call", "nodeops.poll_provider", "-a", "[[]]"
    )
    cluster.wait(lambda: status()["actor_exceptions"] == 1)
