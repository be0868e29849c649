"""Which seconds of a machine are booked. A second costs 1."""

import os
import time
from datetime import date
from unittest.mock import patch

import pytest

from nodeops import reports
from nodeops.errors import SchedulerError
from nodeops.ledger import rows, tables
from nodeops.reports.cost.query import CostQuery
from nodeops.reports.cost.reading import read_costs
from nodeops.rules.staleness import is_rebuilding
from nodeops.steps.booking import book
from nodeops.steps.booking.schedule import LONGEST_WAIT_SECONDS
from nodeops.steps.reconcile import reconcile
from tests.fuzz.site import Pool, Site
from tests.fuzz.world import TICK
from tests.ledger.world import DAY, HOUR, PRICE, WATTS, about, moment

KINDS = ("cloud", "servers", "servers with no list", "redfish")


def site(kind="cloud", size=2, **pool):
    return Site({"a": Pool(size=size, cpus=2, price=PRICE, **pool)}, p=kind)


def test_a_stop_of_the_service_from_23_58_until_after_midnight_gives_each_day_its_share(start, server):
    world = start(at="2040-01-31 23:50", server=server)
    world.run_job()
    world.stop_service(moment("2040-01-31 23:58") - world.now)
    world.look()
    world.stop_service(32 * 60)
    world.look()
    born_at, midnight = world.machines.all[0].born_at, moment("2040-02-01")
    usage = {row.day: row.cost for row in reports.usage_report(world.store, 7).items}
    assert {str(day): each.busy + each.idle + each.booting for day, each in usage.items()} == {
        "2040-01-31": about(midnight - born_at),
        "2040-02-01": about(30 * 60),
    }


def test_a_gap_is_charged_at_the_price_before_it(start):
    world = start()
    world.run_job()
    before = world.total()
    world.stop_service(10 * HOUR)
    world.set_price("a", 10 * PRICE)
    world.look()
    assert world.total() - before == about(10 * HOUR)
    world.wait(TICK)
    assert world.total() - before == about(10 * HOUR + 10 * TICK, 1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_life_runs_from_the_start_call_to_the_stop_call(start, kind):
    world = start(site=site(kind))
    world.run_job(seconds=100)
    world.wait_for("off")
    world.settle()
    (machine,) = world.machines.all
    assert world.total() == about(machine.stopped_at - machine.born_at)
    assert world.total("kwh") == about(world.total("hours") * WATTS / 1000, 1e-9)
    assert world.total(purposes=["busy"]) == about(world.booked_jobs()["j0"] * 2)
    assert 20 < world.total(purposes=["booting"]) <= 3 * TICK


@pytest.mark.parametrize("kind", ["cloud", "servers"])
@pytest.mark.parametrize(
    "failure", ["throttled", "denied", "replies are lost", "stops are ignored", "lists fail"]
)
@pytest.mark.parametrize("failing", ["start", "stop"])
def test_a_provider_that_fails_adds_and_loses_no_second(start, kind, failure, failing):
    world = start(site=site(kind))
    if failing == "stop":
        world.run_job(seconds=20)
        world.wait_for("draining")
    else:
        world.submit(seconds=20)
    world.providers_fail(failure)
    world.wait(300)
    world.providers_fail(None)
    world.wait(300)
    world.settle()
    assert world.total() == about(world.true_total())


def test_a_boot_that_never_joins_is_all_booting_time(start):
    world = start()
    world.next_machines("never boots")
    world.submit()
    world.wait(600)
    world.settle()
    assert world.total(purposes=["booting"]) == about(world.true_total()) and world.total() > 180


@pytest.mark.parametrize("kind", ["cloud", "servers"])
def test_a_list_that_lacks_a_machine_for_a_moment_takes_no_second_off_and_adds_none(start, kind):
    world = start(site=site(kind))
    world.run_job()
    world.wait(2 * TICK)
    with patch.object(world.providers["p"], "_list", return_value=[]):
        world.look(), world.stop_service(TICK), world.look()
    world.stop_service(TICK)
    world.settle()
    assert world.total() == about(world.true_total())


@pytest.mark.parametrize("kind", KINDS)
def test_the_machines_of_a_removed_pool_are_booked_at_its_last_price(start, kind):
    world = start(site=site(kind))
    world.run_job()
    world.edit_pool("a", left_out=2)
    # Such a provider may be asked only about the nodes of its pools.
    shown = [] if kind == "redfish" else world.providers["p"]._list()
    with patch.object(world.providers["p"], "_list", return_value=shown):
        world.wait(HOUR)
        world.settle()
    assert world.total() == about(world.true_total()) and world.total() > HOUR


@pytest.mark.parametrize("is_put_back", [False, True])
def test_a_machine_whose_pool_is_removed_before_any_list_has_it_is_booked_from_its_start(start, is_put_back):
    world = start()
    world.submit()
    world.wait(TICK)
    world.edit_pool("a", left_out=2), world.look()
    if is_put_back:
        world.edit_pool("a", left_out=0)
    world.wait(100), world.settle()
    assert world.total() == about(world.true_total()) and world.total() > 100


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", ["empty_redis", "restore"])
def test_a_machine_is_booked_through_a_loss_of_redis_even_if_a_pass_comes_before_any_list(start, kind, loss):
    world = start(site=site(kind))
    world.back_up()
    world.run_job(), world.settle()
    getattr(world, loss)()
    world.stop_service(600)
    world.make_pass()
    world.wait(300), world.settle()
    assert world.total() == about(world.true_total()) and world.total() > 900


@pytest.mark.parametrize("kind", ["cloud", "servers"])
@pytest.mark.parametrize("loss", ["empty_redis", "restore"])
def test_a_machine_is_booked_through_a_loss_of_redis_even_if_the_first_lists_are_blank(start, kind, loss):
    world = start(site=site(kind))
    world.run_job(), world.settle()
    world.back_up()
    world.wait(2 * TICK)
    getattr(world, loss)()
    with patch.object(world.providers["p"], "_list", return_value=[]):
        world.wait(3 * TICK)
    world.wait(300), world.settle()
    assert world.total() == about(world.true_total())


@pytest.mark.parametrize(("kind", "seconds_to_next_list"), [("cloud", 0), ("servers", 0), ("servers", 600)])
def test_a_machine_is_booked_through_a_loss_of_redis_even_if_every_list_of_the_rebuild_is_blank(
    start, kind, seconds_to_next_list
):
    def is_rebuilt():
        snapshot = world.store.snapshot(settings)
        return snapshot.lost_at and not is_rebuilding(snapshot.polls, snapshot.lost_at, "p", settings)

    world = start(site=site(kind))
    settings = world.context.settings
    world.run_job(), world.settle()
    world.empty_redis()
    with patch.object(world.providers["p"], "_list", return_value=[]):
        assert world.wait(HOUR, until=is_rebuilt)
        world.look()
    world.stop_service(seconds_to_next_list)
    world.wait(300), world.settle()
    assert world.total() == about(world.true_total())


def test_a_server_that_a_list_lacked_when_redis_was_saved_is_booked_although_it_shows_no_boot_time(start):
    world = start(site=site("servers"))
    world.run_job(), world.settle()
    with patch.object(world.providers["p"], "_list", return_value=[]):
        assert world.wait(HOUR, until=lambda: world.store.unbooked.machines()[1][0].missing_since)
        world.wait(TICK)
        world.back_up()
        world.wait(TICK)
    world.restore()
    with patch("nodeops.ledger.sightings.Sightings._booted_at", return_value=0):
        world.wait(300), world.settle()
    assert world.total() == about(world.true_total())


def test_the_prices_outlive_a_loss_of_redis_that_comes_before_any_second_is_booked(start):
    world = start()
    world.lose_database(), world.empty_redis()
    world.context.settings.ledger_file.touch()  # or it would first wait for another host to book
    world.books = False
    world.make_pass(), world.book()  # with no list yet, this only begins the ledger
    world.run_job()
    world.empty_redis()
    world.books = True
    world.wait(300), world.settle()
    assert world.total() == about(world.true_total())


def test_a_node_that_changes_its_pool_is_booked_in_each_for_its_own_time(start):
    world = start()
    world.run_job()
    world.look()
    before, pools = world.total(), world.settings()["pools"]
    world.configure(pools={"b": pools["a"] | {"price_per_hour": 2 * PRICE}})
    world.look(), world.stop_service(100), world.look()
    assert {key[2]: cost for key, cost in world.booked().items()} == {"a": about(before), "b": about(200)}


def test_a_stray_and_a_second_machine_are_booked_and_no_job_pays_for_them(start):
    world = start()
    job = world.run_job()
    world.pause()
    for node in ("a9", job.placed_on[0]):
        world.machines.make(node, "p", "by hand")
    made_at, before = world.now, world.total()
    world.stop_service(100)
    world.look()
    assert world.total() - before == about(3 * (world.now - made_at))
    ran_for = sum((run.ended_at or world.now) - run.started_at for run in world.scheduler.runs)
    assert world.booked_jobs()["j0"] == about(ran_for / 2)


def test_a_machine_that_vanishes_while_nodeops_is_down_counts_until_its_last_job_ended(start):
    world = start()
    job = world.run_job(seconds=HOUR)
    world.wait(TICK)
    world.stop_service(2 * HOUR)
    world.machine_fails(job.placed_on[0], "vanishes")
    world.stop_service(DAY)
    world.settle()
    assert world.total() == about(world.scheduler.runs[0].ended_at - world.machines.all[0].born_at)


def test_a_list_that_keeps_failing_holds_the_booking_back_only_for_a_while(start):
    world = start()
    world.run_job()
    world.providers_fail("lists fail")
    failed_at = world.now
    for _ in range(40):
        world.stop_service(60), world.look()
        assert world.progress().booked_until == about(max(failed_at, world.now - LONGEST_WAIT_SECONDS), 1)
    assert world.total() == about(world.true_total()) and not world.alerts()


def test_the_first_pass_after_a_gap_books_nothing_until_a_list_has_come(start):
    world = start()
    world.run_job()
    before = world.progress().booked_until
    world.stop_service(DAY)
    world.freeze_worker("providers")
    world.look()
    assert world.progress().booked_until == about(before)


@pytest.mark.parametrize("service_runs", [True, False])
def test_the_time_of_a_handback_is_not_booked(start, service_runs):
    world = start(at="2040-03-14 12:00")
    world.run_job()
    world.store.handback.begin()
    handed_back_at, before = world.now, world.total()
    os.utime(world.context.settings.state_dir / "lab.handed-back", (handed_back_at, handed_back_at))
    world.stop_service(HOUR)
    if service_runs:
        world.service.poll()
        assert reconcile(world.context) is None
        world.book()
    with patch.object(time, "time", return_value=world.now):
        world.store.handback.end()
    world.stop_service(100)
    world.look()
    assert world.total() - before == about(100)


def test_a_job_between_two_polls_is_booked_and_makes_its_machine_busy(start):
    world = start(site=site(min_nodes=1))
    world.wait_for("idle")
    world.submit(seconds=10, cpus=2)
    world.stop_service(3 * TICK)
    world.look()
    assert (world.booked_jobs(), world.total(purposes=["busy"])) == ({"j0": about(TICK)}, about(TICK))


@pytest.mark.parametrize("accounting", ["works", "is missing", "is back soon", "stays down"])
def test_the_jobs_of_a_gap_come_from_the_accounting_if_that_can_be_had(start, accounting):
    world = start(site=site(min_nodes=1))
    world.scheduler.has_accounting = accounting != "is missing"
    world.wait_for("idle")
    world.submit(seconds=7 * HOUR, cpus=2)
    world.stop_service(DAY)
    if accounting in ("is back soon", "stays down"):
        with patch.object(world.scheduler, "past_runs", side_effect=SchedulerError("slurmdbd is down")):
            world.look()
            assert world.progress().booked_until < world.now - DAY + 1
            for _ in range(2 if accounting == "is back soon" else 17):
                world.stop_service(60), world.look()
    world.settle()
    assert world.total() == about(world.true_total())
    true = world.true_job_costs() if accounting in ("works", "is back soon") else {}
    assert world.booked_jobs() == about(true)


def test_the_accounting_corrects_the_guess_at_a_jobs_end_in_every_chunk_of_a_long_gap(start):
    world = start(site=site(size=1, min_nodes=1))
    world.scheduler.has_accounting = True
    world.run_job(seconds=HOUR, cpus=2)
    world.look()
    world.submit(seconds=15 * HOUR, cpus=2)  # its end is then the node's `last_busy`
    world.stop_service(DAY)
    world.settle()
    assert world.booked_jobs() == about(world.true_job_costs())


def test_a_gap_with_very_many_jobs_is_booked_in_shorter_chunks(start):
    world = start(site=site(size=1, min_nodes=1))
    world.scheduler.has_accounting = True
    world.wait_for("idle")
    for _ in range(8):
        world.submit(seconds=10, cpus=2)
    world.stop_service(HOUR)
    with (
        patch.object(book, "_CHUNK_RUNS", 2),
        patch.object(rows, "add_booking", wraps=rows.add_booking) as add,
    ):
        world.look()
    assert [len(call.args[1].jobs) for call in add.call_args_list] == [3, 3, 2]
    assert world.booked_jobs() == about(world.true_job_costs())


def test_items_and_unallocated_add_up_to_what_the_machines_cost(start, server):
    world = start(at="2040-03-14 23:50", zone="Asia/Kolkata", server=server)
    for cpus, nodes, seconds in ((1, 1, 900), (1, 2, 300), (2, 1, 100)):
        world.submit(cpus=cpus, nodes=nodes, seconds=seconds)
    world.wait(HOUR)
    world.settle()
    with read_costs(world.context.settings, CostQuery("job", date.min, date(2041, 1, 1))) as reading:
        items = {item.key: item.cost for item in reading.items()}
        unallocated = sum(part.cost for part in reading.unallocated.parts().values())
    assert items == about(world.true_job_costs()) and len(items) == 3
    assert sum(items.values()) + unallocated == about(world.true_total())
    assert sum(row.cost for row in world.rows(tables.owner_costs)) == about(sum(items.values()))
