"""Pools that are removed, renamed, mistyped or given to another provider while their machines are on."""

from nodeops.model import Hold
from nodeops.model.lifecycle import State
from nodeops.settings import Settings
from tests.plan.scene import HOUR, Cloud, Scene, TwoCloudsScene, jobs, settings_of
from tests.plan.world.world import World

RENAMED = Settings(cluster="lab", providers={"p": Cloud()}, pools={"z": {"provider": "p", "nodes": "a0"}})


def test_a_machine_left_at_the_pools_old_provider_is_counted_and_never_taken_for_gone():
    scene = TwoCloudsScene(a={"size": 2}).idle("a0").move().run(jobs(2)).run(after=HOUR)
    assert (scene["a0"].state, scene["a0"].work, scene.started) == (State.IDLE, None, [])
    assert "another provider" in scene.why("a0") and not scene.plan.strays
    assert scene.plan.summary.price_per_hour == 1


def test_a_machine_that_two_providers_both_list_is_managed_and_counted_once():
    scene = TwoCloudsScene(a={"size": 2}).idle("a0").move()
    scene.at_q = tuple(scene.machines.values())
    assert (scene.run().drained, scene.plan.summary.price_per_hour, scene.alerts) == (["a0"], 1, {})


def test_a_removed_pool_frees_the_limits_once_its_machines_are_gone_and_no_sooner():
    scene = Scene(a={"size": 2}, b={"size": 1}).idle("b0")
    scene.settings = settings_of({"a": {"size": 2}}, limits={"max_nodes": 1})
    assert scene.vanish("b0").run(jobs(1, on="a")).started == []
    assert scene.node("b0", up=False, down=True).run().started == ["a0"]


def test_a_pause_whose_pool_has_been_renamed_raises_an_alert():
    scene = Scene(a={"size": 1})
    scene.pauses["a"], scene.settings = Hold("ann"), RENAMED
    assert "the pause of pool a has no effect" in scene.run().alerts["settings"]


def test_a_launch_of_a_renamed_pool_is_not_sent_again():
    world = World({"a": {"size": 1}}, Cloud, {})
    world.provider.loses_replies = True
    world.submit(1, 1, "", 600)
    world.run(15)
    world.provider.alive.clear()
    world.change_settings(RENAMED)
    world.run(60)
    assert (world.store.records["a0"].machine.accepted, world.provider.alive) == (True, {})


def test_a_shutdown_under_way_spares_a_node_that_has_left_its_pool():
    world = World({"a": {"size": 2}}, Cloud, {})
    world.submit(1, 2, "", 600)
    assert world.run(300, until=lambda: world.scheduler.running)
    world.requests.shut_down(["a0", "a1"])
    assert world.run(60, until=lambda: world.scheduler.nodes["a1"].drained)
    world.change_settings(settings_of({"a": {"size": 1}}))
    world.run(HOUR)
    assert list(world.provider.alive) == ["a1"]


def test_a_pool_taken_out_of_the_settings_is_left_alone_with_a_warning():
    scene = Scene(a={}, b={}).idle("b0")
    scene.settings = Scene().settings
    scene.run(jobs(on="a")).run(after=9 * HOUR)
    assert (scene["b0"].state, scene["b0"].work, scene.plan.strays) == (State.IDLE, None, {})
    assert any("no pool has b0" in alert.text for alert in scene.plan.summary.alerts)


def test_a_mistyped_hostlist_destroys_nothing():
    scene = Scene().idle("a7")
    scene.settings = Scene(a={"nodes": "aa[0-7]"}).settings
    scene.run().run(after=HOUR)
    assert (scene["a7"].state, scene.plan.strays) == (State.IDLE, {})
    assert scene.why("aa0") == "the scheduler has no such node"


def test_a_pool_that_leaves_the_settings_still_counts_in_the_spend():
    scene = Scene(a={"price_per_hour": 1}, b={"price_per_hour": 3}).busy("b0").run()
    scene.settings = settings_of({"a": {"price_per_hour": 1}}, limits={"max_price_per_hour": 4})
    scene.run(jobs(5, on="a"))
    assert (scene.boots, scene.plan.summary.price_per_hour) == ({"a": 1}, 4)


def with_an_unlisted_boot_in_a_removed_pool():
    scene = Scene(a={"size": 1}, b={"size": 1}).booting("b0").vanish("b0")
    scene.records["b0"] = scene["b0"].with_machine(listed=False)
    with_the_pool, scene.settings = scene.settings, settings_of({"a": {"size": 1}})
    return scene.run(), with_the_pool


def test_a_pool_that_is_removed_and_put_back_before_its_new_machine_is_listed_boots_no_second_one():
    scene, scene.settings = with_an_unlisted_boot_in_a_removed_pool()
    scene.run(jobs(1, on="b"), after=5)
    assert (scene.started, scene["b0"].machine.launch) == ([], "key")


def test_a_removed_pools_machine_that_is_never_listed_is_forgotten_when_its_boot_times_out():
    scene, _ = with_an_unlisted_boot_in_a_removed_pool()
    assert scene.run(after=890)["b0"].has_machine
    assert [record.name for record in scene.run(after=20).plan.forget] == ["b0"]
