"""Starts machines.

The launch is stored before the provider is called, and a later try replays the stored one. So a worker can die at
any point without a second machine being made.
"""

import uuid
from collections.abc import Set

from msgspec.structs import replace

from nodeops.host.expiry import Expiry
from nodeops.model import Launch, NodeRecord
from nodeops.model.lifecycle import ON, State
from nodeops.providers import TRANSIENT, CallResult
from nodeops.rules.boot_phases import final_refusal
from nodeops.rules.shutdowns import why_paused
from nodeops.rules.zones import is_for_whole_job
from nodeops.settings.providers import ProviderBase
from nodeops.steps.batch import Batch, Order
from nodeops.steps.context import Context
from nodeops.steps.provider_calls import (
    TryAgain,
    is_throttled,
    is_unknown,
    late_effect_seconds,
    provider_slot,
    result_of,
    schedule_next_call,
)
from nodeops.store import PASS, ErrorKind


def start(context: Context, order: Order) -> Order | None:
    """Start the nodes of one launch. Returns the order again for those whose start is still under way."""
    batch = Batch.acquire(context, order)
    with provider_slot(batch) as admitted:
        if not admitted:
            return None
        _drop_nodes_that_need_no_start(batch)
        key = _assign_launch_key(batch)
        _drop_nodes_of_other_launches(batch, key)
        if not batch.remaining:
            return None

        launch = batch.store.launches.put_once(_new_launch(batch, key))
        _drop_nodes_missing_from(batch, launch)
        if not _can_replay(batch, launch):
            batch.finish(batch.remaining, _without_replay)
        under_way = _send(batch, launch) if batch.remaining else None
        records = batch.store.records.get(launch.nodes).values()
        if not any(_awaits_outcome(record, launch) for record in records):
            batch.store.launches.end(launch)
        return under_way


# Storing the launch


def _launch_key(record: NodeRecord) -> str:
    return record.machine.launch if record.machine else ""


def _fallback_type(record: NodeRecord) -> str:
    """It is the same for all the nodes of an order."""
    return record.machine.fallback_type if record.machine else ""


def _drop_nodes_that_need_no_start(batch: Batch) -> None:
    """A pause stops a boot only if no machine can exist yet, and no operator has asked for it."""
    is_paused = why_paused(batch.store.passes.pauses(), batch.order.pool) is not None
    names = []
    for name, record in batch.remaining.items():
        machine = record.machine
        is_accepted = machine is not None and machine.accepted
        may_exist = machine is not None and machine.may_exist
        # The settings have changed since the pass. The next one chooses another type.
        has_unknown_type = not may_exist and _fallback_type(record) not in ("", *batch.pool.types)
        is_asked_for = record.start_asked_by or record.is_in_launch_check
        if is_accepted or has_unknown_type or (is_paused and not may_exist and not is_asked_for):
            names.append(name)
    batch.finish(names)


def _assign_launch_key(batch: Batch) -> str:
    """Nodes without a key get that of an earlier try at this batch, or else a new one."""
    earlier_keys = [_launch_key(record) for record in batch.remaining.values() if _launch_key(record)]
    key = earlier_keys[0] if earlier_keys else uuid.uuid4().hex

    def with_key(record: NodeRecord) -> NodeRecord:
        if _launch_key(record):
            return record
        image = batch.pool.launch.get("image") or ""
        return record.with_machine(launch=key, made_from=batch.pool.launch_digest, asked_image=image)

    batch.update(batch.remaining, with_key)
    return key


def _drop_nodes_of_other_launches(batch: Batch, key: str) -> None:
    """Another copy of this order may have given them its own key first."""
    names = [name for name, record in batch.remaining.items() if _launch_key(record) != key]
    batch.postpone(names, batch.now)


def _new_launch(batch: Batch, key: str) -> Launch:
    """The nodes of one order have the same zones and type."""
    pool = batch.order.pool
    machines = [record.machine for record in batch.remaining.values() if record.machine]
    first = machines[0]
    is_whole = all(is_for_whole_job(batch.settings, pool, each) for each in machines)
    is_shared = is_whole and len({(each.job, each.task) for each in machines}) > 1
    return Launch(
        key,
        pool,
        tuple(batch.remaining),
        batch.pool.launch_with_type(first.fallback_type),
        job=first.job if is_whole and not is_shared else "",
        provider=batch.pool.provider,
        whole=is_whole,
        zones=first.zones,
        shared=is_shared,
    )


def _drop_nodes_missing_from(batch: Batch, launch: Launch) -> None:
    """A stored launch never changes, so a node that got its key too late needs a launch of its own."""
    names = batch.remaining.keys() - set(launch.nodes)
    batch.postpone(names, batch.now, lambda record: record.with_machine(launch=""))


def _can_replay(batch: Batch, launch: Launch) -> bool:
    if launch.pool != batch.order.pool:
        return False  # the pool has been renamed
    settings = batch.provider_settings
    # The pool's last provider may have made the machine, and the new one does not know the launch's key.
    if launch.provider not in ("", batch.pool.provider) and not settings.is_hardware:
        return False
    if not settings.creates_in_bulk:
        return True
    # A bulk create makes a machine for every node of the launch, so none of them may have moved on.
    others = batch.store.records.get(set(launch.nodes) - batch.remaining.keys()).values()
    return all(_launch_key(other) == launch.key and other.state in ON | {State.DRAINING} for other in others)


def _awaits_outcome(record: NodeRecord, launch: Launch) -> bool:
    machine = record.machine
    return machine is not None and machine.launch == launch.key and not (machine.accepted or machine.failure)


def _without_replay(record: NodeRecord) -> NodeRecord:
    """If the launch was ever sent, the list or the boot's deadline will tell what came of it. If not, begin anew."""
    if record.machine and record.machine.sent_at:
        return record.with_machine(accepted=True)
    return record.with_machine(launch="")


# Sending it


def _send(batch: Batch, launch: Launch) -> Order | None:
    settings = batch.provider_settings
    first_tries = {
        name for name, record in batch.remaining.items() if record.machine and not record.machine.sent_at
    }
    expiry = Expiry(settings.call_seconds)
    sent_at = batch.store.now()
    command = batch.begin_command(
        batch.remaining,
        late_effect_seconds(settings),
        lambda record: record.with_machine(sent_at=sent_at, replayed=record.name not in first_tries),
    )
    names = list(command.records)
    if not names:
        return None

    def call() -> CallResult:
        return batch.context.provider(batch.pool.provider).start(launch, names, expiry)

    result = result_of(call, names, launch.progress)
    if result.progress != launch.progress:
        batch.store.launches.advance(launch, replace(launch, progress=result.progress))
    now = batch.store.now()
    unsent = {name for name in names if _was_not_sent(name, result)}
    # A node that left a whole launch would get one of its own, which might go to another zone.
    may_leave = unsent if not launch.whole or unsent == set(launch.nodes) else set()

    def with_result(record: NodeRecord) -> NodeRecord:
        if record.machine is None or record.machine.launch != launch.key:
            return record  # the node has moved on during the call
        is_only_try = record.name in first_tries and record.machine.sent_at == sent_at
        if is_only_try and record.name in may_leave:
            return _as_never_sent(record, result, settings, now)
        record = _with_result(record.but(called_at=now), result, now)
        if launch.shared and final_refusal(record, settings):
            return _for_own_launch(record, launch, now)
        return record

    command.end(with_result)
    if launch.whole and unsent:
        # Two orders for one launch would overwrite each other's progress, so those that are under way wait too.
        unsent = {name for name in names if not _is_answered(name, result)}
    _finish_or_postpone(batch, unsent, result, now)
    return batch.order_again(batch.remaining, result.call_again_in) if batch.remaining else None


def _finish_or_postpone(batch: Batch, unsent: Set[str], result: CallResult, now: float) -> None:
    """Raises TryAgain if the outcome for any node is unknown. The replay will tell."""
    batch.postpone(unsent, schedule_next_call(batch, result, now))
    unknown = [name for name, failure in result.failed.items() if is_unknown(failure)]
    batch.finish([name for name in batch.remaining if _is_answered(name, result)])
    batch.store.triggers.request(PASS)
    batch.store.errors.add(ErrorKind.START, batch.order.pool, len(result.failed))
    if unknown:
        raise TryAgain(result.failed[unknown[0]].message)


def _is_answered(name: str, result: CallResult) -> bool:
    failure = result.failed.get(name)
    return failure.kind not in TRANSIENT if failure else name in result.done


def _was_not_sent(name: str, result: CallResult) -> bool:
    return name in result.unsent or is_throttled(result.failed.get(name))


def _with_result(record: NodeRecord, result: CallResult, now: float) -> NodeRecord:
    assert record.machine is not None
    if record.name in result.done:
        reported = record.machine.reported or result.done[record.name]
        return _with_boot_timer_restarted(record.with_machine(accepted=True, reported=reported), now)
    failure = result.failed.get(record.name)
    if failure and failure.kind not in TRANSIENT:
        return record.with_machine(failure=failure)
    return record.with_machine(start_error=failure.message if failure else "")


def _as_never_sent(record: NodeRecord, result: CallResult, settings: ProviderBase, now: float) -> NodeRecord:
    if failure := result.failed.get(record.name):
        why = failure.message
    elif settings.is_cloud:
        why = "the provider has too many requests under way, or answers too slowly"
    else:
        why = ""  # no error: a large rack is switched on a few servers at a time
    return _out_of_its_launch(record, why, now)


def _for_own_launch(record: NodeRecord, refused: Launch, now: float) -> NodeRecord:
    """A zone or a quota that is too small for all the jobs may have room for this one."""
    return _out_of_its_launch(record.with_machine(failure=None, refused_launch=refused.key), "", now)


def _out_of_its_launch(record: NodeRecord, start_error: str, now: float) -> NodeRecord:
    """Back in BootPhase.UNSENT. No machine can exist, so a pass may still drop the boot."""
    return _with_boot_timer_restarted(record.with_machine(launch="", sent_at=0, start_error=start_error), now)


def _with_boot_timer_restarted(record: NodeRecord, now: float) -> NodeRecord:
    """Time spent waiting for the provider does not count toward boot_timeout. A pass reports a long wait."""
    assert record.machine is not None
    if record.state is not State.BOOTING:
        return record
    return record.with_machine(started_at=now).but(deadline=now + record.machine.boot_timeout)
