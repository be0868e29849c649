"""A multi-node job and the zones of a cloud, through the whole service on a simulated clock."""

import random
from collections import Counter

import pytest

from nodeops.settings.providers.ec2 import Ec2Settings
from tests.fuzz.site import ZONES, Pool, Site

A, B, C = ZONES
MODES = ("queue with CLOUD nodes", "power saving", "exclusive")
each_mode = pytest.mark.parametrize("mode", MODES)
each_cloud = pytest.mark.parametrize("all_or_none", [True, False])


@pytest.fixture
def cloud(start):
    def cloud(mode, room, zones="whole jobs", all_or_none=True, **pool):
        pools = {"a": Pool("queue" if mode == "oar" else mode, zones=zones, **{"size": 6} | pool)}
        world = start(Site(pools, scheduler="oar" if mode == "oar" else "slurm"))
        world.machines.room, world.machines.creates_all_or_none = room, all_or_none
        return world

    return cloud


def zones_of(world, job, within=1800):
    assert world.wait(within, until=lambda: job.started_at), world.service.plan.waiting
    return sorted(machine.zone for machine in job.machines)


@each_mode
@each_cloud
def test_a_job_goes_whole_to_the_first_zone_with_room_for_it(cloud, mode, all_or_none):
    world = cloud(mode, {A: 2, B: 3}, all_or_none=all_or_none)
    assert zones_of(world, world.submit(nodes=4)) == [C] * 4
    assert len(world.machines.all) == (4 if all_or_none else 2 + 3 + 4)
    world.finish()


@each_mode
def test_a_pool_may_let_a_job_be_split(cloud, mode):
    world = cloud(mode, {A: 2, B: 1}, "split jobs")
    assert zones_of(world, world.submit(nodes=4)) == [A, A, B, C]


@pytest.mark.parametrize(("mode", "all_or_none"), [(MODES[0], False), (MODES[1], True)])
def test_a_job_that_no_zone_can_hold_keeps_no_machine_and_holds_up_no_smaller_job(cloud, mode, all_or_none):
    world = cloud(mode, dict.fromkeys(ZONES, 3), "one zone", all_or_none)
    wide = world.submit(nodes=4)
    assert world.wait(
        1800, until=lambda: "capacity" in {each.kind for each in world.service.plan.summary.alerts}
    )
    world.work()
    assert not [each for each in world.machines.existing() if world.states[each.node] in ("booting", "idle")]
    assert len(set(zones_of(world, world.submit(nodes=2), within=600))) == 1
    assert not wide.started_at
    world.machines.room = {}
    world.finish()


@each_mode
def test_each_of_several_jobs_needs_only_its_own_room(cloud, mode):
    world = cloud(mode, dict.fromkeys(ZONES, 2))
    jobs = [world.submit(nodes=2, seconds=3600) for _ in range(3)]
    assert world.wait(300, until=lambda: all(job.started_at for job in jobs))


@pytest.fixture
def burst_of_ten_jobs(cloud, monkeypatch):
    """The stories' cloud has EC2's settings. Here it shares launches, as GCE does."""
    monkeypatch.setattr(Ec2Settings, "jobs_share_launches", True)

    def burst(mode, room, all_or_none=True):
        world = cloud(mode, room, all_or_none=all_or_none, size=20)
        return world, [world.submit(nodes=2, seconds=3600) for _ in range(10)]

    return burst


@each_mode
def test_the_jobs_of_a_burst_share_one_launch(burst_of_ten_jobs, mode):
    world, jobs = burst_of_ten_jobs(mode, {})
    assert [zones_of(world, job, within=300) for job in jobs] == [[A, A]] * 10
    assert len({machine.launch for machine in world.machines.all}) == 1


@each_mode
def test_the_jobs_of_a_burst_that_no_zone_can_hold_go_one_by_one_with_no_backoff(burst_of_ten_jobs, mode):
    world, jobs = burst_of_ten_jobs(mode, {A: 7, B: 7, C: 8})
    assert world.wait(300, until=lambda: all(job.started_at for job in jobs))
    assert sorted(Counter(machine.zone for machine in world.machines.all).items()) == [(A, 6), (B, 6), (C, 8)]
    assert not world.service.plan.summary.pools["a"].health.failed_at
    world.finish()


@pytest.mark.parametrize("mode", MODES[1:])
def test_a_job_of_which_a_shared_launch_made_only_a_part_still_gets_one_zone(burst_of_ten_jobs, mode):
    world, jobs = burst_of_ten_jobs(mode, {A: 7}, all_or_none=False)
    assert all(len(set(zones_of(world, job))) == 1 for job in jobs)
    world.finish()


@each_mode
@pytest.mark.parametrize("failure", ["over quota", "out of capacity", "denied"])
def test_a_burst_that_is_refused_job_by_job_too_is_reported_and_runs_later(burst_of_ten_jobs, mode, failure):
    world, _ = burst_of_ten_jobs(mode, {})
    world.machines.failure = failure
    assert world.wait(300, until=lambda: world.service.plan.summary.alerts)
    world.finish()


@pytest.mark.parametrize("mode", MODES[:2])
def test_a_job_gets_its_further_machines_where_it_has_one_already(cloud, mode):
    world = cloud(mode, {A: 0}, idle_timeout=600)
    zones_of(world, world.submit())
    world.wait(120)
    world.machines.room = {}
    assert zones_of(world, world.submit(nodes=3)) == [B] * 3


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize(("all_or_none", "min_nodes"), [(True, 1), (False, 0)])
def test_a_pool_with_one_zone_moves_for_a_job_that_its_zone_cannot_hold(cloud, mode, all_or_none, min_nodes):
    world = cloud(mode, {A: 3}, "one zone", all_or_none, idle_timeout=3600, min_nodes=min_nodes)
    long = world.submit(seconds=3000)
    assert zones_of(world, long) + zones_of(world, world.submit()) == [A, A]
    world.wait(120)
    assert zones_of(world, world.submit(nodes=4)) == [B] * 4
    assert world.states[long.placed_on[0]] == "draining" and not long.ended_at
    assert zones_of(world, world.submit(nodes=5)) == [B] * 5
    world.finish()


@each_mode
def test_one_small_job_does_not_move_a_pool(cloud, mode):
    world = cloud(mode, {A: 1}, "one zone")
    first = world.submit(seconds=600)
    zones_of(world, first)
    # The machine of an exclusive pool takes no other job, so there the zones do not matter.
    assert zones_of(world, world.submit(), within=3600) == [B if mode == "exclusive" else A]


@pytest.mark.parametrize("mode", MODES[:2])
def test_the_first_boots_of_a_pool_all_land_in_one_zone(cloud, mode):
    world = cloud(mode, {A: 1}, "one zone")
    jobs = [world.submit(), world.submit(nodes=2), world.submit()]
    world.wait(120)
    assert {machine.zone for machine in world.machines.all} == {B}
    assert jobs[1].started_at
    world.finish()


@pytest.mark.parametrize("zones", ["whole jobs", "one zone"])
def test_an_srun_that_got_only_some_machines_keeps_them_since_it_cannot_be_requeued(cloud, zones):
    world = cloud("power saving", {A: 2}, zones, all_or_none=False)
    srun = world.submit(nodes=3, srun=True)
    world.wait(60)
    world.machines.room = {}
    assert zones_of(world, srun) == ([A] * 3 if zones == "one zone" else [A, A, B])
    assert len(world.machines.all) == 3


@pytest.mark.parametrize("mode", MODES[:2])
def test_a_new_launch_may_take_a_pool_to_another_zone(cloud, mode):
    world = cloud(mode, {}, "one zone", min_nodes=2)
    world.wait(300)
    world.machines.room = {A: 0}
    world.edit_pool("a", image=1)
    world.wait(1800)
    assert [machine.zone for machine in world.machines.existing()] == [B, B]


@pytest.mark.parametrize(
    ("mode", "all_or_none", "seed"),
    [("queue", False, 0), ("power saving", True, 6), ("power saving", False, 5), ("exclusive", False, 0)],
)
def test_no_job_is_spread_while_the_room_in_the_zones_keeps_changing(cloud, mode, all_or_none, seed):
    dice = random.Random(f"{mode} {all_or_none} {seed}")
    world = cloud(mode, {}, "one zone", all_or_none, cpus=2, idle_timeout=240, min_nodes=dice.randint(0, 1))
    jobs = []
    for _ in range(12):
        world.machines.room = {zone: dice.randint(0, 5) for zone in ZONES}
        jobs.append(
            world.submit(nodes=dice.randint(1, 4), cpus=dice.randint(1, 2), seconds=dice.choice([60, 600]))
        )
        world.wait(dice.choice([15, 90, 400]))
    world.machines.room = {}
    world.finish()
    assert [job.id for job in jobs if len({machine.zone for machine in job.machines}) != 1] == []


@pytest.mark.parametrize("mode", MODES[:2])
def test_a_small_job_that_waits_too_does_not_keep_a_pool_in_its_full_zone(cloud, mode):
    world = cloud(mode, {A: 2}, "one zone", size=10)
    assert [zones_of(world, world.submit(seconds=10**5)) for _ in range(2)] == [[A], [A]]
    wide, small = world.submit(nodes=4), world.submit()
    assert zones_of(world, wide, within=600) + zones_of(world, small, within=600) == [B] * 5


def test_an_srun_that_no_zone_can_hold_is_split_rather_than_lost(cloud):
    world = cloud("power saving", dict.fromkeys(ZONES, 2))
    assert zones_of(world, world.submit(nodes=4, srun=True), within=120) == [A, A, B, B]


@each_cloud
def test_a_job_that_no_zone_can_hold_does_not_drive_min_nodes_from_zone_to_zone(cloud, all_or_none):
    world = cloud(MODES[0], dict.fromkeys(ZONES, 3), "one zone", all_or_none, min_nodes=2)
    world.wait(200)
    world.submit(nodes=5)
    world.wait(900)
    made = len(world.machines.all)
    world.wait(1800)
    # Only the part that a cloud grants of each try, once in each backoff of four minutes.
    assert len(world.machines.all) - made <= (0 if all_or_none else 8)


@pytest.mark.parametrize("mode", MODES[:2])
def test_min_nodes_does_not_put_machines_back_in_the_zone_that_a_job_has_left(cloud, mode):
    world = cloud(mode, {A: 3}, min_nodes=2)
    world.wait(200)
    assert zones_of(world, world.submit(nodes=5)) == [B] * 5


def test_a_node_that_slurm_gives_to_two_jobs_is_launched_with_the_wider_one(cloud):
    world = cloud("power saving", {A: 1}, cpus=2)
    world.submit(seconds=600)
    assert zones_of(world, world.submit(nodes=3)) == [B] * 3


def test_under_oar_a_job_gets_its_further_machines_where_it_has_one_already(cloud):
    world = cloud("oar", {A: 0}, idle_timeout=900)
    zones_of(world, world.submit())
    world.wait(120)
    world.machines.room = {}
    assert zones_of(world, world.submit(nodes=3)) == [B] * 3


def test_under_oar_a_job_waits_for_room_beside_the_machines_that_are_planned_for_it(cloud):
    world = cloud("oar", {A: 3}, "one zone", min_nodes=2)
    world.wait(200)
    job = world.submit(nodes=5)
    world.wait(300)
    world.machines.room = {}
    assert len(set(zones_of(world, job))) == 1


@pytest.mark.parametrize("mode", MODES[:2])
def test_the_machines_that_boot_ahead_for_a_jobs_begin_time_are_launched_whole_too(cloud, mode):
    world = cloud(mode, {A: 2}, idle_timeout=600)
    assert zones_of(world, world.submit(nodes=3, begin_in=600)) == [B] * 3
    assert len(world.machines.all) == 3
