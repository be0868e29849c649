"""Redis and `state_dir` are restored together, and a restored message reaches a worker before any pass."""

from types import SimpleNamespace

import pytest

from nodeops.model import SPOT_NOTICE_REASON, Cause, Move, SchedulerNode, Shutdown, Work
from nodeops.model.lifecycle import State
from nodeops.steps.batch import Order
from nodeops.steps.context import Context
from nodeops.steps.shutdown import drain
from tests.web.seeded import Seeded


@pytest.mark.parametrize(("registration", "expected"), [("first", ["n1"]), ("second", [])])
def test_a_stop_drains_its_own_machine_again_but_not_the_next_one(
    tmp_path, redis_url, registration, expected
):
    lab = Seeded(tmp_path, redis_url)
    lab.put("n1", State.STOPPING, shutdown=Shutdown(Cause.OPERATOR, State.BUSY, registration="first"))
    record = lab.store.records.update(["n1"], lambda old: Move(old, old.ordered(Work.SHUT_DOWN)))["n1"]
    context, drained = Context(lab.settings, lab.store), []
    context.scheduler = SimpleNamespace(
        inspect=lambda names: {"n1": SchedulerNode("n1", up=True, registration=registration)},
        drain=lambda nodes, reason: drained.extend(node.name for node in nodes) or set(),
    )
    drain(context, Order(Work.SHUT_DOWN, "small", {"n1": record.generation}))
    assert (drained, lab.record("n1").shutdown.registration) == (expected, "first")


def test_the_drain_for_another_cause_keeps_the_reason_of_a_spot_notice(tmp_path, redis_url):
    lab = Seeded(tmp_path, redis_url)
    lab.put("n1", State.DRAINING, shutdown=Shutdown(Cause.OPERATOR, State.BUSY))
    record = lab.store.records.update(["n1"], lambda old: Move(old, old.ordered(Work.SHUT_DOWN)))["n1"]
    context, reasons = Context(lab.settings, lab.store), []
    node = SchedulerNode("n1", up=True, drained=True, our_reason=SPOT_NOTICE_REASON)
    context.scheduler = SimpleNamespace(
        inspect=lambda names: {"n1": node}, drain=lambda nodes, reason: reasons.append(reason) or set()
    )
    drain(context, Order(Work.SHUT_DOWN, "small", {"n1": record.generation}))
    assert reasons == [SPOT_NOTICE_REASON]
