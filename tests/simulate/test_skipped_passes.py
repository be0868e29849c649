"""The replay runs a pass only after a change, or when the plan asks for one. That must make no difference."""

import random

import pytest
from msgspec.structs import replace

from nodeops.plan import plan, planner
from nodeops.simulate import managed
from nodeops.simulate.managed import Managed
from nodeops.simulate.site import requests_of
from nodeops.simulate.trace import Resources, Trace, TracedJob
from tests.plan.both_ways import plan_both_ways
from tests.simulate.sites import settings_of

TWO_POOLS = {"a": {"size": 4}, "b": {"size": 2, "cpus": 4, "price_per_hour": 3.0}}
POWER_SAVING = {"demand": "scheduler"}
RESOURCES = (Resources(), Resources(memory_mb=3000), Resources(gpus=1))
SITES = {
    "plain": {"pools": {"a": {}}},
    "no idle time": {"pools": {"a": {"idle_timeout": 0}}},
    "shared nodes": {"pools": {"a": {"cpus": 4, "size": 4}}},
    "minimum and spares": {"pools": {"a": {"min_nodes": 3, "spare_nodes": 1}}},
    "windows": {"pools": {"a": {"shutdown_windows": [12, 2, 1]}}},
    "max_nodes": {"pools": {"a": {"max_nodes": 6}}},
    "overall max_nodes": {"pools": {"a": {"min_nodes": 1}}, "limits": {"max_nodes": 6}},
    "two pools": {"pools": TWO_POOLS},
    "price limit": {"pools": TWO_POOLS, "limits": {"max_price_per_hour": 7.0}},
    "forecast": {"pools": {"a": {"idle_timeout": "auto"}}},
    "schedule": {"pools": {"a": {"schedule": [{"when": "00:40-01:30", "spare_nodes": 2, "max_nodes": 4}]}}},
    "power saving": {"pools": {"a": POWER_SAVING}},
    "power saving with spares": {"pools": {"a": POWER_SAVING | {"max_nodes": 6, "spare_nodes": 1}}},
    "power saving with a forecast": {"pools": {"a": POWER_SAVING | {"idle_timeout": "auto"}}},
    "exclusive": {"pools": {"a": POWER_SAVING | {"exclusive": True, "cpus": 2}}},
    "both kinds of demand": {"pools": {"a": TWO_POOLS["a"], "b": TWO_POOLS["b"] | POWER_SAVING}},
    "memory and GPUs": {
        "pools": {"a": {"cpus": 4, "memory": "4G"}, "b": {"cpus": 4, "gpus": 2, "price_per_hour": 3.0}}
    },
    "no nodes kept for wide jobs": {"pools": {"a": {}}, "policy": {"keep_places": False}},
}


def replay(settings, traced, boot_time=70):
    simulated = Managed(settings, boot_time)
    return simulated.run(requests_of(Trace(traced), settings)), simulated


def asking_for_every_poll(until):
    def eager_plan(snapshot, settings, now, steady):
        decided = plan(snapshot, settings, now)
        return replace(decided, summary=replace(decided.summary, next_change_at=now if now < until else None))

    return eager_plan


@pytest.mark.parametrize("site", SITES)
def test_the_figures_are_those_of_a_pass_at_every_poll(site, monkeypatch):
    settings, chance = settings_of(**SITES[site], poll_interval=30), random.Random(site)
    traced = [
        TracedJob(
            line,
            chance.randrange(9000),
            chance.choice((0, 7, 100, 400, 1500)),
            chance.randint(1, 6),
            resources=RESOURCES[line % 3],
        )
        for line in range(30)
    ]
    monkeypatch.setattr(managed, "plan", plan_both_ways)
    figures, skipping = replay(settings, traced)

    monkeypatch.setattr(managed, "plan", asking_for_every_poll(until=skipping.now + 1800))
    thorough_figures, thorough = replay(settings, traced)

    assert figures == thorough_figures
    assert figures.boots and not figures.never_started
    assert skipping.passes < thorough.passes / 2


def keep_a_spare_while(monkeypatch, is_wanted):
    """Puts another policy in the place of `spare_nodes`."""

    def rule(scaler, needed, may_boot):
        if not is_wanted(scaler.cluster):
            return {}
        nodes = scaler.pools["a"]
        free = [name for name in (*nodes.idle, *nodes.booting) if name not in needed]
        return {free[0] if free else scaler.add_any_node("a", "a new policy"): "a new policy"}

    monkeypatch.setattr(planner, "keep_spares", rule)


def from_minute_50_of_each_hour(cluster):
    hour = cluster.now // 3600 * 3600
    is_wanted = cluster.now >= hour + 3000
    cluster.look_again_at(hour + (3600 if is_wanted else 3000))
    return is_wanted


def test_a_new_policy_that_goes_by_the_clock_is_replayed(monkeypatch):
    settings, traced = settings_of({"a": {}}), [TracedJob(0, 0, 10, 1), TracedJob(1, 3500, 200, 1)]
    assert replay(settings, traced)[0].wait_mean_s == 70

    keep_a_spare_while(monkeypatch, from_minute_50_of_each_hour)
    figures, _ = replay(settings, traced)

    assert figures.wait_mean_s == 35  # the second job finds a node up
    # For the first job, ahead of the second, and as a spare beside it. No later hour is paid for.
    assert figures.boots == 3
    assert figures.node_hours == pytest.approx((380 + 1000 + 370) / 3600)


def test_a_new_policy_sees_the_jobs_that_no_node_could_start_yet(monkeypatch):
    settings = settings_of({"a": {}}, policy={"keep_places": False})
    traced = [TracedJob(0, 0, 5000, 7), TracedJob(1, 1000, 10, 8)]
    assert replay(settings, traced)[0].wait_max_s == 4070 + 70

    keep_a_spare_while(
        monkeypatch,
        lambda cluster: any(group.parts[0].nodes == 8 for group in cluster.snapshot.scheduler.queue.groups),
    )

    assert replay(settings, traced)[0].wait_max_s == 4070


def test_a_replay_ends_although_the_shutdown_window_falls_between_the_polls():
    settings = settings_of({"a": {"shutdown_windows": [0.25, 0.25, 0.5]}}, poll_interval=60)

    figures, _ = replay(settings, [TracedJob(0, 0, 10, 1)])

    assert (figures.boots, figures.never_started) == (1, 0)
