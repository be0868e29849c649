"""The problems that keep the service from doing its job, and whether it is read-only."""

from collections.abc import Iterator, Mapping

from nodeops.errors import StoreError
from nodeops.formats.durations import duration
from nodeops.health.liveness import Liveness
from nodeops.health.problem import Problem, ProblemKind
from nodeops.model import SCHEDULER, Poll, Summary, provider_poll
from nodeops.rules.staleness import why_poll_is_stale, why_stale
from nodeops.settings import Settings
from nodeops.state_dir.crash_loops import crash_loops
from nodeops.state_dir.disk import state_dir_problem
from nodeops.store import Store
from nodeops.store.last_write import OUT_OF_DATE

_DRY_RUN = "this is a dry run, which changes nothing and keeps no request for later"
_HANDED_BACK = "the cluster is handed back, so nodeops changes nothing until `nodeops handback --undo`"


def why_read_only(settings: Settings, store: Store) -> str | None:
    """Why nodeops must change nothing, or None."""
    if settings.dry_run:
        return _DRY_RUN
    return _HANDED_BACK if store.handback.is_in_force() else None


def problems(settings: Settings, store: Store) -> list[str]:
    """Each thing that keeps nodeops from starting and stopping machines; empty if all is well."""
    # Without repeats: the private Redis's error is that of its state_dir.
    return list(dict.fromkeys(problem.text for problem in find_problems(settings, store)))


def find_problems(settings: Settings, store: Store) -> list[Problem]:
    """The same, with their kinds. One problem may hide another; `notify.sightings` must know which."""
    found = []
    if text := state_dir_problem(settings.state_dir):
        found.append(Problem(ProblemKind.STATE_DIR, text))
    for process, text in crash_loops(settings.state_dir).items():
        found.append(Problem(ProblemKind.CRASH_LOOP, text, process))
    try:
        found += _service_problems(settings, store)
    except StoreError as error:
        found.append(Problem(ProblemKind.REDIS, str(error)))
    return found


def _service_problems(settings: Settings, store: Store) -> list[Problem]:
    now = store.now()
    if not settings.dry_run and store.handback.is_in_force():
        return [Problem(ProblemKind.HANDED_BACK, _HANDED_BACK)]
    # Otherwise the workers, which can write no sign of life, would get the blame.
    store.require_writable()
    polls, liveness = store.views.polls(), Liveness(store)
    found = [Problem(ProblemKind.RECOVERING, OUT_OF_DATE)] if store.last_write.flag_if_out_of_date() else []
    found += _planner_problems(settings, polls, liveness, store.passes.summary(), now)
    found += _provider_problems(settings, polls, liveness, now)
    if not found and (lost_at := store.passes.lost_at()):
        # After a loss of data, nodeops only observes for a while.
        for name in settings.providers:
            if why := why_stale(polls, lost_at, name, settings, now):
                found.append(Problem(ProblemKind.RECOVERING, why))
    return found


def _planner_problems(
    settings: Settings, polls: Mapping[str, Poll], liveness: Liveness, summary: Summary | None, now: float
) -> Iterator[Problem]:
    if stopped := liveness.planner_stopped():
        yield Problem(ProblemKind.PLANNER, stopped)
        return
    if why := why_poll_is_stale(polls, SCHEDULER, settings, now):
        yield Problem(ProblemKind.SCHEDULER, why)
    if summary is None:
        yield Problem(ProblemKind.PLANNER, "no pass has run yet")
    elif now - summary.at > settings.stale_after:
        text = f"the last pass ended {duration(now - summary.at)} ago; see the planner worker's log"
        yield Problem(ProblemKind.PLANNER, text)


def _provider_problems(
    settings: Settings, polls: Mapping[str, Poll], liveness: Liveness, now: float
) -> list[Problem]:
    """A provider is not blamed for a poll that the worker never made."""
    if stopped := liveness.providers_stopped():
        return [Problem(ProblemKind.PROVIDERS_WORKER, stopped)]
    stale = [
        Problem(ProblemKind.PROVIDER, why, name)
        for name in settings.providers
        if (why := why_poll_is_stale(polls, provider_poll(name), settings, now))
    ]
    if stale and (absent := liveness.providers_never_ran()):
        return [Problem(ProblemKind.PROVIDERS_WORKER, absent)]
    if stale and (busy := liveness.providers_busy()):
        return [Problem(ProblemKind.PROVIDERS_BUSY, busy), *stale]
    return stale
