"""Brings the scheduler's reservations for wide jobs, budgets and launch checks into line with the last pass."""

from nodeops.errors import SchedulerError
from nodeops.model import SCHEDULER, Event
from nodeops.steps.context import Context

_SECONDS_BETWEEN_WARNINGS = 600


def update_reservations(context: Context) -> None:
    """It takes what to reserve from the store and not from its message, so a late message does no harm."""
    store, settings = context.store, context.settings
    if SCHEDULER not in store.views.polls():
        return  # Redis has just lost its data, and with it what to reserve. Those of the budgets must stay.
    with store.lock("reservations") as has_lock:
        if not has_lock:
            store.triggers.request(SCHEDULER)  # its holder may be acting on an earlier pass
            return
        try:
            context.scheduler.reserve(
                store.passes.planner_state().reserved, settings.cluster, settings.stale_after
            )
        except SchedulerError as error:
            if store.start_interval("warning:reservations", _SECONDS_BETWEEN_WARNINGS):
                text = f"cannot reserve nodes, so jobs may overtake a wide job or outlast a budget: {error}"
                store.events.add([Event(store.now(), text)])
