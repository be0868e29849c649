"""A boot that is ordered as it is decided gets the order that `work_orders` would give it."""

import pytest

from nodeops.model import CloudState, InFlightCommand, Work
from tests.plan.scene import HOUR, Scene, jobs

SCENES = {
    "plain": lambda: Scene(),
    "with a readiness check": lambda: Scene(a={"ready": ["true"]}),
    "a cloud node that is still on": lambda: Scene().node("a0", cloud=CloudState.ON),
    "not yet read": lambda: Scene().record("a0", written_at=101 * HOUR),
    "with a command in flight": lambda: Scene(a={"size": 2}).record(
        "a0", in_flight=(InFlightCommand(Work.PARK, 0, 101 * HOUR),)
    ),
}


@pytest.mark.parametrize("queue", [jobs(2), jobs(nodes=2)], ids=["two jobs", "a job of two nodes"])
@pytest.mark.parametrize("case", SCENES)
def test_the_records_differ_only_in_their_count_of_orders(case, queue, monkeypatch):
    def records():
        scene = SCENES[case]().run(queue)
        assert "a0" in scene.started
        return [record.but(generation=0) for record in scene.records.values()]

    at_once = records()
    monkeypatch.setattr("nodeops.plan.resize.new_boots._is_plain_pool", lambda cluster, name: False)
    assert records() == at_once
