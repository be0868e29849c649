from datetime import date

from tests.web.seeded import Seeded


def test_amounts_add_up_by_day_and_in_all(tmp_path, redis_url):
    ledger = Seeded(tmp_path, redis_url).store.ledger
    for now in (10, 20, 86400):
        ledger.add(now, {"rack": {"saved kwh": 0.25, "busy hours": 0}})
    assert ledger.total() == {"rack": {"saved kwh": 0.75}}
    assert ledger.days([date(1970, 1, day) for day in (1, 2, 3)]) == {
        date(1970, 1, 1): {"rack": {"saved kwh": 0.5}},
        date(1970, 1, 2): {"rack": {"saved kwh": 0.25}},
    }
