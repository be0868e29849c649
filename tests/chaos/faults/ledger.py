"""The ledger's database is lost, is put back to an earlier time, or is away.

Each fault ends only once the database has all the sums again, since a loss of Redis may come next.
"""

from contextlib import suppress

from psycopg import OperationalError
from psycopg.errors import DeadlockDetected, UndefinedTable

from nodeops.errors import StoreError
from tests.chaos.judge.ledger import booked_until

_TABLES = ("progress", "pool_usage", "job_costs", "owner_costs")
_LOCK = f"LOCK {', '.join(_TABLES)};"
_COPY = "".join(
    f"DROP TABLE IF EXISTS old_{each}; CREATE TABLE old_{each} AS TABLE {each};" for each in _TABLES
)
_PUT_BACK = "".join(f"DELETE FROM {each}; INSERT INTO {each} TABLE old_{each};" for each in _TABLES)


def _execute(site, statements):
    """False if a booking was in the way, as that of a frozen worker is."""
    with suppress(DeadlockDetected, UndefinedTable, OperationalError):
        site.database.execute(f"SET lock_timeout = '3s'; {statements}")
        return True
    return False


def _wait_until_booked(site, until):
    site.within(180, lambda: booked_until(site) >= until, 0.5)


def lose_ledger(site, rng):
    before = booked_until(site)
    struck = bool(before) and _execute(site, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    _wait_until_booked(site, before)
    return struck


def put_ledger_back(site, rng):
    if not _execute(site, _LOCK + _COPY):
        return False
    copied = booked_until(site)
    if not site.within(15, lambda: booked_until(site) > copied, 0.5):
        return False
    before = booked_until(site)
    struck = _execute(site, _LOCK + _PUT_BACK)
    _wait_until_booked(site, before)
    return struck


def _booking_has_failed(site):
    with suppress(StoreError):
        return bool(site.cluster.store.ledger.last_booking().error)
    return False


def stop_ledger(site, rng):
    """PostgreSQL crashes or freezes, until a booking has failed."""
    before = booked_until(site)
    with rng.choice((site.database.stopped, site.database.stopped, site.database.frozen))():
        struck = site.within(15, lambda: _booking_has_failed(site), 0.3)
    _wait_until_booked(site, before + 0.001)
    return struck
