"""A pool whose instance type is short boots its next one."""

import pytest
from msgspec.structs import replace

from nodeops.model import PREEMPTED, AlertKind, FailureKind, RunningJob, Status, Work
from nodeops.model.lifecycle import State
from tests.packing.cluster import job
from tests.plan.budgets.budgeted import RENEWAL, lasting
from tests.plan.scene import HOUR, jobs
from tests.plan.typed import FIRST, SECOND, THIRD, TypedPowerSavingScene, TypedScene

POOL_REST = 120
CHEAP_THIRD = {FIRST: 1, SECOND: 3, THIRD: 1.5}


def test_each_type_is_tried_in_the_pass_that_learns_of_the_last_refusal_and_only_then_the_pool_backs_off():
    scene = TypedScene().types().run(jobs(2))
    assert scene.asked == [FIRST] * 2
    assert scene.refuse().asked == [SECOND] * 2
    assert [event.reason for event in scene.plan.events] == [
        "c.first is out of capacity; it boots c.second for the next 2m"
    ]
    assert scene.why(scene.started[0]) == "needed for job j0, with fallback type c.second"
    assert (scene.refuse().asked, scene.alerts) == ([THIRD] * 2, {})
    assert scene.refuse().asked == []
    assert scene.alerts[AlertKind.BACKOFF] == (
        "pool a is backing off: out of capacity: says the cloud"
        " (c.first is out of capacity; c.second is out of capacity; c.third is out of capacity)"
    )
    assert scene.run(after=POOL_REST).asked == [FIRST] * 2


def test_the_pool_keeps_to_a_fallback_for_pool_rest_and_then_returns_to_its_first_type():
    scene = TypedScene().types().run(jobs(1)).refuse().accept()
    assert scene.run(jobs(2)).asked == [SECOND]
    assert scene.accept().run(jobs(3), after=POOL_REST).asked == [FIRST]


def test_refusals_that_each_take_longer_than_pool_rest_still_reach_the_end_of_the_list():
    scene = TypedScene().types().run(jobs(1)).refuse()
    assert scene.refuse(after=POOL_REST + 1).asked == [THIRD]
    assert scene.refuse(after=POOL_REST + 1).asked == []


def test_a_late_refusal_of_the_first_type_takes_the_pool_neither_back_nor_on():
    scene = TypedScene().types().run(jobs(2))
    scene.record("a1", machine=replace(scene["a1"].machine, launch="sent"))
    scene.answer(["a0"], FailureKind.OUT_OF_CAPACITY).run()
    scene.answer(scene.started, FailureKind.OUT_OF_CAPACITY).run()
    assert sorted(scene.asked) == [FIRST, THIRD]
    assert scene.answer(["a1"], FailureKind.OUT_OF_CAPACITY).run().asked == [THIRD] * 2


def test_a_quota_on_one_type_does_not_limit_the_pool():
    scene = TypedScene().types().run(jobs(8)).refuse(FailureKind.OVER_QUOTA)
    assert (scene.asked, scene.alerts) == ([SECOND] * 8, {})


def test_if_no_other_type_can_be_had_the_one_with_a_quota_is_asked_for_fewer():
    scene = TypedScene().types().run(jobs(8)).refuse(FailureKind.OVER_QUOTA).refuse().refuse()
    assert scene.asked == [FIRST] * 4


@pytest.mark.parametrize("kind", [FailureKind.REJECTED, FailureKind.DENIED])
def test_a_fallback_that_the_cloud_does_not_allow_is_passed_over_but_a_first_type_trips_the_breaker(kind):
    scene = TypedScene().types().run(jobs(4)).refuse().refuse(kind)
    assert (scene.asked, scene.alerts) == ([THIRD] * 4, {})
    assert f"c.second is {kind}" in scene.refuse().alerts[AlertKind.BACKOFF]
    assert list(scene.run(after=POOL_REST).refuse(kind).alerts) == [AlertKind.BREAKER]


def test_an_operators_start_goes_through_the_types_and_ends_with_the_last():
    scene = TypedScene().types().record("a3", start_asked_by="ann").run()
    assert (scene.refuse().started, scene.asked) == (["a3"], [SECOND])
    assert (scene.refuse().refuse().asked, scene["a3"].start_asked_by) == ([], "")


def test_under_power_saving_the_job_keeps_its_nodes_until_no_type_is_left():
    scene = TypedPowerSavingScene().types().wake("a0 a1").run()
    assert (scene.refuse().asked, scene.work) == ([SECOND] * 2, {"a0": Work.START, "a1": Work.START})
    scene.refuse().refuse().run()
    assert scene.work == {"a0": Work.REQUEUE, "a1": Work.REQUEUE}
    assert scene["a0"].requeue_reason.endswith("c.third is out of capacity)")


def test_the_boots_that_are_not_sent_yet_change_type_with_the_pool_so_that_a_job_can_have_one_launch():
    scene = TypedScene().types().run(jobs(3))
    assert scene.answer(["a0"], FailureKind.OUT_OF_CAPACITY).run().asked == [SECOND] * 3
    assert scene.run(after=POOL_REST).asked == [FIRST] * 3


def test_a_boot_that_is_not_sent_yet_gives_up_a_type_that_has_left_the_settings():
    scene = TypedScene().types().run(jobs(1)).refuse()
    assert scene.types({FIRST: 1, THIRD: 3}).run().asked == [FIRST]


def test_the_refusal_of_a_type_that_has_left_the_settings_says_nothing_of_the_others():
    scene = TypedScene().types().run(jobs(1)).refuse()
    assert (scene.types({FIRST: 1, THIRD: 3}).refuse().asked, scene.alerts) == ([FIRST], {})


@pytest.mark.parametrize(("price", "asked"), [(1.5, "b"), (2.5, SECOND)])
def test_a_fallback_competes_with_other_pools_at_its_own_price(price, asked):
    scene = TypedScene(a={}, b={"price_per_hour": price}).types().run(jobs(1))
    assert (scene.asked, scene.refuse().asked) == ([FIRST], [asked])


# Limits and budgets


def test_only_as_many_of_a_more_expensive_type_boot_as_the_price_limit_allows():
    scene = TypedScene(limits={"max_price_per_hour": 4}).types().run(jobs(4)).refuse()
    assert (scene.asked, scene.plan.summary.price_per_hour) == ([SECOND] * 2, 4)
    assert scene.why("j3") == (
        "needs 1 of a; max_price_per_hour 4 (with fallback type c.second, at 2 an hour) leaves room for 0"
    )


def test_a_type_at_which_a_job_would_pass_the_price_limit_is_skipped_for_a_cheaper_one():
    scene = TypedScene(limits={"max_price_per_hour": 6}).types(CHEAP_THIRD).run(jobs(nodes=4)).refuse()
    assert scene.asked == [THIRD] * 4
    assert scene.plan.events[0].reason == (
        "c.first is out of capacity; c.second is skipped, since max_price_per_hour 6 leaves no room for 4 at 3 an hour;"
        " it boots c.third for the next 2m"
    )


def test_a_preempted_boot_moves_the_pool_on_although_its_machine_still_counts_against_the_limit():
    scene = TypedScene(limits={"max_price_per_hour": 2}).types().run(jobs(1)).accept()
    scene.machine("a0", status=Status.STOPPED, detail=PREEMPTED)
    assert (
        scene.run().plan.events[0].reason == "c.first is out of capacity; it boots c.second for the next 12m"
    )
    assert (scene.asked, scene["a0"].state) == ([], State.DRAINING)
    scene.vanish("a0").record("a0", state=State.OFF, machine=None, shutdown=None)
    assert scene.run(after=2 * POOL_REST).asked == [SECOND]


def test_a_job_whose_every_fallback_is_too_expensive_is_told_so():
    scene = TypedScene(limits={"max_price_per_hour": 1.5}).types().run(jobs(1)).refuse()
    assert scene.asked == []
    assert "c.third is skipped, since max_price_per_hour 1.5 leaves no room for 1 at 3 an hour" in scene.why(
        "j0"
    )


def test_a_job_that_only_the_fallbacks_price_forbids_waits_and_is_never_cancelled():
    scene = TypedScene(limits={"max_price_per_hour": 6}, policy={"cancel_impossible_jobs": True}).types()
    scene.run(jobs(1)).refuse().accept().run(jobs(1) + jobs(nodes=5)).run()
    assert (scene.plan.cancel, scene.plan.impossible) == ((), ())
    assert "max_price_per_hour 6 (with fallback type c.second, at 2 an hour)" in scene.why("j1")


def test_a_type_that_a_budget_could_not_pay_for_until_the_jobs_limit_is_skipped():
    scene = TypedScene().types(CHEAP_THIRD).budget(20).run(lasting(10)).refuse()
    assert scene.asked == [THIRD]
    assert f"c.second is skipped, since too little is left of {RENEWAL}" in scene.plan.events[0].reason
    assert 15 < scene.summary.committed < 16


def test_a_budget_admits_fewer_jobs_at_the_price_of_a_fallback():
    scene = TypedScene().types().budget(45).run(lasting(10, count=4))
    assert (scene.asked, scene.refuse().asked) == ([FIRST] * 4, [SECOND] * 2)
    assert scene.why("j3").startswith(f"waits for {RENEWAL}: it may cost 20.")


def test_an_srun_that_a_budget_allows_only_at_the_first_types_price_waits_for_that_type():
    scene = TypedPowerSavingScene().types().budget(15)
    scene.wake("a0", RunningJob("6", ends_at=scene.now + HOUR)).run().refuse().accept()
    scene.wake("a1", RunningJob("7", requeueable=False, ends_at=scene.now + 10 * HOUR)).run()
    assert (scene["a1"].state, scene["a1"].work) == (State.OFF, None)
    assert RENEWAL in scene.why("a1")
    assert scene.run(after=POOL_REST).asked == [FIRST]


def test_an_array_gets_a_more_expensive_type_if_the_price_limit_has_room_for_one_of_its_tasks():
    scene = TypedScene(limits={"max_price_per_hour": 6}).types({FIRST: 1, SECOND: 2})
    assert scene.run([job(nodes=2, count=3)]).refuse().asked == [SECOND] * 2
