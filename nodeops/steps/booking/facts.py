"""Stores what the ledger needs to know: a pass tells of the machines and the rates, and a poll of the jobs."""

from msgspec.structs import replace

from nodeops.ledger import runs
from nodeops.ledger.lives import follow_machines
from nodeops.model import SchedulerView, Snapshot, Summary
from nodeops.model.ledger import Facts, LastPass, LastRead, RateChange, Rates
from nodeops.settings import Settings
from nodeops.steps.context import Context


class FactsOfPass:
    """What a pass sees of the machines. Made before the planner runs, and stored before its moves are."""

    def __init__(
        self, context: Context, snapshot: Snapshot, last_summary: Summary | None, now: float
    ) -> None:
        self._context, self._now = context, now
        last, lives = context.store.unbooked.machines()
        self._followed = follow_machines(lives, last, snapshot, context.settings, now)
        self._last = last or LastPass(at=0, first_at=now, running_since=now, known_until=0)
        self._rate_changes: list[RateChange] = []
        if last_summary and last_summary.at > self._last.at:
            self._follow_older_release(last_summary, snapshot)
        self._leave_out_handback()

    def facts(self) -> Facts:
        return Facts([*self._followed.current, *self._followed.ended], self._rate_changes)

    def store(self, summary: Summary, fence: str) -> None:
        settings, last, followed, now = self._context.settings, self._last, self._followed, self._now
        rates = _rates(settings, summary)
        changes = self._rate_changes + ([RateChange(now, rates)] if rates != last.rates else [])
        is_after_a_break = not 0 <= now - last.at <= settings.stale_after
        present = replace(
            last,
            at=now,
            running_since=now if is_after_a_break else last.running_since,
            known_until=followed.known_until,
            listed_at=followed.listed_at,
            rates=rates,
        )
        self._context.store.unbooked.put_machines(present, followed.current, followed.ended, changes, fence)

    def _follow_older_release(self, summary: Summary, snapshot: Snapshot) -> None:
        """Its last pass stored no facts. It has booked all the time before, and has left its prices."""
        rates = _rates(self._context.settings, summary)
        for pool, price in snapshot.planner_state.prices.items():
            rates[pool] = replace(rates.get(pool, Rates()), price=price, types={})
        self._rate_changes.append(RateChange(summary.at, rates))
        first_at = min(self._last.first_at, summary.at)
        self._last = replace(
            self._last, at=summary.at, first_at=first_at, older_release_until=summary.at, rates=rates
        )

    def _leave_out_handback(self) -> None:
        """No pass is made during one. So only the first pass after it finds one that ended after the last pass."""
        if self._context.settings.dry_run:
            return
        began_at, ended_at = self._context.store.handback.last_span()
        began_at, ended_at = max(began_at, self._last.at), min(ended_at, self._now)
        if began_at < ended_at:
            self._rate_changes.append(RateChange(began_at, handed_back=True))
            self._rate_changes.append(RateChange(ended_at, self._last.rates))


def _rates(settings: Settings, summary: Summary) -> dict[str, Rates]:
    saved = {name: pool.watts_saved for name, pool in summary.pools.items()}
    return {
        name: Rates(pool.price_per_hour, pool.watts, saved.get(name, 0), pool.types)
        for name, pool in settings.pools.items()
    }


def end_lives_at_last_pass(context: Context, fence: str) -> None:
    """For a Redis that is out of date. The machines that it has as on may have stopped long ago."""
    last, lives = context.store.unbooked.machines()
    if last:
        ended = [replace(life, ended_at=life.ended_at or last.at) for life in lives]
        # A machine that was missing from a list has an earlier end. That list may have been wrong.
        lost_since = min([last.at, *(life.ended_at for life in ended)])
        # With no rates, the next pass stores them anew. A change since this data was saved has been lost.
        last = replace(last, listed_at={}, rates={}, lost_since=lost_since)
        context.store.unbooked.put_machines(last, [], ended, [], fence)


def store_runs(context: Context, view: SchedulerView, read_at: float, fence: str) -> None:
    store, settings = context.store, context.settings
    if not settings.dry_run and store.handback.is_in_force():
        return  # nothing is booked meanwhile, so they would pile up
    last, earlier = store.unbooked.jobs()
    ended = list(runs.newly_ended(earlier, last.at if last else 0, view, read_at))
    gap = runs.gap_before(last, view, read_at, settings.stale_after)
    present = LastRead(read_at, known_until=read_at - view.job_runs.late_seconds)
    store.unbooked.put_jobs(present, list(view.job_runs.runs), ended, gap, fence)
