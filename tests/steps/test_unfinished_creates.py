"""Which of the machines in a list a pass gets to see while their create is under way."""

import pytest
from msgspec.structs import replace

from nodeops.model import Machine, MachineRecord, Move, NodeRecord, Status, Work
from nodeops.model.lifecycle import State
from nodeops.settings import settings_from
from nodeops.steps.unfinished_creates import without_unfinished_creates
from nodeops.store import Store


@pytest.mark.parametrize(
    ("status", "machine", "record", "is_seen"),
    [
        (Status.PENDING, {}, {}, False),
        (Status.RUNNING, {"together": True}, {}, False),
        (Status.RUNNING, {}, {}, True),
        (Status.PENDING, {"accepted": True}, {}, True),
        (Status.PENDING, {"launch": "a later one"}, {}, True),
        (Status.PENDING, {"start_error": "no reply"}, {}, True),
        (Status.PENDING, {}, {"work": None}, True),
        (Status.PENDING, {}, {"state": State.DRAINING}, True),
        (Status.RUNNING, {"launch": "", "refused_launch": "key"}, {"work": None}, False),
        (Status.DYING, {"launch": "a later one", "accepted": True, "refused_launch": "key"}, {}, False),
        (Status.RUNNING, {"launch": "a later one", "refused_launch": "key"}, {"state": State.BUSY}, True),
    ],
)
def test_a_machine_is_left_out_only_while_a_worker_follows_a_create_that_may_be_rolled_back(
    redis_url, status, machine, record, is_seen
):
    store = Store(settings_from({"cluster": "lab", "redis_url": redis_url}))
    store.passes.begin(lost_at=0)
    booting = {
        "state": State.BOOTING,
        "work": Work.START,
        "machine": MachineRecord(0, **{"launch": "key"} | machine),
    }
    store.records.update(
        ["n1"], lambda old: Move(old, replace(old, **booting | record)), lambda n: NodeRecord(n, "small")
    )
    ours, stray = (
        Machine("i1", "n1", "small", status, "key"),
        Machine("i2", "", "small", Status.PENDING, "key"),
    )
    assert without_unfinished_creates(store, "gce", (ours, stray)) == ((ours, stray) if is_seen else (stray,))
