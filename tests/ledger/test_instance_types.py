"""Each machine is booked at the price of its own type. A second costs 1 on the first, and 2 on the second."""

import json

import pytest

from nodeops.errors import NodeopsError
from nodeops.ledger import database, tables
from tests.fuzz.site import TYPES, Pool, Site
from tests.ledger.test_backup import assert_true, restore, save
from tests.ledger.world import HOUR, PRICE, about


@pytest.fixture
def world(start):
    """It has a job on a machine of each of the two types."""
    world = start(site=Site({"a": Pool(size=2, price=PRICE, fallbacks=1)}))
    world.scheduler.has_accounting = True
    world.run_job()
    world.run_short_of(TYPES[0])
    world.run_job()
    world.settle()
    assert [machine.type for machine in world.machines.all] == list(TYPES[:2])
    return world


def cost_of_an_hour(world):
    """To each job, per second."""
    world.settle()
    before, since = world.booked_jobs(), world.progress().booked_until
    world.stop_service(HOUR)
    assert_true(world)
    seconds = world.progress().booked_until - since
    return [(cost - before[job]) / seconds for job, cost in sorted(world.booked_jobs().items())]


def test_each_job_pays_the_price_of_its_own_machine(world):
    assert cost_of_an_hour(world) == about([1, 2], 0.01)


def test_a_type_that_has_left_the_settings_keeps_its_last_price(world):
    world.set_price("a", 2 * PRICE), world.look()
    world.edit_pool("a", fallbacks=0, price=3 * PRICE)
    assert cost_of_an_hour(world) == about([3, 4], 0.01)


@pytest.mark.parametrize("fallbacks", [1, 0])
def test_the_prices_outlive_a_loss_of_redis(world, fallbacks):
    world.edit_pool("a", fallbacks=fallbacks), world.settle()
    world.empty_redis()
    assert cost_of_an_hour(world) == about([1, 2], 0.01)


def test_a_backup_has_the_last_price_of_a_type_that_has_left_the_settings(world, tmp_path):
    world.edit_pool("a", fallbacks=0), world.settle()
    save(world, tmp_path / "saved")
    world.empty_redis(), world.lose_database()
    restore(world, tmp_path / "saved")
    assert cost_of_an_hour(world) == about([1, 2], 0.01)


def test_a_backup_with_an_impossible_price_is_refused(world, tmp_path):
    save(world, file := tmp_path / "saved")
    saved = json.loads(file.read_text())
    saved["ledger"]["progress"]["rates"]["pools"]["a"][3][TYPES[1]] = -1
    file.write_text(json.dumps(saved))
    with pytest.raises(NodeopsError, match="impossible amount"):
        restore(world, file)


def test_a_ledger_whose_rates_have_no_types_goes_on(world):
    world.empty_redis()
    with database.writing(world.context.settings) as connection:
        rates = json.loads(connection.execute(tables.progress.select()).one().rates)
        del rates["pools"]["a"][3]
        connection.execute(tables.progress.update().values(rates=json.dumps(rates)))
    world.look(), world.settle()
    before = world.total()
    world.stop_service(HOUR), world.settle()
    assert world.total() - before == pytest.approx(3 * HOUR, rel=0.01)


@pytest.mark.parametrize("mode", ["queue", "power saving"])
def test_a_budget_holds_although_the_jobs_get_a_more_expensive_type(start, mode):
    amount = 8000
    world = start(site=Site({"a": Pool(mode, size=3, price=PRICE, fallbacks=1)}, budget=amount))
    world.run_short_of(TYPES[0])
    jobs = [world.submit(seconds=1500, limit=1500) for _ in range(3)]
    world.wait(3000)
    world.settle()
    # At the first type's price, all three would fit.
    assert sum(bool(job.started_at) for job in jobs) == 2
    assert 2 * 2 * 1500 < world.true_total() == about(world.total()) and world.total() < amount
