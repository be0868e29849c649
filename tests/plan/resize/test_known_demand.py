"""Jobs with a begin time, and reservations, find their machines up on time."""

import pytest
from msgspec.structs import replace

from nodeops.model import ComingReservation, Hold, LaterJobs, Work
from nodeops.model.planner_state import UnusedBoots
from nodeops.plan.state.pending_jobs import similar_key
from tests.packing.cluster import queue_of
from tests.plan.scene import HOUR, PowerSavingScene, Scene, jobs

LEAD = 142  # a boot of 2 minutes, a tenth more, and two polls


def beginning_in(scene, seconds, later):
    scene.later = tuple(LaterJobs(scene.now + seconds, group) for group in queue_of(later).groups)
    return scene


def reserved_in(scene, seconds, names):
    scene.coming_reservations = (ComingReservation("course", scene.now + seconds, tuple(names.split())),)
    return scene


def run_until_it_boots(scene):
    """Returns how many seconds that took, with a pass only when the last one asked for it."""
    began = scene.now
    while not scene.run(after=0).started:
        scene.now = scene.plan.next_change_at
        assert scene.now < began + 2 * HOUR
    return scene.now - began


def test_a_later_job_gets_the_cheapest_nodes_one_boot_before_it_begins():
    scene = Scene(a={"cpus": 2, "price_per_hour": 1}, b={"cpus": 2, "price_per_hour": 5, "boot_time": "10m"})
    assert run_until_it_boots(beginning_in(scene, HOUR, jobs(4))) == HOUR - LEAD
    assert scene.boots == {"a": 2}
    assert scene.why("a0") == "needed for job j0, whose begin time is near"


def test_the_lead_follows_the_pools_own_boots():
    scene = Scene().run(jobs(1))
    scene.answer(scene.started).join("a0").run(after=400).busy("a0").run([])
    assert run_until_it_boots(beginning_in(scene, HOUR, jobs(1))) == HOUR - 450


def test_its_node_stays_on_until_the_job_begins_and_then_serves_it():
    scene = beginning_in(Scene(a={"idle_timeout": 0}), LEAD, jobs(1)).run()
    assert not scene.answer(scene.started).join("a0").run(after=100).run(after=30).drained
    scene.later = ()
    assert (scene.run(jobs(1), after=20).started, scene.drained) == ([], [])


def test_its_node_stays_on_though_the_pools_first_boot_is_far_quicker_than_expected():
    scene = beginning_in(Scene(a={"idle_timeout": 0}), LEAD, jobs(1)).run()
    assert not scene.answer(scene.started).join("a0").run(after=20).drained


def test_the_node_of_a_job_that_is_requeued_at_its_launch_does_not_wait_for_it():
    scene = Scene(a={"idle_timeout": 0}).run(jobs(1))
    scene.answer(scene.started).join("a0")
    assert beginning_in(scene, 120, jobs(1)).run([], after=2).drained == ["a0"]


@pytest.mark.parametrize(("seconds", "drained"), [(2 * LEAD, []), (2 * LEAD + 10, ["a0"])])
def test_an_idle_node_stays_only_if_there_is_no_time_to_stop_and_boot_it(seconds, drained):
    assert beginning_in(Scene().idle("a0"), seconds, jobs(1)).run().drained == drained


def test_jobs_that_wait_now_come_first_under_a_limit():
    scene = beginning_in(Scene(limits={"max_nodes": 2}), 60, jobs(2)).run(jobs(1))
    assert sorted(map(scene.why, scene.started)) == [
        "needed for job j0",
        "needed for job j0, whose begin time is near",
    ]


def test_a_job_that_has_left_a_boot_unused_gets_none_ahead_of_time():
    scene = beginning_in(Scene(), 60, jobs(1))
    key = similar_key(scene.later[0].group, "")
    scene.planner_state = replace(scene.planner_state, unused_boots={key: UnusedBoots(seen_at=scene.now)})
    assert not scene.run().started


def test_under_power_saving_slurm_is_asked_to_power_the_node_up():
    assert beginning_in(PowerSavingScene(), 60, jobs(1)).run().work == {"a0": Work.WAKE}


def test_a_reservation_gets_its_own_nodes_and_no_others():
    scene = reserved_in(Scene().busy("a2"), HOUR, "a2 a3 a4 elsewhere")
    assert run_until_it_boots(scene) == HOUR - LEAD
    assert scene.started == ["a3", "a4"]
    assert scene.why("a3") == "needed for reservation course, which is about to begin"


def test_limits_a_pause_an_administrator_and_the_setting_hold_for_both():
    def started(scene):
        return beginning_in(reserved_in(scene, 60, "a0 a1"), 60, jobs(1)).run().started

    assert started(Scene()) == ["a0", "a1", "a2"]
    assert started(Scene(limits={"max_nodes": 1})) == ["a0"]
    assert started(Scene().node("a0", admin_action="repair")) == ["a1", "a2"]
    assert len(started(Scene(policy={"boot_for_reservations": False}))) == 1
    paused = Scene()
    paused.pauses = {"a": Hold("ann")}
    assert not started(paused)


def test_a_busy_node_counts_if_its_job_must_have_ended_by_then():
    def boots(ends_in):
        return beginning_in(Scene(a={"size": 4}).busy("a0", ends_in), 100, jobs(nodes=4)).run().boots

    assert (boots(30), boots(300)) == ({"a": 3}, {})


@pytest.mark.parametrize(("is_stuck", "boots"), [(False, {}), (True, {"a": 1})])
def test_so_does_one_whose_job_ended_during_the_read(is_stuck, boots):
    scene = Scene().busy("a0").node("a0", jobs=(), stuck_completing=is_stuck)
    assert beginning_in(scene, 100, jobs(1)).run().boots == boots


@pytest.mark.parametrize(("limit", "boots"), [(60, 1), (2 * HOUR, 0)])
def test_it_gets_a_wide_jobs_node_only_if_it_would_end_before_that_jobs_turn(limit, boots):
    scene = beginning_in(Scene(a={"size": 4}).busy("a0", HOUR), 100, jobs(1, limit=limit))
    assert len(scene.run(jobs(nodes=4)).started) == boots
