import pytest

from nodeops.model import FailureKind, PlannerState, PoolHealth, Status
from nodeops.model.lifecycle import State
from tests.packing.cluster import job
from tests.plan.scene import Scene, jobs


def test_a_quota_is_learnt_shown_and_probed_later():
    scene = Scene().run(jobs(5))
    scene.answer(scene.started[:2]).answer(scene.started[2:], FailureKind.OVER_QUOTA).run()
    assert not scene.boots
    assert scene.alerts["quota"] == "the provider's quota allows pool a 2 machines"
    assert scene.why("j4") == "needs 1 of a; the quota of 2 in pool a leaves room for 0"
    assert scene.run(after=121).boots == {"a": 3}
    assert scene.answer(scene.started).run().planner_state.pools["a"].quota is None


def refuse(scene, kind):
    return scene.answer(scene.started, kind).run()


def test_a_quota_of_zero_is_probed_ever_more_slowly():
    scene = Scene().run(jobs(1))
    for pause in (120, 240, 480, 960, 960):
        assert not refuse(scene, FailureKind.OVER_QUOTA).run(after=pause - 1).boots
        assert scene.run().boots == {"a": 1}


def test_a_quota_holds_beside_a_node_that_is_up_on_an_instance_without_our_tag():
    scene = Scene().join("a0").node("a0", allocated=True, used_cpus=1).run(jobs(1))
    assert not refuse(scene, FailureKind.OVER_QUOTA).boots
    assert not scene.run(after=119).boots
    assert scene.run().boots == {"a": 1}


def test_a_quota_holds_beside_a_node_with_a_second_machine():
    scene = Scene().busy("a0")
    scene.machine("a0", id="i-second")
    assert not refuse(scene.run(jobs(1)), FailureKind.OVER_QUOTA).boots


def test_a_launch_that_is_refused_for_quota_is_retried_with_half_as_many():
    assert refuse(Scene().run(jobs(8)), FailureKind.OVER_QUOTA).boots == {"a": 4}


def test_a_quota_too_small_for_a_job_boots_nothing_and_says_why():
    scene = refuse(Scene().run(jobs(nodes=2)), FailureKind.OVER_QUOTA)
    assert (scene.boots, scene.why("j0")) == ({}, "needs 2 of a; the quota of 1 in pool a leaves room for 1")


@pytest.mark.parametrize("kind", [FailureKind.OUT_OF_CAPACITY, FailureKind.OVER_QUOTA])
def test_a_refused_pool_gives_way_to_the_next_cheapest_and_comes_back(kind):
    scene = refuse(Scene(a={"price_per_hour": 1}, b={"price_per_hour": 2}).run(jobs(1)), kind)
    assert scene.boots == {"b": 1}
    assert scene.planner_state.pools["a"].boot_failures == 0
    assert scene.answer(scene.started).run(jobs(2), after=121).boots == {"a": 1}


def test_a_boot_that_waits_out_throttling_blames_nothing():
    scene = Scene().run(jobs(4)).run(after=901)
    assert not scene.drained
    assert scene.planner_state.pools["a"].boot_failures == 0
    assert not any(record.failed_at for record in scene.records.values())


def tripped():
    return Scene().booting("a0 a1 a2", age=901).run(jobs(4))


def test_repeated_failed_boots_trip_a_breaker_that_keeps_the_evidence():
    scene = tripped()
    assert not scene.boots
    assert scene.planner_state.pools["a"].evidence == tuple(
        f"a{n} (i-a{n}): it did not join within 15m" for n in range(3)
    )
    assert "a2 (i-a2): it did not join within 15m (see `nodeops why a2`)" in scene.alerts["breaker"]
    assert "breaker is open" in scene.why("j0")


def with_launch(scene, digest):
    scene.settings.pools["a"].__dict__["launch_digest"] = digest
    return scene


def made_from(scene, names, digest):
    scene.records |= {name: scene[name].with_machine(made_from=digest) for name in names.split()}
    return scene


def test_a_change_of_the_launch_closes_the_breaker_and_later_failures_of_the_old_one_do_not_trip_it():
    scene = (
        with_launch(Scene(a={"size": 12}), "bad").booting("a0 a1 a2", age=901).booting("a3 a4 a5", age=800)
    )
    made_from(scene, "a0 a1 a2 a3 a4 a5", "bad").run(jobs(4))
    assert "breaker" in scene.run().alerts and not scene.boots

    assert with_launch(scene, "good").run().boots == {"a": 1}
    assert scene.plan.events[0].reason == "its breaker has closed: its launch has changed"
    assert scene.run(after=100).drained == ["a3", "a4", "a5"]
    assert "breaker" not in scene.alerts and scene.planner_state.pools["a"].boot_failures == 0


def test_a_new_launch_that_fails_too_trips_the_breaker_again():
    scene = with_launch(with_launch(Scene(), "bad").booting("a0 a1 a2", age=901).run(), "worse").run()
    assert "breaker" not in scene.alerts
    assert "breaker" in made_from(scene.booting("a3 a4 a5", age=901), "a3 a4 a5", "worse").run().alerts


def test_a_breaker_that_an_older_release_tripped_stays_open_until_the_launch_changes():
    scene = with_launch(Scene(), "bad")
    health = PoolHealth(boot_failures=3, evidence=("a0: it did not join",), retry_at=scene.now + 600)
    scene.planner_state = PlannerState(pools={"a": health})
    assert "a0: it did not join" in scene.run().run().alerts["breaker"]
    assert "breaker" not in with_launch(scene, "good").run().alerts


def test_denied_creates_trip_the_breaker_too():
    assert "says the cloud" in refuse(Scene().run(jobs(3)), FailureKind.DENIED).alerts["breaker"]


@pytest.mark.parametrize("queue", [jobs(4), [job(count=4)], jobs(nodes=4), [job(nodes=2, count=2)]])
def test_a_breaker_tries_one_node_and_closes_when_it_joins(queue):
    scene = tripped().run(queue, after=601)
    (trial,) = scene.started
    assert (scene.run().boots, scene[trial].state) == ({}, State.BOOTING)
    assert scene.answer([trial]).join(trial).run().boots == {"a": 3}
    assert "breaker" not in scene.alerts


def test_resume_closes_a_breaker():
    scene = tripped()
    scene.resets["a"] = scene.now
    assert scene.run().boots == {"a": 4}


def test_an_operator_may_start_nodes_past_a_breaker():
    assert tripped().record("a6 a7", start_asked_by="ann").run().started == ["a6", "a7"]


def test_stragglers_of_a_good_wave_trip_nothing():
    scene = Scene().booting("a0 a1 a2 a3").join("a0").run().run(after=901)
    assert {"a1", "a2", "a3"} <= set(scene.drained)
    assert "breaker" not in scene.alerts


def test_stopped_machines_that_are_only_found_trip_nothing():
    scene = Scene()
    for name in ("a0", "a1", "a2"):
        scene.machine(name, status=Status.STOPPED)
    assert scene.run().run().drained == ["a0", "a1", "a2"]
    assert "breaker" not in scene.alerts


def with_no_limit_on_dead_machines():
    return Scene(limits={"max_unhealthy_share": 1})


def join_and_die(scene, lifetime=60):
    (name,) = scene.started
    scene.answer([name]).join(name).run([]).record(name, since=scene.now + lifetime).run(after=lifetime)
    scene.node(name, up=False, down=True, fault="Not responding").run()
    assert scene.drained == [name]
    return scene.run(jobs(1))


def test_machines_that_join_and_then_die_trip_the_breaker_each_time():
    scene = join_and_die(join_and_die(join_and_die(with_no_limit_on_dead_machines().run(jobs(1)))))
    assert not scene.boots
    assert "died soon after joining" in scene.alerts["breaker"]
    assert not join_and_die(scene.run(after=601)).boots


def test_a_machine_that_lives_long_ends_the_row_of_early_deaths():
    scene = join_and_die(join_and_die(with_no_limit_on_dead_machines().run(jobs(1))))
    assert join_and_die(join_and_die(scene, lifetime=1000)).boots == {"a": 1}


def test_one_outage_of_many_young_machines_trips_nothing():
    scene = with_no_limit_on_dead_machines().run(jobs(4))
    names = " ".join(scene.started)
    scene.answer(scene.started).join(names).run().node(
        names, up=False, down=True, fault="Not responding"
    ).run()
    assert len(scene.drained) == 4 and scene.boots == {"a": 4}


def test_a_failed_boot_counts_once_although_a_worker_changes_its_record_during_the_pass():
    scene = Scene().booting("a0", age=1000)
    before = scene["a0"]
    scene.run()
    scene.records["a0"] = before  # the pass's compare-and-set has failed
    health = scene.run().planner_state.pools["a"]
    assert (scene.drained, health.boot_failures, len(health.evidence)) == (["a0"], 1, 1)
