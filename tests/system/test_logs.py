import json

from tests.system.cluster import ROLES


def test_every_line_is_json_through_a_crash_of_redis_and_a_stop(make_cluster):
    cluster = make_cluster(settings={"log_format": "json"})
    note = "one\ntwo\x1b[2J"
    cluster.api("PUT", "/nodes/n1/hold", {"note": note})
    cluster.cli("start", "n1")
    cluster.wait(lambda: '"to": "booting"' in cluster.logs()["planner.log"])
    cluster.kill("redis")
    cluster.wait(lambda: cluster.logs()["planner.log"].count("Connected to") > 1)
    cluster.down()
    logs = cluster.logs()
    records = {
        name: [json.loads(line) for line in logs[f"{name}.log"].splitlines()]
        for name in ROLES.keys() - {"redis"} | {"output"}
    }
    assert any(each.get("reason", "").endswith(note) for each in records["web"])
    assert not [each for each in records["planner"] if each["logger"] == "py.warnings"]
    assert not [each for each in records["beat"] if "traceback" in each]
    assert any(each["message"].startswith("redis exited") for each in records["output"])
