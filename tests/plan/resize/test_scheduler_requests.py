"""Pools whose nodes the scheduler chooses: Slurm's power saving, and OAR."""

import pytest

from nodeops.model import (
    FailureKind,
    PlannerState,
    PoolHealth,
    Power,
    Work,
)
from nodeops.model.lifecycle import State
from nodeops.rules.boot_phases import START_RETRY_SECONDS
from tests.plan.scene import REQUEUED_TOO_OFTEN, SRUN, OarScene, PowerSavingScene, Scene, jobs


def test_the_same_power_on_request_twice_is_one_boot():
    scene = OarScene().request_power("a0", on=True).run()
    assert scene.started == ["a0"]
    assert scene.request_power("a0", on=True).run().plan.moves == ()


def test_a_power_on_request_waits_for_the_stop_and_then_boots_the_node_once():
    scene = OarScene(idle_timeout=10).stopping("a0").request_power("a0", on=True).run()
    assert scene.started == []
    assert scene.vanish("a0").run().started == ["a0"]
    assert scene.answer(["a0"]).join("a0").run().run(after=11).drained == ["a0"]
    assert scene.stopping("a0").vanish("a0").run()["a0"].state is State.OFF


def test_a_power_on_request_that_is_not_repeated_expires():
    scene = OarScene().stopping("a0").request_power("a0", on=True).run(after=76).vanish("a0").run()
    assert scene["a0"].state is State.OFF


def test_a_power_on_request_cancels_a_shutdown():
    scene = OarScene().draining("a0").request_power("a0", on=True).run()
    assert (scene["a0"].state, scene["a0"].work) == (State.IDLE, Work.ADMIT)


def test_power_on_requests_keep_to_the_limits():
    scene = OarScene(max_nodes=1).request_power("a0 a1", on=True).run()
    assert scene.started == ["a0"]
    assert "max_nodes 1" in scene.why("a1")


def test_a_tripped_breaker_tries_one_of_the_nodes_asked_for():
    scene = OarScene().request_power("a0 a1 a2", on=True)
    scene.planner_state = PlannerState({"a": PoolHealth(boot_failures=3, evidence=("wrong password",))})
    assert scene.run().started == ["a0"]


def test_a_pending_job_boots_nothing_until_the_scheduler_wakes_its_nodes():
    scene = PowerSavingScene().run(jobs())
    assert scene.work == {}
    assert scene.wake("a1 a2").run([]).work == {"a1": Work.START, "a2": Work.START}
    assert (scene["a1"].machine.job, scene["a1"].machine.together) == ("7", True)


def test_a_node_that_is_woken_for_no_job_gets_a_machine():
    assert PowerSavingScene().node("a0", power=Power.POWERING_UP).run().run().work == {"a0": Work.START}


def test_a_job_beyond_a_limit_is_requeued_on_all_its_nodes():
    scene = PowerSavingScene(max_nodes=1).wake("a0 a1").run()
    assert scene.work == {"a0": Work.REQUEUE, "a1": Work.REQUEUE}
    assert "max_nodes 1" in scene["a0"].requeue_reason


def test_a_request_beyond_a_limit_waits_if_its_job_would_die():
    scene = PowerSavingScene(max_nodes=1).wake("a0 a1", SRUN).run()
    assert scene.work == {} and "max_nodes 1" in scene.why("a0")


@pytest.mark.parametrize("job", [SRUN, REQUEUED_TOO_OFTEN])
def test_a_refused_job_that_may_not_be_requeued_is_tried_again_during_the_pools_backoff(job):
    scene = PowerSavingScene().wake("a0", job).run().answer(["a0"], FailureKind.OUT_OF_CAPACITY).run()
    assert scene.withhold("a1 a2").run().work == {}
    assert scene.run(after=START_RETRY_SECONDS).work == {"a0": Work.START}


@pytest.mark.parametrize(
    ("limits", "named"),
    [
        ({"max_nodes": 2}, "max_nodes 2"),
        ({"max_price_per_hour": 2.5}, "max_price_per_hour 2.5"),
        ({"max_nodes": 3, "max_price_per_hour": 3}, None),  # it only waits for the other job
    ],
)
def test_a_job_whose_nodes_exceed_a_limit_that_their_pools_share_raises_an_alert(limits, named):
    pool = {"size": 2, "demand": "scheduler", "price_per_hour": 1}
    scene = Scene(a=pool, b=pool, limits=limits).busy("b1").node("b1", power=Power.ON)
    waiting = {"power": Power.POWERING_UP, "allocated": True, "jobs": (SRUN,)}
    scene.node("a0 a1 b0", down=False, our_reason="", **waiting).run([])
    assert scene.started == []
    if named:
        assert f"cannot start on a[0-1],b0, which together exceed {named}," in scene.alerts["shared limit"]
    else:
        assert "shared limit" not in scene.alerts
