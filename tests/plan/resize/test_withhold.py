import pytest

from nodeops.model import (
    FailureKind,
    Power,
    Work,
)
from nodeops.model.lifecycle import State
from tests.plan.scene import PowerSavingScene, jobs


def test_off_nodes_beyond_a_limit_are_withheld_and_come_back():
    scene = PowerSavingScene(max_nodes=2).busy("a0").run()
    assert scene.work == {"a2": Work.WITHHOLD}
    assert scene.withhold("a2").run().work == {}
    scene.vanish("a0").record("a0", state=State.OFF, machine=None)
    scene.node("a0", power=Power.OFF, up=False, allocated=False, jobs=(), admin_action="repair")
    assert scene.run().work == {"a2": Work.PARK}


@pytest.mark.parametrize("refusal", [FailureKind.OUT_OF_CAPACITY, FailureKind.OVER_QUOTA])
def test_a_refused_job_is_requeued_only_once_the_rest_of_the_pool_is_withheld(refusal):
    scene = PowerSavingScene().wake("a0").run().answer(["a0"], refusal).run()
    assert scene.work == {"a1": Work.WITHHOLD, "a2": Work.WITHHOLD}
    assert scene.withhold("a1 a2").run().work == {"a0": Work.REQUEUE}
    assert "says the cloud" in scene["a0"].requeue_reason


def test_an_off_node_that_is_not_responding_is_set_idle_once_a_minute_while_a_job_waits_for_it():
    scene = PowerSavingScene().node("a0 a1 a2", not_responding=True)
    assert scene.run().work == {}
    assert scene.run(jobs(1)).work == {"a0": Work.PARK}
    scene.done("a0").record("a0", written_at=scene.now)
    assert scene.run(after=30).work == {}
    assert scene.plan.next_change_at <= scene.now + 30
    assert scene.run(after=30).work == {"a0": Work.PARK}
    assert PowerSavingScene().run(jobs(1)).work == {}
