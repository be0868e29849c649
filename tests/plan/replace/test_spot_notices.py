import pytest
from msgspec.structs import replace

from nodeops.model import (
    PREEMPTED,
    SPOT_NOTICE_REASON,
    AlertKind,
    Cause,
    FailureKind,
    Hold,
    NodeRecord,
    Power,
    RunningJob,
    Status,
    Work,
)
from nodeops.model.lifecycle import State
from tests.plan.scene import HOUR, SRUN, PowerSavingScene, Scene, jobs
from tests.plan.typed import SECOND, TypedScene


def warn(scene, names):
    return scene.node(names, drained=True, our_reason=SPOT_NOTICE_REASON)


def preempt(scene, names):
    for name in names.split():
        scene.machine(name, status=Status.STOPPED, detail=PREEMPTED)
    return scene


def test_a_warned_machine_is_shut_down_and_its_jobs_replacement_boots_in_the_same_pass():
    scene = warn(Scene().idle("a0"), "a0").run(jobs())
    assert (scene["a0"].shutdown.cause, scene["a0"].work) == (Cause.SPOT_NOTICE, Work.SHUT_DOWN)
    assert scene.started == ["a1"] and "the cloud has warned" in scene.why("a0")


def test_min_nodes_does_not_count_a_warned_machine():
    assert warn(Scene(a={"min_nodes": 1}).busy("a0"), "a0").run().started == ["a1"]


def test_a_warned_machine_counts_toward_max_nodes_until_it_is_gone():
    assert warn(Scene(a={"max_nodes": 1}).busy("a0"), "a0").run(jobs()).started == []


def test_a_machine_that_lingers_keeps_the_job_that_could_not_be_requeued():
    scene = warn(Scene().busy("a0").node("a0", jobs=(SRUN,)), "a0").run().run(after=5 * HOUR)
    assert scene["a0"].is_draining_for(Cause.SPOT_NOTICE) and not scene.alerts


def test_a_held_machine_is_neither_stopped_nor_put_back_into_service():
    scene = warn(Scene().idle("a0").record("a0", hold=Hold("ann")), "a0").run(jobs())
    assert (scene["a0"].state, scene["a0"].work, scene.started) == (State.IDLE, None, ["a1"])
    assert "stays drained; it is held by ann" in scene.why("a0")
    assert scene.record("a0", hold=None).run().drained == ["a0"]


def test_resuming_the_node_dismisses_a_false_warning():
    scene = warn(Scene().busy("a0"), "a0").run()
    scene.records["a0"] = scene["a0"].with_shutdown(drained=True)
    assert scene.node("a0", drained=False, our_reason="").run()["a0"].state is State.BUSY


def test_a_job_does_not_cancel_the_idle_shutdown_of_a_warned_machine():
    scene = warn(Scene().draining("a0"), "a0").run(jobs())
    assert (scene["a0"].state, scene.started) == (State.DRAINING, ["a1"])


def test_the_shutdown_still_waits_for_its_jobs_after_a_loss_of_data():
    scene = warn(Scene().busy("a0"), "a0")
    scene.records["a0"] = NodeRecord("a0", "a")
    assert scene.run().run()["a0"].is_draining_for(Cause.SPOT_NOTICE)


def test_a_notice_on_a_node_without_a_machine_is_cleared():
    assert warn(Scene(), "a0").run()["a0"].work is Work.PARK


def test_a_notice_from_before_a_machine_has_registered_is_not_its_own():
    assert warn(Scene().booting("a0"), "a0").run()["a0"].state is State.BOOTING


@pytest.mark.parametrize("lose", [preempt, lambda scene, names: warn(scene.join(names), names)])
def test_machines_that_are_preempted_as_they_boot_are_a_lack_of_capacity(lose):
    scene = Scene(a={"price_per_hour": 1, "keep_failed": 600}, b={"price_per_hour": 2})
    scene.answer(scene.run(jobs(4)).started).run()
    lose(scene, "a0 a1 a2 a3").run()
    assert scene.boots == {"b": 4} and len(scene.drained) == 4
    assert scene.alerts.keys() == {AlertKind.BACKOFF}
    assert f"{FailureKind.OUT_OF_CAPACITY}: the cloud preempted a[0-3]" in scene.alerts[AlertKind.BACKOFF]
    health = scene.planner_state.pools["a"]
    assert (health.boot_failures, health.evidence, health.backoffs) == (0, (), 1)


def test_a_preempted_boot_whose_node_still_has_its_job_is_a_death_so_that_the_job_is_requeued():
    scene = preempt(Scene().booting("a0"), "a0").node("a0", allocated=True, jobs=(RunningJob("7"),))
    assert scene.run()["a0"].shutdown.cause is Cause.DEAD
    assert scene.run().run()["a0"].state is State.DRAINING and scene.planner_state.pools["a"].backoffs == 1


def test_a_machine_that_stops_by_itself_as_it_boots_is_still_a_failed_boot():
    scene = Scene().booting("a0")
    scene.machine("a0", status=Status.STOPPED)
    assert scene.run().planner_state.pools["a"].boot_failures == 1


def test_a_machine_that_is_warned_as_its_job_launches_is_no_unused_boot():
    scene = PowerSavingScene().wake("a0").run()
    scene.answer(["a0"]).run().join("a0").run()
    scene.blocked = {"7": "it was requeued"}
    warn(scene, "a0").node("a0", allocated=False, jobs=()).run()
    assert scene.drained == ["a0"] and not scene.planner_state.unused_boots


def work_after_a_refusal(scene, restarts):
    scene.wake("a1", RunningJob("7", restarts=restarts, configuring=True)).run()
    scene.answer(["a1"], FailureKind.OUT_OF_CAPACITY).run()
    scene.withhold("a0 a2").run()
    return scene["a1"].work


@pytest.mark.parametrize(("restarts", "work"), [(9, Work.REQUEUE), (13, Work.REQUEUE), (14, None)])
def test_max_requeues_counts_only_the_restarts_since_the_job_last_ran(restarts, work):
    scene = PowerSavingScene().busy("a0").node("a0", jobs=(RunningJob("7", restarts=8),)).run()
    scene.vanish("a0").records["a0"] = NodeRecord("a0", "a")
    scene.node("a0", up=False, power=Power.OFF, allocated=False, jobs=())
    assert work_after_a_refusal(scene, restarts) is work


@pytest.mark.parametrize("stage", ["configuring", "completing"])
def test_a_job_that_only_holds_a_node_has_not_run(stage):
    job = replace(RunningJob("7", restarts=8), **{stage: True})
    assert not PowerSavingScene().busy("a0").node("a0", jobs=(job,)).run().planner_state.excused_restarts


def test_a_jobs_restarts_are_forgotten_once_it_has_left_the_queue():
    scene = PowerSavingScene().busy("a0").run()
    assert scene.planner_state.excused_restarts == {"running": 1}
    assert not scene.node("a0", allocated=False, jobs=()).run().planner_state.excused_restarts


def test_a_preempted_boot_moves_its_pool_on_to_the_next_type():
    scene = TypedScene().types().run(jobs()).accept()
    assert preempt(scene, "a0").run().asked == [SECOND] and not scene.alerts
