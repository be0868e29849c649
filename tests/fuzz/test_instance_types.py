"""Fallback types together with zones and power saving, through the whole service on a simulated clock."""

import pytest

from tests.fuzz.site import TYPES, ZONES, Pool, Site

FIRST, SECOND, THIRD = TYPES
each_mode = pytest.mark.parametrize("mode", ["queue", "power saving", "exclusive"])


def machines_of(world, job, within=1800):
    assert world.wait(within, until=lambda: job.started_at), world.service.plan.waiting
    return [(machine.type, machine.zone) for machine in job.machines]


@pytest.mark.parametrize(
    ("mode", "srun"), [("queue", False), ("power saving", False), ("power saving", True)]
)
def test_a_job_gets_the_first_type_that_is_not_short_without_a_backoff(start, mode, srun):
    world = start(Site({"a": Pool(mode, size=3, fallbacks=2)}))
    world.run_short_of(FIRST, SECOND)
    job = world.submit(nodes=3, srun=srun)
    assert (machines_of(world, job, within=120), job.restarts) == ([(THIRD, ZONES[0])] * 3, 0)
    world.finish()


def test_so_does_a_job_under_oar(start):
    world = start(Site({"a": Pool(size=2, fallbacks=1)}, scheduler="oar"))
    world.run_short_of(FIRST)
    assert machines_of(world, world.submit(nodes=2), within=180) == [(SECOND, ZONES[0])] * 2


@each_mode
def test_a_job_tries_each_zone_with_a_fallback_however_long_that_takes(start, mode):
    world = start(Site({"a": Pool(mode, size=3, fallbacks=1, zones="whole jobs")}))
    world.run_short_of(FIRST)
    world.machines.room = {ZONES[0]: 2, ZONES[1]: 2}
    assert machines_of(world, world.submit(nodes=3)) == [(SECOND, ZONES[2])] * 3
    assert len(world.machines.all) == 2 + 2 + 3


def test_small_jobs_on_an_expensive_machine_do_not_starve_a_wide_job_that_fits_the_limit_on_the_first_type(
    start,
):
    world = start(Site({"a": Pool(size=3, price=1, fallbacks=1)}, max_price=3))
    world.run_short_of(FIRST)
    assert machines_of(world, world.submit(seconds=600)) == [(SECOND, ZONES[0])]
    world.submit(nodes=3)
    world.finish()
