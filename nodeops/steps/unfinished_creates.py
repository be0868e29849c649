"""Leaves out of a list the machines that the cloud may yet take back, as if the list lagged.

GCE lists an instance from the start of its bulk insert, and removes it again if the zone runs out. A pass that saw it
would take the start for done. The launch would never try its next zone, and the boot would fail as a lost machine.
"""

from nodeops.model import Machine, NodeRecord, Status, Work
from nodeops.model.lifecycle import State
from nodeops.store import Store


def without_unfinished_creates(
    store: Store, provider: str, machines: tuple[Machine, ...]
) -> tuple[Machine, ...]:
    known = {each.id for each in store.views.machines([provider])[provider] or ()}
    new = [each for each in machines if each.id not in known]
    records = store.records.get([each.node for each in new])
    unfinished = {
        each.id for each in new if each.node in records and _is_unfinished(each, records[each.node])
    }
    return tuple(each for each in machines if each.id not in unfinished)


def _is_unfinished(listed: Machine, record: NodeRecord) -> bool:
    machine = record.machine
    if machine is None or record.state is not State.BOOTING:
        return False
    # A list that began during the rollback of a shared launch may end after the node has left that launch.
    if machine.refused_launch and machine.refused_launch == listed.launch:
        return True
    if machine.launch != listed.launch or machine.accepted:
        return False
    # If no worker is following the create, or it gets no answer, only the list can tell of the machine.
    if record.work is not Work.START or machine.start_error:
        return False
    # Even a running machine is taken back, if the rest of its job does not fit.
    return listed.status is Status.PENDING or machine.together
