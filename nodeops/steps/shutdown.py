"""The first two tasks of the shutdown chain: drain, and wait until drained. `destroy` is the third."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from nodeops.model import SCHEDULER, Cause, NodeRecord, SchedulerNode, Work
from nodeops.model.lifecycle import State
from nodeops.rules import shutdowns
from nodeops.rules.modes import mode_of
from nodeops.rules.modes.erased_reasons import noting_our_drain
from nodeops.rules.spot import has_gone_as_warned
from nodeops.steps.batch import Batch, Order
from nodeops.steps.context import Context
from nodeops.store import PASS

Nodes = Mapping[str, SchedulerNode]

_OUT_OF_SERVICE = "an administrator has taken it out of service, so the stop is not tried again"


def drain(context: Context, order: Order) -> Order:
    """Keep new jobs off the nodes that may still be shut down, and return the order for those."""
    batch = Batch.acquire(context, order)
    if not batch.remaining:
        return order.only(())
    if batch.has_stale_data():
        batch.postpone_all(batch.now)
        return order.only(())

    with batch.leased():
        nodes = batch.read_nodes()
        drop_nodes_that_must_stay(batch, nodes)
        _drop_nodes_that_booted_again(batch, nodes)
        drained = _write_drains(batch, nodes)
    now = batch.store.now()
    batch.update(drained, lambda record: _as_drained(record, nodes[record.name], now))
    batch.store.triggers.request(SCHEDULER)
    return order.only(batch.remaining)


def await_drained(context: Context, order: Order) -> tuple[Order, Order]:
    """Split an order into the nodes that look empty and those that must wait.

    It looks at the last poll, so that waiting costs the scheduler nothing. `destroy` reads afresh.
    """
    batch = Batch.acquire(context, order)
    nodes = batch.store.views.scheduler().nodes if batch.remaining else {}
    _drop_nodes_that_missed_their_drain(batch, nodes)
    empty, waiting = [], []
    for name, record in batch.remaining.items():
        if name in nodes and must_wait(record, nodes[name], batch.now):
            waiting.append(name)
        else:
            empty.append(name)
    return order.only(empty), order.only(waiting)


def must_wait(record: NodeRecord, node: SchedulerNode, now: float) -> bool:
    """For a job to end, or for a start that is still in flight and would switch the machine on again."""
    if any(command.work is Work.START for command in record.commands_in_flight(now)):
        return True
    return shutdowns.runs_work(record, node) and not _may_evict(record, node)


def _may_evict(record: NodeRecord, node: SchedulerNode) -> bool:
    """Jobs are evicted, and not waited for, only if they are dead anyway or an operator's force covers them."""
    shutdown, machine = record.shutdown, record.machine
    assert shutdown is not None and machine is not None
    is_dead = shutdown.cause is Cause.DEAD and (machine.silent or not node.up)
    return is_dead or has_gone_as_warned(record, node) or shutdowns.is_forced(record, node)


def drop_nodes_that_must_stay(batch: Batch, nodes: Nodes) -> None:
    """A job, a hold or a pause may have come since the pass. So each task that reads the nodes asks again."""
    _cancel_shutdowns(batch, nodes)
    _postpone_nodes_out_of_service(batch, nodes)


def _cancel_shutdowns(batch: Batch, nodes: Nodes) -> None:
    pauses = batch.store.passes.pauses()

    def cancelled(record: NodeRecord) -> NodeRecord | None:
        if record.state is not State.DRAINING:
            return None
        return shutdowns.cancelled_if_it_must_be(record, nodes[record.name], batch.pool, pauses, batch.now)

    def cancel(record: NodeRecord) -> NodeRecord:
        # If the record has changed and the cause has gone, the order still ends, and the next pass decides.
        new = cancelled(record) or record.ordered(None)
        # That pass must not go by a poll that is older than what has just been seen.
        return new.but(written_at=batch.now)

    to_cancel = [name for name, record in batch.remaining.items() if cancelled(record)]
    if batch.update(to_cancel, cancel):
        batch.store.triggers.request(PASS)


def _postpone_nodes_out_of_service(batch: Batch, nodes: Nodes) -> None:
    """These are too late to cancel. But an administrator may be repairing a machine that would not stop."""
    names = [
        name
        for name, record in batch.remaining.items()
        if nodes[name].admin_action and record.shutdown and not record.shutdown.was_asked_for
    ]
    until = batch.now + batch.settings.lease
    batch.postpone(names, until, lambda record: record.with_shutdown(error=_OUT_OF_SERVICE))


def _drop_nodes_that_booted_again(batch: Batch, nodes: Nodes) -> None:
    """Redis is restored from a backup, with a message to stop a node that has since stopped and booted again.

    A pass would find that out, but the message may reach a worker first. On a cloud the node is drained all the
    same, since only the list can tell whether its delete is still under way.
    """
    if batch.provider_settings.is_cloud:
        return
    names = [
        name
        for name, record in batch.remaining.items()
        if shutdowns.is_for_earlier_machine(record, nodes[name])
    ]
    batch.postpone(names, batch.now + 1)


def _drop_nodes_that_missed_their_drain(batch: Batch, nodes: Nodes) -> None:
    """A node cannot be drained while a job waits for its boot. Once that job has started, the chain begins again."""
    names = [
        name
        for name, record in batch.remaining.items()
        if name in nodes and mode_of(nodes[name]).has_missed_its_drain(record, nodes[name])
    ]
    batch.postpone(names, batch.now)


def _write_drains(batch: Batch, nodes: Nodes) -> list[str]:
    """Returns the nodes that it has drained."""
    by_reason: dict[str, list[SchedulerNode]] = defaultdict(list)
    for name, record in batch.remaining.items():
        assert record.shutdown is not None
        node = nodes[name]
        if not shutdowns.is_undrainable(record, node):
            # If this shutdown is cancelled, only the notice's reason keeps jobs off the machine.
            keeps_notice = node.has_spot_notice and not record.shutdown.kept_until
            reason = node.our_reason if keeps_notice else shutdowns.drain_reason(record.shutdown)
            by_reason[reason].append(node)
    drained = []
    for reason, group in by_reason.items():
        batch.require_fresh_read()
        left_alone = batch.context.scheduler.drain(group, reason)
        drained += [node.name for node in group if node.name not in left_alone]
    return drained


def _as_drained(record: NodeRecord, before_drain: SchedulerNode, now: float) -> NodeRecord:
    node = replace(before_drain, drained=True, our_reason=shutdowns.DRAIN_MARK)
    record = noting_our_drain(record, node).with_shutdown(drained=True)
    if node.up:
        record = record.with_shutdown(registration=node.registration)
    return record.but(written_at=now)
