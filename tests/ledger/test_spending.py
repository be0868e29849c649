"""What a pass is told of the budgets. A second costs 1."""

import time
from unittest.mock import patch

import pytest

from nodeops.admin import preview
from nodeops.ledger import database
from nodeops.steps import reconcile
from nodeops.steps.reservations import update_reservations
from nodeops.store import BOOKING, PASS
from tests.fuzz.site import Pool, Site
from tests.fuzz.world import TICK
from tests.ledger.world import DAY, HOUR, PRICE, about, moment


def budget(**options):
    return {"amount": 1e9, "action": "warn"} | options


ALL = {"all": budget()}


def told(world):
    """By a real pass, which must not touch the database."""
    with (
        patch.object(reconcile, "plan", wraps=reconcile.plan) as plan,
        patch.object(database, "_engine", side_effect=AssertionError),
    ):
        world.service.poll(), world.service.make_pass()
    spending = plan.call_args.args[0].spending
    return spending and spending.by_budget


def true_so_far(world):
    return sum(world.true_costs(until=world.now).values())


def test_there_is_no_spending_without_a_budget_and_a_new_one_has_it_at_the_next_pass(start):
    world = start()
    world.run_job()
    world.wait(100)
    assert told(world) is None
    world.configure(budgets=ALL | {"physics": budget(accounts=["physics", "physics", "other"])})
    found = told(world)
    assert found["all"].in_period == about(true_so_far(world))
    assert found["physics"].in_period == about(world.booked_jobs()["j0"]) and world.booked_jobs()["j0"] > 40


def test_each_budget_counts_its_own_pools_and_period_in_the_clusters_time_zone(start):
    zone, pools = "America/New_York", {name: Pool(price=PRICE, min_nodes=1) for name in "ab"}
    budgets = {period: budget(period=period) for period in ("day", "week", "month")}
    world = start(site=Site(pools), at="2040-02-27", zone=zone, budgets=budgets | {"b": budget(pools=["b"])})
    world.wait(60)
    world.stop_service(
        moment("2040-03-13 06:00", zone) - world.now
    )  # a Tuesday; the clocks changed on Sunday
    world.look()
    month = 12 * DAY + 5 * HOUR
    expected = {"day": 2 * 6 * HOUR, "week": 2 * 30 * HOUR, "month": 2 * month, "b": month}
    found = told(world)
    assert {name: each.in_period for name, each in found.items()} == about(expected, 0.5)
    assert (found["day"].usual_per_hour, found["b"].usual_per_hour) == about((2 * PRICE, PRICE))


def test_the_usual_cost_of_a_young_ledger_is_the_mean_over_its_age(start):
    world = start(budgets=ALL)
    world.stop_service(3 * HOUR)
    world.run_job()
    world.stop_service(HOUR)
    assert told(world)["all"].usual_per_hour == pytest.approx(PRICE / 4, rel=0.02)


def test_an_older_releases_usage_counts_and_is_not_taken_for_that_of_a_few_seconds(start):
    world = start(at="2040-03-14 12:00", budgets=ALL)
    world.books = False
    world.empty_redis(), world.lose_database()
    world.store.ledger.add(world.now - DAY, {"a": {"idle cost": 360}})
    world.look(), world.stop_service(61), world.book()
    found = told(world)["all"]
    assert (found.in_period, found.usual_per_hour) == about((360, 10))


def test_it_stays_exact_with_the_database_away_and_a_pass_adds_up_only_the_latest_facts(start):
    world = start(at="2040-01-31 23:50", budgets=ALL)
    with world.database_away():
        for _ in range(3):
            world.run_job(seconds=60)
            world.wait_for("off")
        world.set_price("a", 2 * PRICE)
        world.run_job()
        world.wait(2 * TICK)
        true = world.true_costs(until=world.now)
        assert told(world)["all"].in_period == about(sum(true[key] for key in true if key[0].month == 2))
        assert (len(world.store.unbooked.facts().lives), world.store.ledger.recent_costs()[1].lives) == (
            4,
            [],
        )


@pytest.mark.parametrize("loss", ["empty", "out of date"])
def test_after_a_loss_of_redis_it_is_unknown_only_until_a_booking_which_is_asked_for_at_once(start, loss):
    world = start(budgets=ALL)
    world.back_up()
    world.run_job(seconds=100)
    world.wait_for("off"), world.settle()
    world.empty_redis() if loss == "empty" else world.restore()
    assert told(world) is None
    assert BOOKING in world.store.triggers.take()
    world.book()
    assert PASS in world.store.triggers.take()
    assert told(world)["all"].in_period == about(true_so_far(world)) and true_so_far(world) > 100


@pytest.mark.parametrize("redis_is", ["up", "away"])
def test_a_preview_has_it_too(start, redis_is):
    world = start(budgets=ALL)
    world.run_job()
    world.stop_service(HOUR)
    context = world.context
    if redis_is == "away":
        context = preview.Context(context.settings.model_copy(update={"redis_url": None}))
        context.scheduler, context.provider = world.scheduler, world.providers.get
    with (
        patch.object(preview, "Context", return_value=context),
        patch.object(preview, "plan") as plan,
        patch.object(time, "time", lambda: world.now),
    ):
        preview.preview(context.settings)
    assert plan.call_args.args[0].spending.by_budget["all"].in_period == about(true_so_far(world))


def test_a_message_from_before_a_loss_of_redis_does_not_delete_a_budgets_reservation(start):
    world = start(budgets={"all": {"amount": 10_000}})
    world.run_job(seconds=100, limit=600)
    assert world.scheduler.reserved_by_nodeops()
    world.empty_redis()
    update_reservations(world.context)
    assert world.scheduler.reserved_by_nodeops()
