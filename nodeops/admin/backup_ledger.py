"""The ledger's part of a backup and of a restore. It imports SQLAlchemy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date

from msgspec.structs import replace
from sqlalchemy import Connection

from nodeops.admin.backup_file import Backup, JobRow, SavedLedger, job_chunks
from nodeops.errors import LedgerError, Refused
from nodeops.ledger import copying, database, rows, sums
from nodeops.model.ledger import LastPass, Progress
from nodeops.rules.cost_and_energy import excess
from nodeops.settings import Settings
from nodeops.steps.booking import redis_copy
from nodeops.steps.context import Context
from nodeops.store import BOOKING
from nodeops.store.ledger import kept_days

_LOCK_WAIT_SECONDS = 2 * database.LONGEST_TRANSACTION_SECONDS


@contextmanager
def with_ledger(settings: Settings, backup: Backup) -> Iterator[tuple[Backup, Iterable[list[JobRow]]]]:
    """Gives the backup with the database added, and the jobs' costs, which must be read within the block."""
    with database.reading(settings, is_long=True) as connection:
        progress = rows.read_progress(connection) if connection else None
        if connection is None or progress is None:
            yield backup, ()
        else:
            usage = sums.split_by_day(rows.read_usage(connection))
            saved = SavedLedger(progress, usage, copying.count_jobs(connection))
            yield replace(backup, ledger=saved), copying.read_jobs(connection)


def restore(context: Context, backup: Backup) -> tuple[int, int]:
    """In one transaction. Returns how many days of usage have gained, and how many rows of job costs are new."""
    store, settings = context.store, context.settings
    if not (backup.ledger or backup.usage_total or backup.usage_by_day):
        return 0, 0
    with store.lock(BOOKING, wait=_LOCK_WAIT_SECONDS) as fence:
        if not fence:
            raise Refused("a booking or another restore is taking long; try again")
        now = store.now()
        try:
            with database.writing(settings, is_long=True) as connection:
                progress = redis_copy.catch_up(context, connection, _last_pass(context, backup, now))
                usage_before, jobs_before = rows.read_usage(connection), copying.count_jobs(connection)
                progress, usage = _merge(connection, progress, usage_before, backup, now)
                rows.replace_usage(connection, usage)
                rows.write_progress(connection, progress, settings.cluster)
                new_jobs = copying.count_jobs(connection) - jobs_before
                publication = redis_copy.publication(context, connection, progress)
        except LedgerError as error:
            raise LedgerError(f"{error}; all but the ledger is restored, so run this again") from None
        if not store.ledger.publish(publication, fence):
            store.ledger.forget_recent_costs()  # so that the next booking publishes it all
    before, after = sums.by_utc_day(usage_before), sums.by_utc_day(usage)
    return sum(bool(excess(after.get(day, {}), before.get(day, {}))) for day in kept_days(now)), new_jobs


def _last_pass(context: Context, backup: Backup, now: float) -> LastPass:
    """Before this release's first pass, a new ledger begins at an older release's last, or where the backup ends."""
    if last := context.store.unbooked.last_pass():
        return last
    if summary := context.store.passes.summary():
        return LastPass(summary.at, summary.at, summary.at, known_until=0, older_release_until=summary.at)
    at = min(backup.ledger.progress.booked_until, now) if backup.ledger else now
    return LastPass(at, at, at, known_until=0)


def _merge(
    connection: Connection, progress: Progress, usage: sums.Usage, backup: Backup, now: float
) -> tuple[Progress, sums.Usage]:
    days = kept_days(now)
    if backup.ledger:
        progress, usage = _merge_database(connection, progress, usage, backup, now)
    # Redis's copy is all that an older release has saved.
    saved_days = {day: backup.usage_by_day[day] for day in days if day in backup.usage_by_day}
    merged = sums.raised_to_days(usage, saved_days)
    before_those_days = excess(backup.usage_total, *saved_days.values())
    first_day: date = min(saved_days, default=days[-1])
    merged = sums.raised_to_total(merged, before_those_days, first_day)
    progress = redis_copy.with_carried_over(progress, usage, merged)
    return progress, copying.raised_to_jobs(connection, merged)


def _merge_database(
    connection: Connection, progress: Progress, usage: sums.Usage, backup: Backup, now: float
) -> tuple[Progress, sums.Usage]:
    """A ledger that was begun after the backup was taken has none of its time, so the two are added up.

    It then begins where the backup does. So a second restore finds that they overlap, and adds nothing.
    """
    assert backup.ledger is not None
    until = min(backup.ledger.progress.booked_until, now)
    saved = replace(backup.ledger.progress, booked_until=until)
    saved = replace(saved, rates=replace(saved.rates, at=until))
    saved_usage = sums.from_split(backup.ledger.usage)
    if saved.usage_since < until <= progress.usage_since:
        usage = sums.added(usage, saved_usage)
    else:
        usage = sums.raised_to_rows(usage, saved_usage, kept_days(now)[-1])
    are_of_other_time = saved.began_at < until <= progress.began_at
    copying.merge_jobs(connection, job_chunks(backup), are_of_other_time)
    merged = redis_copy.merged_progress(progress, saved)
    return replace(merged, began_at=min(progress.began_at, saved.began_at)), usage
