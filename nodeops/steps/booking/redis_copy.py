"""Keeps the database and the copy of its sums in Redis in step. Either may be lost, or be put back to an earlier day.

If the database is ahead, the copy is written anew. If the copy is ahead, the database is raised to it first. That
also carries over the usage of an older release, which had only Redis.
"""

import secrets
from datetime import UTC, date, datetime, time

from msgspec.structs import replace
from sqlalchemy import Connection

from nodeops.ledger import rows, sums
from nodeops.ledger.rates import local_day
from nodeops.ledger.spending import recent_days
from nodeops.model.ledger import LastPass, Progress, Published, RateChange
from nodeops.rules.cost_and_energy import excess
from nodeops.steps.context import Context
from nodeops.store.ledger import Publication, kept_days


def progress_if_in_step(context: Context, last_pass: LastPass) -> Progress | None:
    """Where the database should be, unless Redis alone shows that the two are not in step."""
    ledger = context.store.ledger
    published = ledger.published()
    if published is None or not ledger.has_recent_costs() or excess(ledger.total(), published.total):
        return None
    return published.progress if published.progress.booked_until >= last_pass.older_release_until else None


def catch_up(context: Context, connection: Connection, last_pass: LastPass) -> Progress:
    """Raise the database to the copy, and begin the ledger if it is new."""
    ledger, days = context.store.ledger, kept_days(context.store.now())
    published = ledger.published()
    total, by_day = ledger.total_and_days(days)
    present = rows.read_usage(connection)
    usage = sums.raised_to_rows(present, sums.from_split(ledger.split_days(days)), days[-1])
    usage = sums.raised_to_total(sums.raised_to_days(usage, by_day), total)
    if usage != present:
        rows.replace_usage(connection, usage)

    progress = rows.read_progress(connection)
    if progress is None:
        progress = new_progress(published.progress.booked_until if published else last_pass.first_at)
        # Or, if Redis were lost before the first second is booked, the time until then would have no price.
        progress = replace(progress, rates=RateChange(progress.booked_until, last_pass.rates))
    if published:
        progress = merged_progress(progress, published.progress)
    if last_pass.older_release_until > progress.booked_until:
        until = last_pass.older_release_until
        progress = replace(progress, booked_until=until, rates=replace(progress.rates, at=until))
    if published is None:
        progress = with_carried_over(progress, present, usage)
    rows.write_progress(connection, progress, context.settings.cluster)
    return progress


def new_progress(at: float) -> Progress:
    return Progress(secrets.token_hex(8), at, at, at, RateChange(at))


def merged_progress(progress: Progress, other: Progress) -> Progress:
    """For a ledger that has been given the usage of another."""
    later = other if other.booked_until >= progress.booked_until else progress
    usage_since = min(progress.usage_since, other.usage_since)
    return replace(progress, usage_since=usage_since, booked_until=later.booked_until, rates=later.rates)


def with_carried_over(progress: Progress, before: sums.Usage, after: sums.Usage) -> Progress:
    """An older release did not say when its usage began. It is taken to be at the start of its first day."""
    gained = [key.utc_day for key in after if after[key] != before.get(key)]
    if not gained:
        return progress
    first_midnight = datetime.combine(min(gained), time(), UTC).timestamp()
    return replace(progress, usage_since=min(progress.usage_since, first_midnight))


def publication(
    context: Context, connection: Connection, progress: Progress, changed_since: float | None = None
) -> Publication:
    """All the sums, or only the days from a time on."""
    now, zone = context.store.now(), context.settings.zone
    first_recent_day = recent_days(now, zone)[0]
    first_utc_day, first_local_day = date.min, first_recent_day
    if changed_since is not None:
        first_utc_day = datetime.fromtimestamp(changed_since // 1, UTC).date()
        first_local_day = local_day(changed_since // 1, zone)
    usage = rows.read_usage(connection, first_utc_day)
    return Publication(
        Published(progress, rows.read_total(connection), context.store.last_write.host_id(), now),
        sums.by_utc_day(usage),
        sums.split_by_day(usage),
        rows.read_recent_costs(connection, progress, first_recent_day),
        rows.read_account_costs(connection, first_local_day),
    )
