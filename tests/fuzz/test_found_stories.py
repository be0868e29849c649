"""Stories that the random search has found to break a promise."""

import pytest

from tests.fuzz.site import Pool, Site


def test_a_start_whose_outcome_is_unknown_is_not_replayed_at_the_pools_next_provider(start):
    world = start(Site(pools={"a": Pool()}, scheduler="oar", q="cloud", keep_alive=1))
    world.wait(15)
    world.ask("force", "a0")
    world.providers_fail("calls are slow")
    world.wait(60)
    world.edit_pool("a", provider="q")
    world.wait(120)
    assert [machine.provider for machine in world.machines.existing("a0")] == ["p"]
    world.finish()


def test_the_pass_after_a_shutdown_is_cancelled_for_a_job_is_not_skipped(start):
    world = start(Site(pools={"a": Pool()}))
    world.submit()
    world.wait(15)
    world.end_job("j0")
    world.wait_for("draining")
    world.submit()
    world.finish()


def test_an_operators_blacklisting_outlasts_the_cancelled_shutdown_of_a_failed_boot(start):
    world = start(Site(pools={"a": Pool(cpus=2, max_nodes=2)}, scheduler="oar", p="redfish", keep_alive=1))
    world.providers_fail("replies are lost")
    world.wait_for("draining")
    world.ask("blacklist", "a0")
    world.edit_pool("a", left_out=1)
    world.edit_pool("a", left_out=0)
    world.submit(cpus=2, seconds=7200, srun=True)
    world.finish()


def test_a_node_that_leaves_its_pool_while_it_stops_stays_on_the_blacklist(start):
    world = start(Site(pools={"a": Pool(cpus=2, max_nodes=2)}, scheduler="oar", p="redfish", keep_alive=1))
    world.wait_for("draining")
    world.providers_fail("replies are lost")
    world.ask("blacklist", "a0")
    world.wait_for("stopping")
    world.edit_pool("a", left_out=1)
    world.wait(15)
    world.edit_pool("a", left_out=0)
    world.finish()


def test_no_pass_is_skipped_in_which_a_boot_comes_to_fit_just_before_a_budget_renews(start):
    world = start(Site(pools={"a": Pool(price=2)}, scheduler="oar", keep_alive=1, budget=0.6))
    world.wait(1500)
    assert "withheld from the scheduler by budget" in world.service.plan.notes["a0"]


def test_no_pass_is_skipped_in_which_a_job_behind_a_wide_one_gains_or_loses_its_timer(start):
    world = start(Site(pools={"a": Pool(size=3, cpus=2, ready=True)}))
    world.submit(nodes=2, seconds=15)
    world.submit()
    world.submit_wide_between_others("", 2, 90)
    world.finish()


def test_a_wide_job_may_count_on_an_idle_node_whose_pool_has_left_the_settings(start):
    world = start(Site(pools={"a": Pool(), "b": Pool(min_nodes=1)}))
    world.wait_for("idle")
    world.edit_pool("b", left_out=1)
    world.submit(nodes=2)
    world.wait_for("booting")
    assert world.nodes_in("booting") == ["a0"]


def test_no_pass_is_skipped_while_a_budget_runs_out_for_an_idle_machine_beside_a_busy_one(start):
    pool = Pool(size=2, price=2, spare_nodes=1, replace="drain")
    world = start(Site(pools={"a": pool}, scheduler="oar", budget=0.6))
    world.submit(seconds=7200)
    world.wait(15)
    world.ask("recycle", "a0")
    world.wait(60)
    world.ask("cancel", "a0")
    world.finish()


@pytest.mark.parametrize("verb", ["hold", "blacklist"])
@pytest.mark.parametrize("loss", ["restore", "empty_redis"])
def test_an_operators_request_outlasts_a_loss_of_data_while_its_node_is_in_no_pool(start, verb, loss):
    world = start(Site(pools={"a": Pool(), "b": Pool()}))
    world.wait(15)
    world.back_up()
    world.ask(verb, "a0")
    world.wait(60)
    world.edit_pool("a", left_out=1)
    getattr(world, loss)()
    world.wait(600)
    world.edit_pool("a", left_out=0)
    world.finish()


@pytest.mark.parametrize(("scheduler", "mode"), [("slurm", "power saving"), ("oar", "queue")])
def test_other_jobs_run_once_a_job_that_holds_nodes_beyond_a_shared_limit_is_cancelled(
    start, scheduler, mode
):
    pools = {"a": Pool(mode, size=3, price=2), "b": Pool(mode, size=2, cpus=2, price=1)}
    world = start(Site(pools, scheduler, max_price=2))
    world.submit(nodes=3)
    world.wait(30)
    world.submit(pool="b", cpus=2)
    assert world.wait(
        600, until=lambda: "exceed max_price_per_hour 2" in str(world.service.plan.summary.alerts)
    )
    world.finish()


def test_the_pass_after_the_price_of_a_removed_type_is_forgotten_is_not_skipped(start):
    world = start(Site(pools={"a": Pool(price=0, fallbacks=1)}, budget=0))
    world.wait(30)
    world.edit_pool("a", fallbacks=0)
    world.finish()


def test_a_wide_job_runs_in_the_end_although_its_dearer_nodes_use_up_max_price(start):
    pools = {"a": Pool(price=2), "b": Pool(size=3, cpus=2, price=2), "c": Pool(size=3, price=1)}
    world = start(Site(pools=pools, max_price=4, budget=0.2))
    world.submit(pool="a", begin_in=200)
    wide = world.submit(nodes=3, begin_in=200)
    world.submit()
    world.wait(300)
    world.finish()
    assert wide.started_at


@pytest.mark.parametrize("is_read", [True, False])
def test_a_drain_of_a_failed_boot_that_registers_late_is_kept_if_a_poll_has_read_it(start, is_read):
    pools = {"a": Pool(), "b": Pool(mode="power saving", size=2, max_nodes=1, keep_failed=600)}
    world = start(Site(pools=pools, p="servers"))
    world.next_machines("boots late")
    world.submit()
    world.wait(1500)
    world.drain_by_hand("b1")
    if is_read:
        world.service.poll()
        world.make_pass()
    world.wait(60)
    assert world.scheduler.has_admins_drain("b1") == is_read
    world.finish()


def test_an_srun_that_gets_a_spare_just_as_its_failed_boot_is_drained_is_not_killed(start):
    pools = {"a": Pool(mode="exclusive", size=2, schedule="a spare"), "b": Pool(cpus=2)}
    world = start(Site(pools, p="servers"))
    world.submit()
    world.wait_for("booting")
    srun = world.submit(pool="a", nodes=2, srun=True)
    world.wait_for("busy")
    world.providers_fail("replies are lost")
    world.wait_for("busy")
    world.finish()
    assert srun.started_at
