"""A wide job keeps its turn, through a reservation, while its nodes stay off."""

import pytest

from nodeops.model import SCHEDULER, Hardware, Hold, Poll, RunningJob, SchedulerNode
from tests.packing.cluster import job
from tests.plan.scene import HOUR, Scene, jobs

ALL_FOUR = {"a0": 0, "a1": 0, "a2": 0, "a3": 0}
LEAD = 142  # a boot of 2 minutes, a tenth more, and two polls
WOULD_DELAY = "it would delay wide job j0, which is ahead of it; a shorter time limit may let it start"


def crowded(ends_in=HOUR, **options):
    return Scene(**{"a": {"size": 4}} | options).busy("a0", ends_in)


def empty(scene, names):
    return scene.node(names, allocated=False, used_cpus=0, jobs=())


def boot(scene):
    names = scene.started
    return scene.answer(names).join(" ".join(names))


def test_its_nodes_are_reserved_and_none_is_kept_on():
    scene = crowded().idle("a1").run(jobs(nodes=4) + jobs(1))
    assert (scene.started, scene.drained, scene.reserved) == ([], ["a1"], ALL_FOUR)
    assert scene.why("j1") == WOULD_DELAY
    assert scene.why("a2") == "reserved for wide job j0; it boots in time"


@pytest.mark.parametrize("max_nodes", [4, 8])
def test_its_turn_outlasts_the_stop_of_one_of_its_nodes(max_nodes):
    scene = crowded(a={"size": max_nodes, "max_nodes": 4}).stopping("a1").run(jobs(nodes=4) + jobs(1))
    assert (scene.started, len(scene.reserved)) == ([], 4)


def test_if_it_waits_only_for_a_stop_its_other_nodes_boot_once_that_is_done():
    scene = Scene(a={"size": 4}).idle("a0").stopping("a1").run(jobs(nodes=4) + jobs(1))
    assert (scene.started, scene.drained, scene.reserved) == ([], [], ALL_FOUR)


def test_nothing_is_reserved_while_all_its_nodes_are_up_since_slurm_then_sees_its_turn():
    scene = crowded().idle("a1 a2 a3", age=0).run(jobs(nodes=4) + jobs(1))
    assert (scene.reserved, scene.drained) == ({}, [])
    scene.run(after=301)
    assert (scene.reserved, len(scene.drained), scene.alerts) == (ALL_FOUR, 3, {})


@pytest.mark.parametrize(("limit", "boots"), [(HOUR - LEAD - 10, 1), (HOUR - LEAD + 10, 0)])
def test_a_later_job_gets_an_off_node_only_if_it_would_boot_and_end_before_the_turn(limit, boots):
    scene = crowded().run(jobs(nodes=4) + jobs(1, limit=limit))
    assert len(scene.started) == boots
    assert scene.reserved == ALL_FOUR | dict.fromkeys(scene.started, limit)


def test_a_later_job_needs_no_time_for_a_boot_on_an_idle_node_and_loses_it_when_too_little_is_left():
    scene = crowded().idle("a1").run(jobs(nodes=4) + jobs(1, limit=HOUR - 10))
    assert scene.reserved == ALL_FOUR | {"a1": HOUR - 10}
    assert scene.run(after=10).reserved == ALL_FOUR


def test_a_short_job_passes_a_long_one_that_is_otherwise_the_same():
    scene = crowded().run(jobs(nodes=4) + jobs(1, limit=2 * HOUR) + jobs(1, limit=60))
    assert list(map(scene.why, scene.started)) == ["needed for job j2"]


def test_a_job_without_a_time_limit_is_never_backfilled_not_even_behind_another():
    assert not crowded(ends_in=0).run(jobs(nodes=4) + jobs(1)).started
    assert crowded(ends_in=0).run(jobs(nodes=4) + jobs(1, limit=100 * HOUR)).boots == {"a": 1}


@pytest.mark.parametrize(("is_stuck", "boots"), [(False, 0), (True, 1)])
def test_a_node_whose_job_ended_during_the_read_does_not_put_the_turn_off(is_stuck, boots):
    scene = crowded().busy("a1").node("a1", jobs=(), stuck_completing=is_stuck)
    assert len(scene.run(jobs(nodes=4) + jobs(1, limit=2 * HOUR)).started) == boots


def test_its_turn_comes_with_the_nodes_that_fall_free_first():
    scene = Scene(a={"size": 5}).busy("a0", 9 * HOUR).busy("a1", HOUR).busy("a2", 2 * HOUR)
    scene.run(jobs(nodes=3) + jobs(1, limit=1.5 * HOUR))
    assert (scene.started, set(scene.reserved)) == ([], {"a1", "a3", "a4"})


def test_a_long_job_may_have_the_free_nodes_if_enough_others_fall_free_at_once():
    scene = Scene(a={"size": 5}).busy("a0 a1 a2", HOUR).run(jobs(nodes=3) + jobs(2))
    assert (scene.boots, scene.reserved) == ({"a": 2}, {})


def test_no_node_boots_for_a_long_job_if_slurm_would_then_hold_it_for_the_wide_one():
    scene = Scene(a={"size": 5}).busy("a0 a1 a2", HOUR).run(jobs(nodes=4) + jobs(1))
    assert (scene.started, len(scene.reserved)) == ([], 4)


def test_an_earlier_job_takes_its_node_and_puts_the_turn_off():
    scene = crowded().run(jobs(1, limit=5 * HOUR) + jobs(nodes=4) + jobs(1, limit=4 * HOUR))
    for_job = {scene.why(name): name for name in scene.started}
    assert for_job["needed for job j0"] not in scene.reserved
    assert scene.reserved[for_job["needed for job j2"]] == 4 * HOUR


def test_a_job_for_other_nodes_is_not_held_back():
    scene = crowded(a={"size": 4, "price_per_hour": 1}, b={"price_per_hour": 9})
    assert scene.run(jobs(on="a", nodes=4) + jobs(1)).boots == {"b": 1}


def test_if_not_all_its_nodes_can_be_had_the_next_wide_job_gets_its_turn():
    scene = crowded(a={"size": 5}).busy("a1").node("a4", admin_action="repair")
    assert (scene.run(jobs(nodes=5) + jobs(1)).boots, scene.reserved) == ({"a": 1}, {})
    scene = crowded(a={"size": 5}).busy("a1").node("a4", admin_action="repair")
    assert (scene.run(jobs(nodes=5) + jobs(nodes=4) + jobs(1)).boots, scene.reserved) == ({}, ALL_FOUR)


def test_later_jobs_leave_it_room_under_its_pools_limit():
    scene = crowded(a={"size": 9, "max_nodes": 4}).run(jobs(nodes=4) + jobs(3))
    assert (scene.started, len(scene.reserved)) == ([], 4)


def test_later_jobs_of_another_pool_leave_it_room_under_a_shared_limit():
    scene = crowded(b={}, limits={"max_nodes": 5}).run(jobs(on="a", nodes=4) + jobs(3, on="b"))
    assert scene.boots == {"b": 1}


def test_each_part_of_the_cluster_has_its_own_first_job():
    scene = crowded(b={"size": 3}).busy("b0")
    scene.run(jobs(on="a", nodes=4) + jobs(on="b", nodes=3) + jobs(on="a") + jobs(on="b"))
    assert (scene.started, len(scene.reserved)) == ([], 7)


@pytest.mark.parametrize(
    "wide",
    [
        jobs(nodes=1, max_nodes=0, tasks=4),
        jobs(nodes=4, required=("a3",)),
        [job(*jobs(nodes=3)[0][0], *jobs(1)[0][0])],
    ],
    ids=["by tasks", "a required node", "heterogeneous"],
)
def test_any_job_of_several_nodes_has_a_turn(wide):
    scene = crowded().run(wide + jobs(1))
    assert (scene.started, scene.reserved) == ([], ALL_FOUR)


def test_a_job_that_lacks_a_licence_has_none():
    scene = crowded()
    scene.free_licences = {"x": 0}
    assert scene.run(jobs(nodes=4, licences=(("x", 1),)) + jobs(1)).boots == {"a": 1}


def test_its_off_nodes_boot_just_before_the_running_job_reaches_its_limit():
    scene = crowded().run(jobs(nodes=4), after=0)
    assert scene.plan.next_change_at == scene.now + HOUR - LEAD
    assert scene.run(after=HOUR - LEAD).boots == {"a": 3}
    assert scene.why("a1") == "needed for wide job j0, which waits for busy nodes"


def test_they_go_again_if_that_job_is_still_there_long_after_its_limit():
    scene = crowded(ends_in=10, a={"size": 4, "idle_timeout": 0}).run(jobs(nodes=4))
    assert not boot(scene).run(after=120).run().drained
    assert len(scene.run(after=300).drained) == 3


def test_when_the_busy_node_falls_free_early_the_rest_boot_and_stay_reserved_until_the_last_has_joined():
    scene = empty(crowded().run(jobs(nodes=4)), "a0").run()
    *early, last = scene.started
    scene.answer([*early, last]).join(" ".join(early)).run(after=60)
    assert scene.reserved == ALL_FOUR
    assert scene.join(last).run().reserved == {}


def test_a_job_that_waits_only_for_boots_is_protected_from_a_pending_later_job():
    assert not Scene().run(jobs(1) + jobs(nodes=4)).reserved
    scene = Scene().run(jobs(nodes=4) + jobs(1))
    assert set(scene.reserved) == {name for name in scene.started if scene.why(name) == "needed for job j0"}


def test_it_may_lose_one_idle_node_to_a_new_job_if_another_can_boot_instead():
    scene = Scene().idle("a0 a1").run(jobs(nodes=4))
    assert not scene.reserved
    scene.answer(scene.started).busy("a0").run(after=30)
    assert (len(scene.started), len(scene.reserved)) == (1, 4)
    assert Scene(a={"size": 4}).idle("a0 a1").run(jobs(nodes=4)).reserved == ALL_FOUR


def test_a_job_that_misses_three_turns_has_no_more_until_a_resume():
    scene = crowded(a={"size": 4, "idle_timeout": HOUR * 9}).idle("a1 a2 a3").run(jobs(nodes=4))
    for _ in range(3):
        assert not scene.alerts
        empty(scene, "a0").run().busy("a0", HOUR).run()
    assert "did not start when its nodes were free, 3 times" in scene.run().alerts["stuck"]
    assert scene.run(jobs(nodes=4) + jobs(1)).why("j1") != WOULD_DELAY
    scene.resets = {"*": scene.now}
    assert (scene.run().why("j1"), scene.alerts) == (WOULD_DELAY, {})


def with_an_unmanaged_node():
    scene = Scene(a={"size": 3, "price_per_hour": 2})
    running = (RunningJob("running"),)
    scene.nodes["own"] = SchedulerNode("own", Hardware(), up=True, allocated=True, used_cpus=1, jobs=running)
    return scene.run(jobs(nodes=4) + jobs(1))


def test_a_node_outside_the_pools_is_never_reserved_so_ours_are_kept_on_beside_it():
    scene = with_an_unmanaged_node()
    assert (scene.boots, set(scene.reserved)) == ({"a": 3}, {"a0", "a1", "a2"})
    boot(scene).run()
    assert (scene.reserved, scene.alerts) == ({}, {})
    assert scene.run(after=2 * HOUR).alerts["waste"].startswith("the nodes kept for wide job j0 cost 6 an")


def test_nothing_is_reserved_in_a_paused_pool_or_on_an_old_read():
    scene = crowded().run(jobs(nodes=4))
    scene.pauses = {"a": Hold("ann")}
    assert not scene.run().reserved
    scene.pauses = {}
    assert scene.run().reserved
    scene.polls = {SCHEDULER: Poll(scene.now)}
    assert not scene.run(after=HOUR / 2).reserved


def test_later_jobs_may_overtake_if_keep_places_is_off():
    scene = crowded(policy={"keep_places": False}).run(jobs(nodes=4) + jobs(1))
    assert (list(map(scene.why, scene.started)), scene.reserved) == (["needed for job j1"], {})


def test_a_spare_in_another_pool_gives_way_under_a_shared_limit_when_the_turn_comes():
    scene = crowded(b={"spare_nodes": 1}, limits={"max_nodes": 4}).idle("b0")
    scene.run(jobs(on="a", nodes=4) + jobs(2, on="a"))
    assert (scene.started, scene.drained, scene.reserved) == ([], [], ALL_FOUR)
    empty(scene, "a0").run()
    assert (scene.started, scene.drained, scene.reserved) == ([], ["b0"], ALL_FOUR)
    assert (
        not crowded(b={"min_nodes": 1}, limits={"max_nodes": 4})
        .idle("b0")
        .run(jobs(on="a", nodes=4))
        .reserved
    )


def test_a_busy_node_that_an_earlier_job_waits_for_is_not_reserved():
    scene = crowded().run(jobs(required=("a0",)) + jobs(nodes=4))
    assert set(scene.reserved) == {"a1", "a2", "a3"}


def test_where_slurm_preempts_a_job_that_fits_the_nodes_that_are_up_is_left_to_it():
    scene = Scene(a={"size": 4}).busy("a0", HOUR).busy("a1", 2 * HOUR).busy("a2", 3 * HOUR)
    assert scene.run(jobs(nodes=3)).reserved
    scene.preempts = True
    assert not scene.run().reserved
    assert scene.run(jobs(nodes=4)).reserved
