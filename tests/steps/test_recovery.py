"""Two hosts share a Redis, and each has its own mirror."""

import pytest
import redis
from msgspec.structs import replace

from nodeops.model import BlacklistEntry, BlacklistKind, MachineRecord, Move
from nodeops.model.lifecycle import State
from nodeops.model.planner_state import FailedTries, PlannerState, UnusedBoots
from nodeops.requests.nodes import Requests
from nodeops.settings import settings_from
from nodeops.steps import recovery
from nodeops.steps.context import Context
from nodeops.steps.reconcile import reconcile
from nodeops.store import PASS, OperatorState


def new_host(redis_url, state_dir, nodes="n[1-4]"):
    table = {
        "cluster": "lab",
        "redis_url": redis_url,
        "state_dir": str(state_dir),
        "providers": {"rack": {"type": "command", "start": ["true"], "stop": ["true"]}},
        "pools": {"small": {"provider": "rack", "nodes": nodes}},
    }
    return Context(settings_from(table))


@pytest.fixture
def hosts(redis_url, tmp_path):
    return [new_host(redis_url, tmp_path / name) for name in "ab"]


def ann(host):
    return Requests(host.settings, host.store, "ann")


def lose_data(host):
    with redis.Redis.from_url(host.settings.redis_url) as client:
        client.flushall()


def operator_state(host):
    records = host.store.records.all().values()
    held = {record.name for record in records if record.hold}
    return held, {record.name for record in records if record.blacklist}, set(host.store.passes.pauses())


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_the_newer_mirror_wins_whichever_host_comes_first(hosts, order):
    a, b = hosts
    ann(a).hold(["n1"]), ann(a).blacklist(["n3"]), ann(a).pause("small")
    reconcile(a), reconcile(b)
    ann(a).release(["n1"]), ann(a).unblacklist(["n3"]), ann(a).resume()
    ann(a).hold(["n2"]), ann(a).blacklist(["n4"])
    reconcile(a)
    lose_data(a)
    for index in order * 2:
        reconcile(hosts[index])
    assert operator_state(a) == ({"n2"}, {"n4"}, set())
    assert a.store.mirror.read() == b.store.mirror.read()


def test_a_host_without_a_mirror_does_not_hide_the_loss(hosts):
    a, b = hosts
    ann(a).hold(["n1"])
    reconcile(a)
    lose_data(a)
    reconcile(b), reconcile(a)
    assert operator_state(a)[0] == {"n1"} and a.store.passes.lost_at()


def test_the_counts_of_unused_boots_come_back_with_the_mirror(hosts):
    a, b = hosts
    counts = {
        "shape ann": UnusedBoots(FailedTries(3, 1e9), "7", {"7": FailedTries(3, 1e9)}, boots=3, cost=1.5)
    }
    reconcile(a)
    with a.store.lock(PASS) as fence:
        a.store.passes.put_planner_state(PlannerState(unused_boots=counts), fence)
    reconcile(a)
    lose_data(a)
    reconcile(b)
    assert not b.store.passes.planner_state().unused_boots
    reconcile(a)
    assert b.store.passes.planner_state().unused_boots == counts


def test_a_second_host_is_no_sign_of_a_loss(hosts):
    for host in hosts * 2:
        reconcile(host)
    assert hosts[0].store.passes.lost_at() == 0


def test_what_an_operator_changed_after_the_loss_stands(hosts):
    a, b = hosts
    ann(a).hold(["n1"])
    reconcile(b)
    ann(a).hold(["n2"])
    reconcile(a)
    lose_data(a)
    reconcile(b)
    ann(a).release(["n1"])
    reconcile(a)
    assert operator_state(a)[0] == {"n2"}


def test_a_loss_in_the_middle_of_a_pass_does_not_empty_the_mirror(hosts):
    a, _ = hosts
    ann(a).hold(["n1"])
    reconcile(a)
    with a.store.lock(PASS) as fence:
        lose_data(a)
        recovery.write_mirror(a, [], {}, fence)
    reconcile(a)
    assert operator_state(a)[0] == {"n1"}


def test_the_mirror_of_an_earlier_release_is_no_sign_of_a_loss_and_still_restores(hosts):
    a, b = hosts
    for host in hosts:
        host.settings.state_dir.mkdir()
        (host.settings.state_dir / "lab.mirror.json").write_text('{"holds":{"n1":{"by":"ann"}}}')
    a.store.passes.begin(lost_at=0)
    reconcile(a)
    assert a.store.passes.lost_at() == 0
    lose_data(a)
    reconcile(b)
    assert operator_state(a)[0] == {"n1"}


def test_an_administrators_reason_outlives_redis_since_slurm_may_have_overwritten_it(hosts):
    host = hosts[0]
    reconcile(host)
    host.store.records.update(["n1"], lambda old: Move(old, old.but(admin_reason="fan")))
    reconcile(host)
    lose_data(host)
    reconcile(host)
    assert host.store.records.all()["n1"].admin_reason == "fan"


def host_with_a_late_mirror(a, b):
    """Only its mirror has n1 blacklisted. The other host has rebuilt the records, and n1 is busy."""
    reconcile(b)
    ann(a).blacklist(["n1"])
    reconcile(a)
    lose_data(a)
    reconcile(b)
    b.store.records.update(
        ["n1"], lambda old: Move(old, replace(old, state=State.BUSY, machine=MachineRecord(1.0)))
    )
    return a


def test_a_mirror_that_comes_after_the_rebuilding_still_blacklists_a_busy_node(hosts):
    a = host_with_a_late_mirror(*hosts)
    reconcile(a)
    record = a.store.records.all()["n1"]
    assert (record.state, operator_state(a)[1]) == (State.DRAINING, {"n1"})
    assert (record.shutdown.by, record.shutdown.force) == ("ann", False)


def without_n1_and_n2(host):
    return new_host(host.settings.redis_url, host.settings.state_dir, nodes="n[3-4]")


def test_a_node_that_is_in_no_pool_during_a_loss_is_still_held_or_blacklisted_when_it_is_put_back(hosts):
    host = hosts[0]
    ann(host).hold(["n1"])
    ann(host).blacklist(["n2"])
    reconcile(host)
    lose_data(host)
    smaller = without_n1_and_n2(host)
    reconcile(smaller)
    reconcile(smaller)

    reconcile(host)
    records = host.store.records.all()
    assert operator_state(host) == ({"n1"}, {"n2"}, set())
    assert (records["n2"].pool, records["n2"].state) == ("small", State.BLACKLISTED)


def test_a_late_mirror_does_not_drain_a_node_that_has_left_its_pool(hosts):
    a = host_with_a_late_mirror(*hosts)
    reconcile(without_n1_and_n2(a))
    assert (a.store.records.all()["n1"].state, operator_state(a)[1]) == (State.BUSY, {"n1"})


def test_no_machine_is_made_up_for_a_node_in_no_pool_whose_machine_would_not_stop(hosts):
    host = hosts[0]
    entry = BlacklistEntry(BlacklistKind.WONT_STOP, 1.0, "would not stop")
    host.store.mirror.write(OperatorState(blacklist={"n1": entry}, at=1.0))
    reconcile(without_n1_and_n2(host))
    assert not any(record.machine for record in host.store.records.all().values())
