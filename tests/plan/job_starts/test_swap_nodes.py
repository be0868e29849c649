from itertools import cycle

import pytest

from nodeops.model import PlannerState, Work
from nodeops.model.planner_state import NodeSearch
from nodeops.plan.state.cluster import Cluster
from tests.plan.job_starts.hidden_needs import needs, run_all, world_that_chooses
from tests.plan.scene import Scene, jobs


@pytest.mark.parametrize(
    "limits, pool", [({"max_nodes": 3}, {}), ({}, {"max_nodes": 3}), ({}, {"max_nodes": 3, "spare_nodes": 1})]
)
def test_at_a_limit_tried_nodes_are_swapped_until_the_job_has_all_on_one_switch(limits, pool):
    world = world_that_chooses(needs(3, "a2 a3 a4"), limits, a={"size": 5} | pool)
    late = cycle([False, True])  # so that a pass sees each swapped node while it drains
    world.is_task_late = lambda: next(late)
    world.submit(nodes=3)
    run_all(world, seconds=10 * 60)
    assert sorted(world.booted) == ["a0", "a1", "a2", "a3", "a4"]


def test_at_a_price_limit_a_tried_pool_is_swapped_for_another():
    pools = {"a": {"price_per_hour": 1}, "b": {"price_per_hour": 2}}
    world = world_that_chooses(needs(1, "b"), {"max_price_per_hour": 2}, **pools)
    world.submit()
    run_all(world)
    assert world.booted == ["a0", "a1", "b0"]


def test_the_pass_that_ends_a_search_does_not_drop_the_boot_that_it_has_just_swapped_in():
    scene = Scene().busy("a0 a1").run(jobs(1, nodes=2, required=("a0", "a1")))
    key = Cluster(scene.snapshot(), scene.settings, scene.now).pending.key_of("j0")
    search = NodeSearch(("j0",), 1, 2, ("a",), ("a0", "a1"), scene.now, to_boot=("a2",))
    scene.planner_state = PlannerState(node_searches={key: search})
    scene.run()
    assert (scene.planner_state.node_searches, scene["a2"].work) == ({}, Work.START)
