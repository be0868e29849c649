"""What becomes of a launch that the provider takes only in part. These run against a real Redis."""

from contextlib import suppress
from types import SimpleNamespace

import pytest
import redis
from msgspec.structs import replace

from nodeops.model import (
    SCHEDULER,
    Failure,
    FailureKind,
    MachineRecord,
    Move,
    NodeRecord,
    Poll,
    SchedulerView,
    Work,
    provider_poll,
)
from nodeops.model.lifecycle import State
from nodeops.providers import CallResult
from nodeops.settings import settings_from
from nodeops.steps.context import Context
from nodeops.steps.orders import orders_for
from nodeops.steps.provider_calls import TryAgain
from nodeops.steps.start_machines import start
from tests.fakes import fake_cloud

NODES = ["n1", "n2", "n3"]


@pytest.fixture
def context(redis_url, tmp_path):
    launch = {"instance_type": "c6i.large", "image": "ami-1"}
    return context_with({"type": "ec2", "region": "eu-west-1"}, launch, redis_url, tmp_path)


def context_with(provider, launch, redis_url, tmp_path):
    table = {
        "providers": {"p": provider},
        "pools": {"a": {"provider": "p", "nodes": NODES, "launch": launch}},
    }
    context = Context(
        settings_from({"cluster": "lab", "redis_url": redis_url, "state_dir": tmp_path, **table})
    )
    context.store.passes.begin(lost_at=0)
    context.store.views.put(SCHEDULER, Poll(context.store.now()), SchedulerView())
    context.store.views.put(provider_poll("p"), Poll(context.store.now()), ())
    return context


def order_boots(context, together, job_of=lambda name: "7"):
    def ordered(old):
        machine = MachineRecord(0, job=job_of(old.name), together=together)
        return Move(old, replace(old, state=State.BOOTING, machine=machine).ordered(Work.START))

    stored = context.store.records.update(NODES, ordered, lambda name: NodeRecord(name, "a"))
    (order,) = orders_for(stored.values(), context.settings)
    return order


def start_with(context, monkeypatch, result, together):
    """Returns the order to go on with, and the records."""
    order = order_boots(context, together)
    monkeypatch.setattr(Context, "provider", lambda *_: SimpleNamespace(start=lambda *_: result))
    return start(context, order), context.store.records.get(NODES)


def test_a_node_that_was_not_reached_leaves_an_ordinary_launch(context, monkeypatch):
    again, records = start_with(context, monkeypatch, CallResult(done={"n1": None}, unsent={"n3"}), False)
    assert list(again.generations) == ["n2"]
    assert [bool(records[name].machine.launch) for name in NODES] == [True, True, False]


def test_a_node_that_was_not_reached_stays_in_a_whole_launch_and_all_go_on_in_one_order(context, monkeypatch):
    again, records = start_with(context, monkeypatch, CallResult(done={"n1": None}, unsent={"n3"}), True)
    assert again is None
    assert records["n3"].machine.launch == records["n1"].machine.launch
    assert [sorted(order.generations) for order in orders_for(records.values(), context.settings)] == [
        NODES[1:]
    ]


def test_a_whole_launch_of_which_nothing_was_sent_can_still_be_dropped(context, monkeypatch):
    _, records = start_with(context, monkeypatch, CallResult(unsent=set(NODES)), True)
    assert not any(record.machine.may_exist for record in records.values())


@pytest.mark.parametrize(
    ("result", "is_kept"),
    [
        (CallResult(done=dict.fromkeys(NODES)), False),
        (CallResult(failed=dict.fromkeys(NODES, Failure(FailureKind.REJECTED, "no such image"))), False),
        (CallResult(unsent=set(NODES)), False),
        (CallResult(done={"n1": None, "n2": None}), True),
        (CallResult(failed=dict.fromkeys(NODES, Failure(FailureKind.OUTCOME_UNKNOWN, "no answer"))), True),
    ],
)
def test_a_launch_is_kept_for_days_only_while_a_node_awaits_its_outcome(
    context, monkeypatch, redis_url, result, is_kept
):
    with suppress(TryAgain):
        start_with(context, monkeypatch, result, together=False)
    with redis.Redis.from_url(redis_url) as client:
        (key,) = client.keys("*:launch:*")
        assert (client.ttl(key) > 86400) if is_kept else (0 < client.ttl(key) <= 600)


@pytest.mark.parametrize(
    ("kinds", "goes_alone"),
    [
        ([FailureKind.OUT_OF_CAPACITY], True),
        ([FailureKind.DENIED], True),
        ([FailureKind.OUTCOME_UNKNOWN, FailureKind.OVER_QUOTA], True),
        ([FailureKind.OUTCOME_UNKNOWN, FailureKind.DENIED], False),  # the first call may have made them
    ],
)
def test_the_jobs_of_a_refused_shared_launch_go_alone_only_if_it_surely_made_nothing(
    redis_url, tmp_path, monkeypatch, kinds, goes_alone
):
    launch = {"machine_type": "c2-standard-4", "image": "node", "zones": ["europe-west4-a"]}
    context = context_with({"type": "gce", "project": "my-project"}, launch, redis_url, tmp_path)
    monkeypatch.setattr("nodeops.steps.orders._MOST_JOBS_LAUNCHED_APART", 1)
    results = iter(CallResult(failed=dict.fromkeys(NODES, Failure(kind, "no"))) for kind in kinds)
    monkeypatch.setattr(Context, "provider", lambda *_: SimpleNamespace(start=lambda *_: next(results)))
    order = order_boots(context, together=True, job_of=lambda name: name)
    for _ in kinds:
        with suppress(TryAgain):
            start(context, order)

    records = context.store.records.get(NODES).values()
    assert {(each.machine.may_exist, bool(each.machine.failure)) for each in records} == {
        (not goes_alone,) * 2
    }
    again = orders_for([each.ordered(Work.START) for each in records], context.settings)
    assert len(again) == (len(NODES) if goes_alone else 1)


def test_an_ec2_launch_that_is_throttled_once_it_has_a_group_goes_on_with_it(
    redis_url, tmp_path, monkeypatch
):
    with fake_cloud("ec2", tmp_path) as cloud:
        for variable, value in cloud.environment().items():
            monkeypatch.setenv(variable, value)
        launch = cloud.launch_settings() | {"placement_group_size": 3}
        context = context_with(cloud.provider_settings(), launch, redis_url, tmp_path)
        cloud.refuse("create", "throttled", times=1)
        assert start(context, start(context, order_boots(context, together=True))) is None
        assert (cloud.nodes(), len(cloud.groups), "delete group" in cloud.calls) == (NODES, 1, False)
