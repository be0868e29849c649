"""Every change in the scheduler, apart from those of the shutdown chain.

An administrator may take a node out of service at any time, and that must not be undone. So a node's state is
changed only after a fresh read, and only if that read still calls for the change.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from nodeops.model import BOOTING_REASON, SCHEDULER, Event, SchedulerNode, Wait, Work
from nodeops.rules.modes import mode_of
from nodeops.rules.modes.replacements import as_woken_again, must_restart_timeout, with_timeout_restarted
from nodeops.rules.replaceable_weights import replaceable_weights
from nodeops.steps.batch import Batch, Order
from nodeops.steps.context import Context
from nodeops.store import PASS

Nodes = Mapping[str, SchedulerNode]

_PROBE_AGAIN_SECONDS = 2
_ANSWERS = "its daemon answers, although the provider lists no machine for it"


def carry_out(context: Context, order: Order) -> None:
    """For any kind of work in `_STEPS`."""
    batch = Batch.acquire(context, order)
    if batch.remaining:
        with batch.leased():
            _STEPS[order.work](batch)


def set_weights(context: Context, weight: int, names: Sequence[str]) -> None:
    """A weight that an administrator has set is left alone."""
    set_by_us = context.store.passes.planner_state().weights
    pool_of = context.settings.pool_of
    ours = [
        name
        for name, node in context.scheduler.inspect(names).items()
        if name in pool_of and node.weight in replaceable_weights(set_by_us.get(pool_of[name], ()), weight)
    ]
    context.scheduler.set_weight(ours, weight)


def cancel_jobs(context: Context, wait: Wait) -> None:
    """Cancel jobs that can never run, unless a later pass or an operator has decided otherwise."""
    store = context.store
    if store.passes.pauses() or not context.settings.policy.cancel_impossible_jobs:
        return
    with store.lock("cancel jobs") as has_lock:
        confirmed = _jobs_with_same_verdict(wait, store.passes.waiting())
        if has_lock:
            for job in confirmed:
                context.scheduler.cancel_job(job, wait.reason)
                store.events.add([Event(store.now(), f"cancelled job {job}: it {wait.reason}")])
        store.triggers.request(SCHEDULER)


def _jobs_with_same_verdict(ordered: Wait, latest: Sequence[Wait]) -> set[str]:
    """The jobs of a message to which the latest pass gives exactly the reason that the message has.

    No wording is looked for. Any other reason means that something has changed since the message was sent, such
    as a node being added or the scheduler going unread. A job that is still impossible gets a new message.
    """
    unchanged = {job for wait in latest if wait.reason == ordered.reason for job in wait.jobs}
    return unchanged.intersection(ordered.jobs)


# One function for each kind of work. `Work` says what each is for.


def _admit(batch: Batch) -> None:
    nodes = batch.read_nodes()
    ours = [node for node in _remaining(batch, nodes) if node.our_reason and not node.admin_action]
    _write(batch, ours, batch.context.scheduler.admit)


def _restore_reason(batch: Batch) -> None:
    nodes = batch.read_nodes()
    undrained = [
        node
        for node in _remaining(batch, nodes)
        if mode_of(node).lacks_our_drain(batch.remaining[node.name], node, batch.pool)
    ]
    _write(batch, undrained, lambda chosen: batch.context.scheduler.drain(chosen, BOOTING_REASON))


def _park_or_withhold(batch: Batch) -> None:
    scheduler = batch.context.scheduler
    if batch.has_stale_data():
        batch.postpone_all(batch.now)
        return
    nodes = batch.read_nodes()
    _drop_nodes_that_answer(batch, nodes)
    reasons = {}
    for name, record in batch.remaining.items():
        node = nodes[name]
        may_run_jobs = node.busy and mode_of(node).runs_unknown_machine(record, node)
        if not node.admin_action and not may_run_jobs:
            reasons[name] = mode_of(node).parking_reason(record)
    write = scheduler.park if batch.order.work is Work.PARK else scheduler.withhold
    _write_with_reasons(batch, nodes, reasons, write)


def _drop_nodes_that_answer(batch: Batch, nodes: Nodes) -> None:
    """Marking a live node down kills its jobs. So if the scheduler shows a node as up, its daemon is asked first."""
    in_doubt = []
    for name, record in batch.remaining.items():
        node = nodes[name]
        # The address of an instance that we destroyed may be another's by now, so an answer would prove nothing.
        was_destroyed = batch.provider_settings.is_cloud and record.shutdown is not None
        if node.up and (node.busy or not was_destroyed):
            in_doubt.append(node)
    answering = batch.context.scheduler.answering(in_doubt)
    batch.postpone(answering, batch.now + batch.settings.lease, lambda record: record.but(reason=_ANSWERS))


def _wake(batch: Batch) -> None:
    """For a boot, or again for a failed machine and its replacement; see `rules.modes.replacements`."""
    nodes, scheduler = batch.read_nodes(), batch.context.scheduler
    first, before_stop, before_start = set(), set(), set()
    for name, record in batch.remaining.items():
        if nodes[name].admin_action:
            continue
        if mode_of(nodes[name]).must_wake_again(record, nodes[name], batch.settings):
            before_stop.add(name)
        elif must_restart_timeout(record, nodes[name]):
            before_start.add(name)
        elif not record.shutdown:
            first.add(name)

    def wake(chosen: Sequence[SchedulerNode]) -> None:
        names = {node.name for node in chosen}
        scheduler.wake([node for node in chosen if node.name in first])
        scheduler.wake_again([node for node in chosen if node.name not in first])
        batch.update(names & before_stop, lambda record: as_woken_again(record, nodes[record.name]))
        batch.update(names & before_start, with_timeout_restarted)

    _write(batch, [nodes[name] for name in sorted(first | before_stop | before_start)], wake)


def _power_down_asap(batch: Batch) -> None:
    nodes = batch.read_nodes()
    reasons = {}
    for name, record in batch.remaining.items():
        if nodes[name].jobs and not nodes[name].admin_action:
            reasons[name] = "exclusive" if record.machine else "unused boots"
    _write_with_reasons(batch, nodes, reasons, batch.context.scheduler.power_down_asap)


def _requeue(batch: Batch) -> None:
    nodes = batch.read_nodes()
    reasons = {
        name: record.requeue_reason
        for name, record in batch.remaining.items()
        if mode_of(nodes[name]).can_requeue(nodes[name], batch.settings)
    }

    def requeue(chosen: Sequence[SchedulerNode], why: str) -> None:
        left_alone = batch.context.scheduler.requeue(chosen, why)
        now, text = batch.store.now(), f"its jobs are requeued: {why}"
        names = [node.name for node in chosen if node.name not in left_alone]
        batch.store.events.add([Event(now, text, name, batch.order.pool) for name in names])

    _write_with_reasons(batch, nodes, reasons, requeue)


def _set_addresses(batch: Batch) -> None:
    """This needs no fresh read. It changes no state, and a node out of service needs its address once it is back."""
    addresses = {}
    for name, record in batch.remaining.items():
        machine = record.machine.reported if record.machine else None
        if machine and machine.address:
            addresses[name] = machine.address
    batch.context.scheduler.set_addresses(addresses)
    _finish_all(batch, batch.store.now())


def _probe(batch: Batch) -> None:
    """The one that only reads. It is repeated until the daemon is silent, or a pass ends the order."""
    nodes = batch.read_nodes()
    answering = batch.context.scheduler.answering(_remaining(batch, nodes))
    batch.postpone(answering, batch.store.now() + _PROBE_AGAIN_SECONDS)
    batch.finish(batch.remaining, lambda record: record.with_machine(silent=True))
    batch.store.triggers.request(PASS)


_STEPS: dict[Work, Callable[[Batch], None]] = {
    Work.ADMIT: _admit,
    Work.RESTORE_REASON: _restore_reason,
    Work.WAKE: _wake,
    Work.POWER_DOWN_ASAP: _power_down_asap,
    Work.REQUEUE: _requeue,
    Work.PARK: _park_or_withhold,
    Work.WITHHOLD: _park_or_withhold,
    Work.SET_ADDRESS: _set_addresses,
    Work.PROBE: _probe,
}


# What they share


def _remaining(batch: Batch, nodes: Nodes) -> list[SchedulerNode]:
    return [nodes[name] for name in batch.remaining]


def _write_with_reasons(
    batch: Batch,
    nodes: Nodes,
    reasons: Mapping[str, str],
    write: Callable[[Sequence[SchedulerNode], str], None],
) -> None:
    """`_write` for the nodes in `reasons`, with one call for each reason."""

    def write_each_reason(chosen: Sequence[SchedulerNode]) -> None:
        by_reason: dict[str, list[SchedulerNode]] = defaultdict(list)
        for node in chosen:
            by_reason[reasons[node.name]].append(node)
        for reason, group in by_reason.items():
            write(group, reason)

    _write(batch, [nodes[name] for name in reasons], write_each_reason)


def _write(
    batch: Batch, nodes: Sequence[SchedulerNode], write: Callable[[Sequence[SchedulerNode]], object]
) -> None:
    """Change these nodes, and finish the whole batch.

    A write that fails, say by timing out, may still land later: a late "down" would kill the job of the node's
    next machine. So the command is then not ended, and stays in flight until it can no longer take effect.
    """
    seconds = batch.settings.lease + batch.settings.scheduler.timeout
    command = batch.begin_command([node.name for node in nodes], seconds)
    try:
        batch.require_fresh_read()
    except Exception:
        command.end()  # nothing has been sent
        raise
    write([node for node in nodes if node.name in command.records])
    now = batch.store.now()
    command.end(lambda record: record.but(written_at=now))
    _finish_all(batch, now)


def _finish_all(batch: Batch, now: float) -> None:
    """The next pass decides on these nodes only after a new poll, which this asks for."""
    batch.finish(batch.remaining, lambda record: record.but(written_at=now))
    batch.store.triggers.request(SCHEDULER)
