"""Copies what the provider's list says of a node's machine to its record: it has appeared, changed or gone missing."""

from msgspec.structs import replace

from nodeops.model import Machine, MachineRecord, NodeRecord
from nodeops.plan.state.cluster import Cluster


def observe_listed_machine(cluster: Cluster, record: NodeRecord) -> NodeRecord:
    machine, listed_at = record.machine, cluster.lists.listed_at.get(record.pool)
    if machine is None or listed_at is None:
        return record
    under_its_name = cluster.lists.by_node.get(record.name, ())
    found = next((each for each in under_its_name if _is_the_same(each, machine)), None)

    if found:
        if not found.image and machine.reported and machine.reported.image:
            # GCE's takes a further request, which may fail.
            found = replace(found, image=machine.reported.image)
        if found != machine.reported or not machine.listed or machine.missing_since:
            seen = record.with_machine(reported=found, listed=True, accepted=True, silent=False)
            record = cluster.put(seen.with_machine(missing_since=0, missing_with_others=False))
    elif not machine.missing_since and _should_be_listed(cluster, record, machine, listed_at):
        record = cluster.put(record.with_machine(missing_since=listed_at))

    others = [each.id for each in under_its_name if found is None or each.id != found.id]
    if others and machine.accepted and not record.recycle:
        # Either might be the one that runs its jobs, so both are stopped once it is idle.
        event = f"found a second machine: {', '.join(others)}"
        record = cluster.put(record.but(recycle="it has a second machine"), event)
    return record


def _is_the_same(listed: Machine, machine: MachineRecord) -> bool:
    if machine.reported:
        return listed.id == machine.reported.id
    if listed.launch and machine.launch:
        return listed.launch == machine.launch
    return True  # a server has only its node's name


def _should_be_listed(cluster: Cluster, record: NodeRecord, machine: MachineRecord, listed_at: float) -> bool:
    if machine.listed:
        return listed_at > record.called_at
    # A cloud may take `list_lag` to list a new instance.
    return machine.joined and listed_at > machine.sent_at + cluster.settings.provider_of(record.pool).list_lag
