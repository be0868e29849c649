"""Which boots go to the cloud together. `tests/fuzz/test_zones.py` follows them from there."""

import pytest

from nodeops.model import Cause, FailureKind, Hold, Power, Work
from nodeops.steps.orders import orders_for
from tests.packing.cluster import job
from tests.plan.scene import Cloud, PowerSavingScene, Scene, jobs


class ThreeZones(Cloud):
    batch_size = 2

    def zone_count(self, launch):
        return 3


class Sharing(ThreeZones):
    jobs_share_launches = True
    batch_size = 7


def launches(scene):
    orders = orders_for(scene.records.values(), scene.settings)
    return sorted(sorted(order.generations) for order in orders if order.work is Work.START)


def in_zone(scene, names, zone):
    for name in names.split():
        scene.records[name] = scene[name].with_machine(
            reported=scene.machine(name, zone=zone), launch="earlier"
        )
    return scene


def test_a_job_is_one_launch_however_small_the_providers_batches_are():
    scene = Scene(ThreeZones).run([job(nodes=5), *jobs(3)])
    assert sorted(map(len, launches(scene))) == [1, 2, 5]


def test_each_task_of_an_array_is_a_launch_of_its_own():
    scene = Scene(ThreeZones).run([job(nodes=3, count=2)])
    assert sorted(map(len, launches(scene))) == [3, 3]


@pytest.mark.parametrize(
    ("provider", "launch", "count", "sizes"),
    [
        (Sharing, {}, 9, [2] * 9),
        (Sharing, {}, 10, [2, 6, 6, 6]),
        (Sharing, {"placement_group_size": 2}, 10, [2] * 10),
        (ThreeZones, {}, 10, [2] * 10),
    ],
)
def test_the_jobs_of_a_large_burst_share_launches_where_the_cloud_allows(provider, launch, count, sizes):
    scene = Scene(provider, a={"size": 20, "launch": launch}).run([job(nodes=2, count=count)])
    assert sorted(map(len, launches(scene))) == sizes


def test_no_job_is_divided_between_shared_launches_and_no_single_machine_joins_one():
    scene = Scene(Sharing, a={"size": 40}).run([job(nodes=8), job(nodes=3, count=10), job()])
    assert sorted(map(len, launches(scene))) == [1, 6, 6, 6, 6, 6, 8]


def test_a_job_of_which_only_some_boots_were_in_a_refused_shared_launch_gets_one_launch_of_its_own():
    scene = Scene(Sharing, a={"size": 20}).run([job(nodes=2, count=10)])
    scene.records["a0"] = scene["a0"].with_machine(refused_launch="key")
    assert sorted(map(len, launches(scene))) == [2, 6, 6, 6]
    assert ["a0", "a1"] in launches(scene)


def test_a_pool_that_may_split_jobs_launches_them_in_batches():
    scene = Scene(ThreeZones, a={"split_jobs": True}).run([job(nodes=3), job(nodes=3)])
    assert sorted(map(len, launches(scene))) == [2, 2, 2]


def test_a_launch_waits_for_the_last_node_that_slurm_powers_up_for_its_job():
    scene = PowerSavingScene(ThreeZones).wake("a0 a1 a2").node("a2", power=Power.OFF).run([])
    assert (scene.started, launches(scene)) == (["a0", "a1"], [])
    assert "the other nodes of its job" in scene.why("a0")
    assert launches(scene.wake("a2").run()) == [["a0", "a1", "a2"]]


def test_a_launch_waits_for_a_node_that_must_be_parked_first():
    scene = Scene(ThreeZones, a={"size": 2, "ready": ["true"]}).node("a0", drained=True).run([job(nodes=2)])
    assert (scene["a1"].work, launches(scene)) == (Work.WITHHOLD, [])
    scene.node("a1", drained=True).record("a1", work=None)
    assert launches(scene.run()) == [["a0", "a1"]]


def test_turning_one_zone_on_drains_the_machines_outside_the_commonest_zone():
    scene = Scene(ThreeZones, a={"one_zone": True}).busy("a0 a1 a2 a3").draining("a4")
    in_zone(in_zone(scene, "a0 a1 a2", "x"), "a3 a4", "y").run([])
    assert [name for name in scene.records if scene[name].is_draining_for(Cause.ZONE)] == ["a3", "a4"]
    assert scene.why("a3") == "it is in zone y, and its pool is in x"


def test_a_held_machine_stays_in_its_zone_and_the_job_that_it_ties_there_backs_off():
    scene = PowerSavingScene(ThreeZones, one_zone=True).idle("a0").record("a0", hold=Hold("ann"))
    in_zone(scene, "a0", "x").wake("a0 a1").node("a0", power=Power.ON, up=True).run([])
    assert scene["a1"].machine.zones.only == "x"
    scene.answer(["a1"], FailureKind.OUT_OF_CAPACITY).run()
    scene.withhold("a2").run()
    assert (scene["a0"].shutdown, scene["a1"].work) == (None, Work.REQUEUE)
    assert "capacity" in scene.alerts


def test_a_pool_with_no_other_zone_keeps_its_machines_when_a_job_is_refused():
    scene = in_zone(Scene(a={"one_zone": True}).idle("a0", age=1), "a0", "x").run([job(nodes=3)])
    scene.answer(scene.started, FailureKind.OUT_OF_CAPACITY).run()
    assert (scene.drained, "capacity" in scene.alerts) == ([], True)


def test_smaller_jobs_still_get_machines_while_a_refused_job_waits():
    scene = Scene(ThreeZones).run([job(nodes=4)])
    scene.answer(scene.started, FailureKind.OUT_OF_CAPACITY)
    assert scene.run([job(nodes=4), job()]).boots == {"a": 1}
    assert "it got no 4 machines in one zone" in scene.alerts["capacity"]


def test_a_refused_job_goes_to_another_pool_whole():
    scene = Scene(ThreeZones, a={"price_per_hour": 1}, b={"price_per_hour": 2}).run([job(nodes=4)])
    assert scene.answer(scene.started, FailureKind.OUT_OF_CAPACITY).run().boots == {"b": 4}


def test_the_refusal_of_one_task_of_an_array_leaves_the_machines_of_another():
    scene = Scene(ThreeZones, a={"one_zone": True}).run([job(nodes=2)])
    first = scene.started
    in_zone(scene.answer(first), " ".join(first), "x").run([job(nodes=2, count=2)])
    assert scene.answer(scene.started, FailureKind.OUT_OF_CAPACITY).run().drained == []


def test_a_job_that_leaves_a_zone_leaves_the_idle_machines_of_other_zones_alone():
    scene = PowerSavingScene(ThreeZones).idle("a0 a2", age=1)
    in_zone(in_zone(scene, "a0", "x"), "a2", "y").wake("a0 a1").node("a0", power=Power.ON, up=True).run([])
    assert scene.answer(["a1"], FailureKind.OUT_OF_CAPACITY).run().drained == ["a0"]


def test_a_job_is_requeued_only_once_the_machines_that_it_is_to_leave_are_drained():
    scene = PowerSavingScene(ThreeZones).idle("a0")
    in_zone(scene, "a0", "x").wake("a0 a1").node("a0", power=Power.ON, up=True).run([])
    scene.answer(["a1"], FailureKind.OUT_OF_CAPACITY).run()
    assert scene.work == {"a0": Work.SHUT_DOWN}
    scene.node("a0", drained=True, our_reason="shutdown (zone)").run()
    assert scene["a1"].work is Work.REQUEUE
