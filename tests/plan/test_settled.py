"""Passing over settled nodes must make no difference."""

import random

import pytest

from nodeops.lifecycle import State
from nodeops.plan import plan, planner
from nodeops.plan.draft import Draft
from nodeops.plan.settled import find_settled
from tests.plan.scene import Scene
from tests.plan.test_promises import random_world, storm
from tests.plan.world import world


def test_parked_and_working_nodes_are_settled_and_no_others():
    scene = Scene(a={"size": 6}).idle("a1").busy("a2").booting("a3").dead("a4").draining("a5")
    settled = find_settled(Draft(scene.snapshot(), scene.settings, scene.now))
    assert settled == {"a0": State.OFF, "a1": State.IDLE, "a2": State.BUSY}


@pytest.mark.parametrize("seed", range(4))
def test_every_plan_of_a_storm_is_the_same_if_no_node_is_settled(seed, monkeypatch):
    plans = []

    def both_ways(*arguments):
        plans.append(plan(*arguments))
        with monkeypatch.context() as patch:
            patch.setattr(planner, "find_settled", lambda draft: {})
            assert plan(*arguments) == plans[-1]
        return plans[-1]

    monkeypatch.setattr(world, "plan", both_ways)
    dice = random.Random(seed)
    storm(random_world(dice, keeping=True), dice)
    assert plans
