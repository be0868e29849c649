"""Each machine counts at the price of its own instance type."""

import pytest

from nodeops.model import AlertKind, Hold, PlannerState
from tests.plan.scene import HOUR, jobs
from tests.plan.typed import FIRST, SECOND, THIRD, TypedScene


def one_of_each(**more):
    scene = TypedScene(**more).types().idle("a0 a1 a2", age=0)
    return scene.of_type("a0", FIRST).of_type("a1", SECOND).of_type("a2", THIRD)


def price(scene):
    return scene.run().plan.summary.price_per_hour


def test_the_spend_is_the_sum_of_the_machines_own_prices():
    scene = one_of_each(limits={"max_price_per_hour": 8}).run(jobs(8))
    assert (scene.asked, scene.plan.summary.price_per_hour) == ([FIRST] * 2, 8)
    assert scene.plan.summary.pools["a"].types == {FIRST: 1, SECOND: 1, THIRD: 1, "": 2}


def test_a_type_is_known_in_any_case_and_an_unknown_one_has_the_pools_price():
    assert price(one_of_each().of_type("a0", "C.Third").of_type("a1", "x.other")) == 3 + 1 + 3


def test_a_stray_and_a_second_machine_count_at_their_own_prices():
    scene = one_of_each()
    scene.machine("a0", id="i-second", type=THIRD)
    scene.machine("gone7", type=SECOND)
    assert price(scene) == 6 + 3 + 2


def test_after_a_loss_of_data_the_list_tells_each_machines_price():
    scene = one_of_each().run()
    scene.records, scene.planner_state = {}, PlannerState()
    assert price(scene) == 6


def test_a_new_price_and_a_new_order_apply_to_the_machines_that_are_on():
    scene = one_of_each().run()
    assert price(scene.types({THIRD: 30, FIRST: 10, SECOND: 20})) == 60 + 30  # with the roll-out's trial boot


def test_a_type_that_has_left_the_settings_keeps_its_last_price_for_as_long_as_it_has_a_machine():
    scene = one_of_each().run().types({FIRST: 1, SECOND: 5, THIRD: 3}).run()
    assert price(scene.types({FIRST: 10}).run()) == 10 + 5 + 3
    scene.vanish("a1").node("a1", up=False).record("a1", machine=None, state=scene["a7"].state).run()
    assert scene.planner_state.type_prices == {"a": {FIRST: 10, THIRD: 3}}


def test_a_machine_of_the_last_first_type_keeps_its_price_although_it_was_not_listed_yet():
    scene = TypedScene().types({FIRST: 1}).run(jobs(1)).accept().types({SECOND: 2}).run()
    assert price(scene.of_type("a0", FIRST)) == 1


def test_the_machines_of_a_pool_that_has_left_the_settings_keep_their_own_prices():
    scene = one_of_each(a={}, b={}).run()
    scene.settings = TypedScene(b={}).settings
    assert price(scene.run()) == 6


def test_a_lowered_limit_stops_the_most_expensive_machines_and_no_more():
    assert one_of_each(limits={"max_price_per_hour": 3}).run().drained == ["a2"]


def test_room_for_a_job_is_made_at_the_price_of_the_machine_that_stops():
    scene = one_of_each(limits={"max_price_per_hour": 6}, a={}, b={"price_per_hour": 3})
    assert scene.run(jobs(on="b")).drained == ["a2"]


def test_min_nodes_keeps_the_cheapest_machine():
    assert one_of_each(a={"min_nodes": 1}).run(after=HOUR).drained == ["a1", "a2"]


def test_a_limit_holds_for_the_fallbacks_of_a_type_that_costs_nothing():
    scene = one_of_each(limits={"max_price_per_hour": 2}).types({FIRST: 0, SECOND: 2, THIRD: 3})
    assert scene.run().drained == ["a2"]


def test_a_spent_budget_stops_the_fallbacks_of_a_type_that_costs_nothing_and_only_them():
    scene = one_of_each().types({FIRST: 0, SECOND: 2, THIRD: 3}).budget(10, spent=10)
    assert scene.run().drained == ["a1", "a2"]


def test_a_running_job_is_committed_at_its_machines_price():
    scene = TypedScene().types().budget(100).busy("a0", for_seconds=10 * HOUR).of_type("a0", THIRD).run()
    assert scene.summary.committed == pytest.approx(30, abs=0.1)


@pytest.mark.parametrize(("type", "hours"), [(FIRST, 24), (THIRD, 8)])
def test_slurm_may_start_only_a_job_that_the_budget_could_pay_for_on_that_machine(type, hours):
    scene = TypedScene().types().budget(25).idle("a0", age=0).of_type("a0", type).run()
    assert scene.reserved["a0"] == hours * HOUR


def test_alerts_quote_the_machines_own_prices():
    scene = one_of_each().record("a0 a2", hold=Hold("ann")).node("a1", maintenance="m", admin_action="m")
    alerts = scene.run().run(after=2 * HOUR).alerts
    assert "a[0,2] cost 4 an hour" in alerts[AlertKind.WASTE]
    assert "keeps a1 on without work, at 2.00 an hour" in alerts[AlertKind.MAINTENANCE]
