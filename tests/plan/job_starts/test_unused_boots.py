"""Jobs that the scheduler forbids, for a reason that shows only while a node is up."""

from itertools import cycle, pairwise

import pytest

from nodeops.model import Power, RunningJob, Work
from nodeops.model.lifecycle import State
from tests.plan.job_starts.forbidden_jobs import (
    ALERT,
    LIMIT,
    USUAL_START,
    allow_all,
    cancel,
    seconds_to_start,
    switched_off,
    world_that_forbids_eve,
)
from tests.plan.scene import BATCH, HOUR, SRUN, OarScene, PowerSavingScene, Scene, jobs
from tests.plan.world.world import TICK


def test_a_forbidden_job_gets_three_boots_with_a_backoff_and_an_alert_that_gives_their_cost():
    world = world_that_forbids_eve()
    job = world.submit(owner="eve")
    world.run(3 * HOUR)
    boots = [event.time for event in world.events if event.new is State.BOOTING]
    drains = [event.time for event in world.events if event.new is State.DRAINING]
    assert len(boots) == 3 and not world.provider.alive
    assert 600 <= boots[2] - drains[1] <= 600 + TICK
    cost = sum(drain - boot for boot, drain in zip(boots, drains, strict=True)) / HOUR * 6
    assert world.alerts[ALERT] == f"job {job}: {world.why(job)}"
    assert world.why(job).startswith(
        f"3 boots for it or for similar jobs went unused, at a cost of {cost:.2f} ("
    )
    assert LIMIT in world.why(job) and world.why(job).endswith("then run `nodeops resume`")


def test_the_backoff_doubles():
    world = world_that_forbids_eve({"max_unused_tries": 5})
    world.submit(owner="eve")
    world.run(3 * HOUR)
    boots = [event.time for event in world.events if event.new is State.BOOTING]
    gaps = [later - earlier for earlier, later in pairwise(boots)]
    assert [round((later - earlier) / 600) for earlier, later in pairwise(gaps[1:])] == [1, 2]


@pytest.mark.parametrize("as_array", [True, False])
def test_after_one_wave_goes_unused_one_node_is_tried_and_not_all(as_array):
    world = world_that_forbids_eve(size=50)
    for _ in range(1 if as_array else 40):
        world.submit(owner="eve", tasks=40 * as_array)
    world.run(HOUR)
    assert len(world.booted) == 42
    assert "42 boots" in world.alerts[ALERT]


@pytest.mark.parametrize("every", [45, 90, 400])
def test_cancelling_and_submitting_again_does_not_start_the_count_afresh(every):
    world = world_that_forbids_eve()
    for _ in range(HOUR * 3 // 2 // every):
        job = world.submit(owner="eve")
        world.run(every)
        cancel(world, job)
    # A job's second try counts only against itself.
    assert 3 <= len(world.booted) <= 5
    assert "no more are booted" in world.alerts[ALERT]


@pytest.mark.parametrize("idle_timeout", [0, HOUR])
def test_a_forbidden_job_gets_three_boots_whatever_the_idle_timeout(idle_timeout):
    world = world_that_forbids_eve(idle_timeout=idle_timeout, size=2)
    world.submit(owner="eve")
    world.run(HOUR + 3 * idle_timeout)
    assert (len(world.booted), world.provider.alive) == (3, {})


def test_a_similar_job_that_waits_for_a_licence_does_not_use_up_the_try_of_one_that_needs_none():
    scene = Scene()
    scene.free_licences = {"matlab": 0}
    queue = jobs(1, licences=(("matlab", 1),)) + jobs(2)
    assert scene.run(queue).started == ["a0", "a1"]
    scene.blocked = {"j1": "it is held", "j2": "it is held"}
    scene.answer(["a0", "a1"]).join("a0 a1").run([])
    assert scene.run(after=301).drained == ["a0", "a1"]
    scene.blocked = {}
    assert scene.stopping("a0 a1").run(queue).boots == {"a": 1}


def test_a_node_whose_shutdown_is_cancelled_again_and_again_is_not_kept_on_for_ever():
    world = world_that_forbids_eve()
    world.submit(owner="eve")
    late = cycle([False, True])  # so that a poll sees the node drained before it is stopped
    world.is_task_late = lambda: next(late)
    world.run(3 * HOUR)
    assert any(event.reason.startswith("shutdown cancelled") for event in world.events)
    assert not world.provider.alive and ALERT in world.alerts


def test_another_users_job_of_the_same_shape_is_not_delayed():
    world = world_that_forbids_eve()
    for _ in range(5):
        world.submit(owner="eve")
    world.run(2 * HOUR)
    assert seconds_to_start(world, world.submit(owner="ann")) <= USUAL_START


def test_similar_jobs_that_run_are_not_delayed_by_one_that_never_does_and_do_not_renew_its_tries():
    world = world_that_forbids_eve()
    bad = world.submit(owner="ann")
    world.scheduler.forbids = lambda id: LIMIT if id == bad else ""
    world.run(HOUR)
    for _ in range(5):
        assert seconds_to_start(world, world.submit(owner="ann")) <= USUAL_START
        world.run(HOUR // 2)
    assert len(world.booted) == 3 + 5
    assert world.alerts[ALERT].startswith(f"job {bad}: 3 boots")


def test_an_array_that_may_run_two_tasks_at_a_time_does_not_renew_its_tries_by_making_progress():
    world = world_that_forbids_eve(size=30)
    world.scheduler.forbids = lambda id: LIMIT if len(world.scheduler.running) >= 2 else ""
    world.submit(tasks=60, seconds=900)
    world.run(4 * HOUR)
    assert len(world.scheduler.started) >= 30
    assert len(world.booted) <= 30 + 5  # at once, and after 10, 20, 40 and 80 minutes
    assert ALERT in world.alerts


def test_once_the_cause_is_gone_an_array_grows_back_quickly_and_is_forgotten():
    world = world_that_forbids_eve(size=40)
    array = world.submit(owner="eve", tasks=40, seconds=1e9)
    world.run(HOUR, until=lambda: ALERT in world.alerts)
    allow_all(world)
    assert seconds_to_start(world, array) <= 600 + 5 * USUAL_START
    world.run(60)
    assert not world.store.planner_state.unused_boots and not world.alerts


def test_resume_lets_a_job_that_has_used_up_its_tries_have_nodes_again():
    world = world_that_forbids_eve()
    job = world.submit(owner="eve")
    world.run(2 * HOUR)
    allow_all(world)
    world.requests.resume()
    assert seconds_to_start(world, job) <= USUAL_START
    assert not world.alerts


def test_a_job_that_has_used_up_its_tries_gets_one_a_day_and_is_forgotten_a_day_after_it_has_gone():
    world = world_that_forbids_eve(size=2)
    job = world.submit(owner="eve", tasks=2)
    world.run(HOUR)
    for boots in (5, 6):
        world.store.time += 12 * HOUR
        world.run(TICK)
        world.store.time += 12 * HOUR
        world.run(HOUR)
        assert len(world.booted) == boots
    cancel(world, job)
    world.run(HOUR + 60)
    assert not world.alerts
    world.store.time += 24 * HOUR
    world.run(TICK)
    assert not world.store.planner_state.unused_boots


def test_the_count_outlives_the_loss_of_redis():
    world = world_that_forbids_eve()
    world.submit(owner="eve")
    world.run(2 * HOUR)
    before = world.alerts[ALERT]
    world.lose_redis()
    world.run(2 * HOUR)
    assert (len(world.booted), world.alerts[ALERT]) == (3, before)


def test_a_stream_of_jobs_that_no_node_search_can_start_uses_up_its_tries_too():
    world = world_that_forbids_eve({"max_extra_nodes": 3}, size=20)
    world.scheduler.choose = lambda id, shape, nodes: None
    for _ in range(8):
        world.submit()
        world.run(HOUR)
    assert len(world.booted) == 3 * 4
    assert "12 boots" in world.alerts[ALERT]


def test_one_unused_boot_for_a_job_that_has_gone_does_not_slow_the_next_array():
    world = world_that_forbids_eve()
    held = world.submit(owner="eve")
    world.run(HOUR, until=lambda: world.store.view.queue.blocked)
    cancel(world, held)
    world.run(HOUR // 4)
    assert world.store.planner_state.unused_boots and not world.alerts
    allow_all(world)
    assert seconds_to_start(world, world.submit(owner="eve", tasks=8)) <= USUAL_START


def fails_to_launch(scene):
    """Slurm wakes a0 for job 7, requeues the job as it launches, and lets the node go ten minutes after its boot."""
    assert scene.wake("a0").run([]).started == ["a0"]
    scene.answer(["a0"]).join("a0").run(after=59)
    scene.blocked = {"7": "its begin time has not come"}
    scene.node("a0", jobs=(), allocated=False, last_busy=scene.now).run(after=1)
    assert scene.node("a0", power=Power.POWERING_DOWN).run(after=540).drained == ["a0"]
    scene.blocked = {}
    return switched_off(scene, power=Power.OFF)


def test_a_job_for_which_slurm_wakes_a_node_again_and_again_is_slowed_and_then_stopped():
    scene = PowerSavingScene(price_per_hour=6)
    assert ALERT not in fails_to_launch(scene).alerts
    assert ALERT in fails_to_launch(scene).alerts
    assert not scene.wake("a0").run(after=590).started
    assert scene.work == {"a0": Work.POWER_DOWN_ASAP}  # so that Slurm puts no other job on it
    assert not scene.done("a0").node("a0", power_down_asap=True).run(after=0).work
    scene.node("a0", power_down_asap=False)
    assert "the next try is within 1m" in scene.why("7") and scene.why("7") in scene.why("a0")
    scene.now += 10
    fails_to_launch(scene)
    assert not scene.wake("a0").run(after=HOUR).started
    assert scene.alerts[ALERT].startswith(
        "job 7: 3 boots that the scheduler asked for went unused, at a cost of 3.00"
    )
    assert "no more are booted" in scene.why("7")
    assert scene.run(after=23 * HOUR).started == ["a0"]
    assert ALERT not in scene.answer(["a0"]).join("a0").run().run(after=120).alerts


@pytest.mark.parametrize("placed", [(SRUN,), (BATCH, RunningJob("8"))])
def test_a_node_is_woken_all_the_same_if_waiting_would_end_a_job_or_delay_another(placed):
    scene = fails_to_launch(fails_to_launch(PowerSavingScene()))
    assert scene.wake("a0").node("a0", jobs=placed).run().started == ["a0"]


def test_a_node_gets_no_machine_when_its_job_is_requeued_between_the_read_of_the_nodes_and_of_the_jobs():
    scene = fails_to_launch(fails_to_launch(PowerSavingScene()))
    assert not scene.wake("a0").run().started
    assert not scene.node("a0", jobs=()).run().started
    assert scene.node("a0", allocated=False).run().started == ["a0"]


@pytest.mark.parametrize("subject", ["job 7", "pool a"])
def test_a_node_that_oar_plans_on_or_asks_for_again_and_again_in_vain_stays_off(subject):
    scene = OarScene(idle_timeout=100)
    scene.blocked = {"7": "OAR has not planned it to start soon"}
    for _ in range(2):
        scene = scene.node("a0", planned_for="7") if subject == "job 7" else scene.request_power("a0", True)
        assert scene.run().started == ["a0"]
        assert scene.answer(["a0"]).join("a0").run().run(after=200).drained == ["a0"]
        switched_off(scene, down=True, our_reason="off", registration="")
    assert scene.alerts[ALERT].startswith(f"{subject}: 2 boots that the scheduler asked for went unused")
    scene = scene.node("a0", planned_for="7") if subject == "job 7" else scene.request_power("a0", True)
    assert not scene.run().started and "the next try is within 10m" in scene.why("a0")
    assert ("went unused" in scene.why("7")) == (subject == "job 7")
    assert scene.node("a0", planned_for="8").run().started == ["a0"]


def test_a_job_that_slurm_keeps_giving_nodes_that_cannot_boot_is_not_taken_to_have_run():
    """Its partition has both kinds of pool, so it is pending only between two ResumeTimeouts."""
    scene = Scene(a={"size": 1, "idle_timeout": 0}, b={"size": 1, "demand": "scheduler", "max_nodes": 0})
    free = {"power": Power.OFF, "down": False, "our_reason": "", "allocated": False, "jobs": ()}
    boots = 0
    for _ in range(8):
        started = scene.node("b0", **free).run(jobs(on="a"), after=1800).started
        boots += len(started)
        scene.node("b0", power=Power.POWERING_UP, allocated=True, jobs=(RunningJob("j0", requeueable=False),))
        scene.answer(started).join(" ".join(started)).run([]).run()
        scene.record("a0", state=State.OFF, machine=None, shutdown=None, work=None).vanish("a0")
        scene.node("a0", up=False, down=True, our_reason="off").run()
    assert boots == 3
    assert "3 boots" in scene.alerts[ALERT]
