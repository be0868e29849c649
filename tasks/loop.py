"""The main loop: polls, passes, bookings, and the tasks that triggers ask for."""

from msgspec import to_builtins

from nodeops import health
from nodeops.model import SCHEDULER, provider_poll
from nodeops.steps import pacing, poll
from nodeops.steps import reconcile as passes
from nodeops.steps.booking import schedule
from nodeops.steps.context import Context
from nodeops.steps.tell_users import tell_users
from nodeops.store import BOOKING, PASS
from tasks import machines
from tasks.celery import context, task
from tasks.signs_of_life import showing_life

# A message that has waited this long is dropped. The next poll or pass sends a fresh one.
_STALE_SECONDS = 30


@task()
def tick() -> None:
    """Shows that beat reaches a worker, takes the triggers on a host that runs no beat, and looks after Redis."""
    send_triggered_tasks(context(), context().store.triggers.take_at_tick())
    context().store.repair_private_redis()


def send_triggered_tasks(current: Context, triggered: list[str]) -> None:
    if PASS in triggered:
        reconcile.apply_async(expires=_STALE_SECONDS)
    if BOOKING in triggered:
        book.apply_async(expires=_STALE_SECONDS)
    # A dry run must not take a trigger that was meant for a real service.
    by_pipe = not current.settings.dry_run and current.store.trigger_pipe.take_trigger()
    if by_pipe or SCHEDULER in triggered:
        poll_scheduler.apply_async(kwargs={"triggered": True}, expires=_STALE_SECONDS)
    for name in current.settings.providers:
        if provider_poll(name) in triggered:
            poll_provider.apply_async((name,), expires=_STALE_SECONDS)


@task()
def poll_scheduler(triggered: bool = False, rung: bool = False) -> None:
    """`rung` is what older releases call `triggered`. A message of theirs may still be queued."""
    triggered = triggered or rung
    if triggered and passes.postpone_trigger(context()):
        return
    if not pacing.is_due(context(), triggered):
        return
    if poll.poll_scheduler(context()):
        # In this process: the pass would come to the same worker, and a message costs more than a small pass.
        reconcile.run()
    elif triggered:
        # Another poll is running, and may have begun before the change that this trigger is about.
        context().store.triggers.request(SCHEDULER)


@task()
@showing_life()
def poll_provider(name: str) -> None:
    current = context()
    if poll.poll_provider(current, name):
        reconcile.apply_async(expires=_STALE_SECONDS)
    if not health.why_read_only(current.settings, current.store):
        poll.sweep(current, name)


@task()
def book() -> None:
    from nodeops.steps.booking import book as booking  # it loads SQLAlchemy, which only this worker needs

    if schedule.is_due(context()):
        booking.book(context())


@task()
def reconcile() -> None:
    current = context()
    result = passes.reconcile(current)
    if result is None:
        return
    # First, since a node that is drained for its idle timer may be what has let Slurm keep a wide job's turn.
    if result.updates_reservations:
        machines.update_reservations.apply_async(expires=_STALE_SECONDS)
    for order in result.orders:
        machines.send(order)
    for weight, names in result.plan.weights.items():
        machines.set_weights.apply_async((weight, names), expires=_STALE_SECONDS)
    for wait in result.plan.cancel:
        machines.cancel_jobs.apply_async((to_builtins(wait),), expires=_STALE_SECONDS)
    for provider, strays in result.plan.strays.items():
        machines.destroy_strays.delay(provider, to_builtins(strays))
    tell_users(current, result.snapshot, result.plan)  # last, so that no order waits for it
