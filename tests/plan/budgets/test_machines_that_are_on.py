"""Slurm may start any job on a node that is on, and an idle one costs money too."""

import pytest
from msgspec.structs import replace

from nodeops.model import SCHEDULER, Cause, Hold, Poll, Work
from nodeops.model.lifecycle import State
from nodeops.plan import plan
from tests.plan.budgets.budgeted import RENEWAL, BudgetScene, PowerSavingBudgetScene, lasting
from tests.plan.resize.test_known_demand import beginning_in
from tests.plan.scene import HOUR

DAY = 24 * HOUR


def test_nothing_is_reserved_while_the_budget_would_keep_them_on_for_ever():
    assert BudgetScene().budget(1500).idle("a0 a1", age=0).run().reserved == {}


def test_jobs_are_limited_to_what_all_the_open_nodes_could_run_at_once():
    scene = BudgetScene(a={"size": 3}, own={"price_per_hour": 0}).budget(100).idle("a0 a1", age=0).run()
    assert scene.reserved == {"a0": 2 * DAY, "a1": 2 * DAY, "a2": 2 * DAY}
    assert set(scene.budget(100, spent=70).run().reserved.values()) == {12 * HOUR}


def test_the_node_of_a_longer_job_that_fits_is_opened_for_it():
    scene = BudgetScene(a={"size": 2}).budget(100).idle("a0 a1", age=0).run(lasting(90))
    assert scene.reserved == {"a0": 90 * HOUR, "a1": 8 * HOUR}


def test_the_node_that_boots_for_a_short_job_is_closed_to_the_long_one_ahead_of_it():
    scene = BudgetScene().budget(5).run(lasting(10) + lasting(1))
    assert scene.started == ["a0"] and scene.reserved["a0"] == 4 * HOUR


def test_the_limit_stays_while_the_last_node_is_being_drained():
    scene = BudgetScene().budget(100).idle("a0").run()
    assert scene.drained == ["a0"] and scene.reserved["a0"] == 4 * DAY


def test_under_power_saving_the_off_nodes_are_open_too():
    assert set(PowerSavingBudgetScene(price_per_hour=1).budget(100).run().reserved.values()) == {DAY}


def test_after_a_loss_of_redis_every_node_counts_as_open_until_the_records_are_rebuilt():
    scene = BudgetScene(a={"size": 2}).budget(100)
    assert scene.run().reserved == {}
    snapshot = replace(scene.snapshot(), lost_at=scene.now - 1)
    (reserved,) = plan(snapshot, scene.settings, scene.now).planner_state.reserved
    assert (reserved.nodes, reserved.longest_job) == (("a0", "a1"), 2 * DAY)


def test_the_limit_stays_while_slurm_cannot_be_read():
    scene = BudgetScene().budget(100).idle("a0", age=0).run()
    limits, scene.polls = scene.reserved, {SCHEDULER: Poll(scene.now)}
    assert limits and scene.run(after=HOUR).reserved == limits


@pytest.mark.parametrize(("spent", "boots"), [(79, {"a": 2}), (80, {})])
def test_spares_boot_only_until_four_fifths_are_spent_or_committed(spent, boots):
    assert BudgetScene(a={"spare_nodes": 2}).budget(100, spent).run().boots == boots


def test_spares_go_first_while_jobs_and_min_nodes_stay():
    scene = BudgetScene(a={"spare_nodes": 2}, b={"min_nodes": 1}).budget(100, spent=75).idle("a0 a1 b0").run()
    assert not scene.drained
    assert scene.busy("a5", for_seconds=6 * HOUR).run().drained == ["a0", "a1"]
    assert scene.run(lasting(1, on="a", count=3)).boots == {"a": 1}


def test_nothing_boots_ahead_of_a_begin_time_then():
    assert beginning_in(BudgetScene().budget(100, spent=79), 60, lasting(1)).run().started
    assert not beginning_in(BudgetScene().budget(100, spent=81), 60, lasting(1)).run().started


def test_the_forecast_keeps_nothing_then():
    scene = BudgetScene(a={"idle_timeout": "auto"}).budget(100, spent=81).run()
    assert scene.plan.summary.forecasts["a"].reason == "what is left of its budget is kept for jobs"


def test_idle_machines_stop_just_before_the_amount_is_reached_whatever_keeps_them():
    scene = BudgetScene(a={"min_nodes": 2, "idle_timeout": "9h", "shutdown_windows": [599, 1]}).idle("a0 a1")
    assert not scene.budget(100, spent=99.9).run().drained
    assert scene.budget(100, spent=99.99).run().drained == ["a0", "a1"]
    assert scene.why("a0") == f"too little is left of {RENEWAL}" and not scene.run().started


def test_an_idle_machine_does_not_use_up_what_a_booting_job_needs():
    scene = BudgetScene(a={"min_nodes": 1}, b={}).idle("a0").budget(10.085).run(lasting(10, on="b"))
    assert (scene.started, scene.drained) == (["b0"], ["a0"])


def drained_while_busy():
    scene = BudgetScene().busy("a0 a1", for_seconds=10 * HOUR).budget(100, spent=85).run()
    assert scene.drained == ["a0", "a1"] and scene["a0"].work is Work.SHUT_DOWN
    for name in scene.drained:
        scene.records[name] = scene[name].with_shutdown(drained=True)
    return scene.node("a0 a1", drained=True, our_reason="shutdown (budget)")


def test_busy_machines_are_drained_once_their_jobs_may_pass_the_amount_and_wait_for_them():
    scene = drained_while_busy().run(lasting(1), after=2 * HOUR - 2)
    assert scene["a0"].state is State.DRAINING and not scene["a0"].shutdown.force
    assert RENEWAL in scene.why("j0") and "drain" not in scene.alerts


@pytest.mark.parametrize("change", ["raised", "renewed", "removed"])
def test_the_drain_is_lifted_when_there_is_money_again(change):
    scene = drained_while_busy()
    if change == "removed":
        scene.settings = scene.settings.model_copy(update={"budgets": {}})
    else:
        scene.budget(*{"raised": (200, 85), "renewed": (100, 0)}[change])
    assert scene.run()["a0"].state is State.BUSY and scene["a0"].work is Work.ADMIT


def test_the_drain_outlives_a_loss_of_redis():
    scene = drained_while_busy().record("a0", state=State.OFF, machine=None, shutdown=None, work=None)
    assert scene.run().run()["a0"].shutdown.cause is Cause.BUDGET


def test_a_held_machine_stays_on_and_counts_until_its_hold_ends():
    scene = BudgetScene().idle("a0").budget(100, spent=95)
    scene.record("a0", hold=Hold("ann", until=scene.now + 10 * HOUR)).run()
    assert not scene.drained and scene.summary.committed == pytest.approx(10, abs=0.01)


def test_min_nodes_boots_no_machine_whose_boot_would_make_the_budget_low():
    scene = BudgetScene(a={"min_nodes": 1, "boot_time": HOUR})
    assert not scene.budget(10, spent=7.5).run().started
    assert scene.alerts["short"].endswith("its budget has too little left")
    assert scene.budget(10, spent=6).run().started == ["a0"]
