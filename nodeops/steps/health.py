"""Whether the service is doing its job."""

from nodeops.durations import duration
from nodeops.errors import StoreError
from nodeops.model import SCHEDULER, provider_poll
from nodeops.plan.sight import poll_trouble
from nodeops.settings import Settings
from nodeops.store import Store

_TICK_PATIENCE = 20
_DRY_RUN = "this is a dry run, which changes nothing and keeps no request for later"
_HANDED_BACK = "the cluster is handed back, so nodeops changes nothing until `nodeops handback --undo`"


def restraint(settings: Settings, store: Store) -> str | None:
    """Why nodeops must change nothing, or None."""
    if settings.dry_run:
        return _DRY_RUN
    return _HANDED_BACK if store.handback.is_in_force() else None


def problems(settings: Settings, store: Store) -> list[str]:
    """Each thing that keeps nodeops from starting and stopping machines; empty if all is well."""
    try:
        now = store.now()
        if not settings.dry_run and store.handback.is_in_force():
            return [_HANDED_BACK]
        polls, summary, ticked_at = store.views.polls(), store.passes.summary(), store.bell.answered_at()
    except StoreError as error:
        return [str(error)]
    names = [SCHEDULER, *map(provider_poll, settings.providers)]
    found = [trouble for name in names if (trouble := poll_trouble(polls, name, settings, now))]
    if ticked_at and now - ticked_at > _TICK_PATIENCE:
        found.append(f"beat or the planning worker has not run for {duration(now - ticked_at)}")
    elif summary is None:
        found.append("no pass has run yet")
    elif now - summary.at > settings.stale_after:
        found.append(f"the last pass ended {duration(now - summary.at)} ago; see the planning worker's log")
    return found
