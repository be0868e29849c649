"""A large pool offers only some of its off nodes, and that changes no plan."""

import random
import sys

import pytest

from nodeops.model import Hardware
from nodeops.plan import plan
from nodeops.plan.budgets import admission
from nodeops.plan.state.steady_nodes import SteadyNodes
from tests.packing.cluster import job
from tests.plan.scene import HOUR, Scene, jobs


def test_a_small_queue_is_packed_on_few_of_a_thousand_like_nodes(monkeypatch):
    place_jobs, offered = admission.place_jobs, []

    def counting(queue, offers, *rest):
        offered.append(len(offers))
        return place_jobs(queue, offers, *rest)

    monkeypatch.setattr(admission, "place_jobs", counting)
    assert Scene(a={"size": 1000}).run(jobs(2, nodes=3)).boots == {"a": 6}
    assert max(offered) < 100


def test_a_job_gets_the_last_node_of_a_pool_if_it_names_it():
    assert Scene(a={"size": 200}).run(jobs(required=("a199",))).started == ["a199"]


def test_a_job_gets_the_last_node_once_that_alone_has_come_to_fit_it():
    scene = Scene(a={"size": 200})
    steady, scene.queue = SteadyNodes(scene.settings), jobs(cpus=2)
    assert plan(scene.snapshot(), scene.settings, scene.now, steady).impossible == ("j0",)
    scene.node("a199", hardware=Hardware(cpus=2))
    steady.remove("a199")
    moves = plan(scene.snapshot(), scene.settings, scene.now, steady).moves
    assert [move.new.name for move in moves] == ["a199"]


@pytest.mark.parametrize("seed", range(30))
def test_the_plan_is_the_same_as_with_all_nodes_offered(seed, monkeypatch):
    rng = random.Random(seed)
    pools = {
        name: {"size": 200, "cpus": cpus, "price_per_hour": cpus, "max_nodes": rng.choice([6, 12, 200])}
        for name, cpus in rng.sample([("a", 1), ("b", 2), ("c", 4)], rng.randint(1, 3))
    }
    scene = Scene(limits=rng.choice([{}, {"max_nodes": 15}]), **pools)
    for name in pools:
        scene.busy(f"{name}0 {name}1 {name}2", rng.choice([600, HOUR])).idle(f"{name}3")
    scene.queue = [
        job(nodes=rng.choice([1, 1, 4, 6, 12]), cpus=rng.choice([1, 1, 2]), limit=rng.choice([60, 2 * HOUR]))
        for _ in range(rng.randint(1, 5))
    ]
    with_some = plan(scene.snapshot(), scene.settings, scene.now)
    monkeypatch.setattr("nodeops.plan.resize.offers._MORE_THAN_NEEDED", sys.maxsize)
    assert plan(scene.snapshot(), scene.settings, scene.now) == with_some


def test_a_job_that_fits_only_the_busy_nodes_is_not_impossible_while_no_off_node_is_steady():
    scene = Scene(a={"size": 100}).busy("a0 a1").node("a0 a1", hardware=Hardware(cpus=8), used_cpus=8)
    scene.record(" ".join(f"a{number}" for number in range(2, 100)), failed_at=1)
    assert scene.run(jobs(cpus=8)).plan.impossible == ()


@pytest.mark.parametrize("count", [2, 100])
def test_of_two_equal_pools_the_one_in_use_boots_however_long_the_queue(count):
    scene = Scene(a={"size": 200}, b={"size": 200}).busy("b0 b1 b2")
    assert scene.run(jobs(count)).boots == {"b": count}
