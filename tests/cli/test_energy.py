import json


def test_status_shows_the_energy_saved_once_there_is_any(lab, nodeops):
    assert "energy" not in nodeops("status").stdout
    pool = next(iter(lab.settings.pools))
    lab.store.ledger.add(lab.store.now(), {pool: {"saved kwh": 12.5}, "retired": {"saved kwh": 1}})
    assert "energy saved 13.5 kWh" in nodeops("status").stdout
    assert json.loads(nodeops("status", "--json").stdout)["pools"][pool]["energy_saved_kwh"] == 12.5
