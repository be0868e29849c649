"""GCE's limits on bulk operations and on filtered lists."""

import pytest
from msgspec.structs import replace

from nodeops.host.expiry import Expiry
from nodeops.model import FailureKind
from nodeops.providers.gce import slots
from tests.providers.gce.conftest import advanced, kinds, nodes
from tests.waiting import wait_for


def jobs(driver, count, size=2):
    return [
        driver.launch(*(f"j{job}n{node}" for node in range(size)), job=str(job), whole=True)
        for job in range(count)
    ]


def run_together(cloud, drivers, launches):
    """Call each launch in turn, from one process or another. GCE ends its operations after every third round."""
    results, waiting = {}, {launch.key: launch for launch in launches}
    for round_number in range(200):
        for number, launch in enumerate(list(waiting.values())):
            provider = drivers[(round_number + number) % len(drivers)].provider
            result = results[launch.key] = provider.start(launch, launch.nodes, Expiry(20))
            waiting[launch.key] = replace(launch, progress=result.progress)
            if len(result.done) + len(result.failed) == len(launch.nodes):
                del waiting[launch.key]
        if round_number % 3 == 2:
            cloud.release()
            cloud.holding = True
        if not waiting:
            return list(results.values())
    raise AssertionError(f"{len(waiting)} launches never ended")


@pytest.mark.parametrize("group_size", [None, 22])
def test_many_jobs_take_turns_at_the_bulk_operations_and_none_is_refused(cloud, driver_with, group_size):
    drivers, cloud.holding = [driver_with(placement_group_size=group_size) for _ in range(2)], True
    results = run_together(cloud, drivers, jobs(drivers[0], 25))
    assert ([len(each.done) for each in results], cloud.struck["refused"]) == ([2] * 25, 0)
    assert cloud.most_bulk_operations == 9


def test_the_groups_of_a_large_job_take_turns_too_and_let_a_small_job_in(cloud, driver_with):
    driver, cloud.holding = driver_with(placement_group_size=2), True
    large = driver.launch(*nodes(60), job="7", whole=True)
    while cloud.most_bulk_operations < 9:
        cloud.release()
        cloud.holding = True
        large = advanced(driver, large)
    results = run_together(cloud, [driver], [large, *jobs(driver, 1)])
    assert [len(each.done) for each in results] == [60, 2]
    assert (cloud.most_bulk_operations, cloud.struck["refused"]) == (9, 0)
    assert [each.node for each in cloud.made].index("j0n0") < 40


def test_a_launch_that_must_wait_has_sent_nothing_so_that_its_boot_timeout_does_not_run(cloud, driver_with):
    driver, cloud.holding = driver_with(placement_group_size=22), True
    *first, last = jobs(driver, 10)
    for launch in first:
        advanced(driver, launch)
    result = driver.provider.start(last, last.nodes, Expiry(20))
    assert (result.unsent, cloud.calls) == (set(last.nodes), ["create group"] * 9)


def test_a_launch_keeps_its_turn_from_one_zone_to_the_next(cloud, driver):
    cloud.out_of_stock, cloud.holding = {cloud.zones[0]}, True
    *first, last = jobs(driver, 10)
    first = [advanced(driver, launch) for launch in first]
    assert driver.provider.start(last, last.nodes, Expiry(20)).unsent == set(last.nodes)
    for launch in first:
        advanced(driver, launch)
    assert cloud.most_bulk_operations == 9


@pytest.mark.parametrize("refusal", ["throttled", "denied"])
def test_a_launch_that_is_refused_gives_up_its_turn(cloud, driver, refusal):
    cloud.refuse("create", refusal)
    for launch in jobs(driver, 12):
        advanced(driver, launch)
    assert cloud.calls.count("create") == 12


def test_the_turn_of_a_launch_that_nobody_follows_runs_out(cloud, driver, monkeypatch):
    monkeypatch.setattr(slots, "_SECONDS_BETWEEN_CALLS", 0.5)
    *abandoned, last = jobs(driver, 10)
    for launch in abandoned:
        advanced(driver, launch)
    assert wait_for(lambda: not driver.provider.start(last, last.nodes, Expiry(20)).unsent)


@pytest.fixture
def no_filtered_lists(cloud):
    """A project with so many operations that one filtered list passes the limit."""
    cloud.old_operations = 1_000_000


@pytest.mark.usefixtures("no_filtered_lists")
@pytest.mark.parametrize("count", [2, 50])
def test_a_failed_delete_is_found_without_a_list_of_operations(cloud, driver, count):
    machines = list(driver.start(driver.launch(*nodes(count))).done.values())
    cloud.fail("destroy", 400, "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", "It is in use", later=True)
    result = driver.stop(machines)
    assert (len(result.done), kinds(result)) == (count - 1, {FailureKind.REJECTED})


@pytest.mark.usefixtures("no_filtered_lists")
@pytest.mark.parametrize("regional", [False, True])
def test_a_job_finds_its_zone_without_a_list_of_operations(cloud, driver_with, regional):
    driver = driver_with(placement_group_size=2, **({"region": cloud.region} if regional else {}))
    cloud.room, cloud.runs_out_late = {cloud.zones[0]: 1}, True
    launch = advanced(driver, driver.launch(*nodes(4), job="7", whole=True), calls=12)
    assert ([each.zone for each in cloud.instances.values()], cloud.struck["refused"]) == (
        [cloud.zones[1]] * 4,
        0,
    )
    assert len(driver.start(launch).done) == 4


def test_a_sweep_lists_operations_once_for_many_groups(cloud, driver_with):
    driver = driver_with(placement_group_size=2)
    driver.stop(list(driver.start(driver.launch(*nodes(24), job="7", whole=True)).done.values()))
    cloud.old_operations = 100_000
    driver.provider.sweep()
    assert cloud.groups == {}


def test_a_slow_delete_is_asked_about_less_and_less_often(cloud, driver):
    machines, progress, waits = list(driver.start(driver.launch("n1")).done.values()), "", []
    cloud.holding = True
    for _ in range(7):
        result = driver.provider.stop(machines, progress, Expiry(20))
        progress = result.progress
        waits.append(result.call_again_in)
    assert waits == [1, 2, 4, 8, 15, 15, 15]


def test_many_deletes_are_not_asked_about_while_other_batches_may_be_waiting(cloud, driver):
    machines = list(driver.start(driver.launch(*nodes(21))).done.values())
    cloud.holding = True
    assert driver.provider.stop(machines, "", Expiry(20)).call_again_in == 15
