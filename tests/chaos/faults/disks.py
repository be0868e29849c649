"""A disk is full until something has failed to write to it, and for a little longer."""

from contextlib import suppress

from redis import ResponseError

from tests.chaos.disks import PAGE_BYTES, filled
from tests.chaos.faults.redis import primary_if_free
from tests.chaos.service import if_free

_WAIT_SECONDS = 8  # for a write to come along


def _is_touched(site, rng, paths):
    """Linux sets the time of a file before it tries a write, and that of a folder when a file is made there."""

    def times():
        return [path.stat().st_mtime_ns for path in paths]

    before = times()
    struck = site.within(_WAIT_SECONDS, lambda: times() != before)
    site.pause(rng.uniform(0, 4) if struck else 0)
    return struck


def fill_state_dir(site, rng):
    disk = rng.choice(list(site.settings.state_dirs.values()))
    with if_free(site.last_writes) as free:
        if not free:
            return False
        with filled(disk):
            return _is_touched(site, rng, [disk])


def fill_log_disk(site, rng):
    logs = site.service.logs()
    with filled(site.log_disk):
        for log in logs:
            # Or the rest of its last page would still take some lines.
            if room := -log.stat().st_size % PAGE_BYTES:
                with log.open("ab", buffering=0) as file, suppress(OSError):
                    file.write(b"\n" * room)
        return _is_touched(site, rng, logs)


def fill_redis_disk(site, rng):
    """Redis then refuses every write, until it can append to its file again."""
    with primary_if_free(site) as primary:
        if not primary:
            return False

        def is_refusing():
            return primary.admin.info("persistence")["aof_last_write_status"] != "ok"

        with filled(primary.disk):
            struck = site.within(_WAIT_SECONDS, is_refusing)
            site.pause(rng.uniform(0, 2))
        # Until then it has writes only in memory, which a restart would lose.
        site.within(30, lambda: not is_refusing())
        _rewrite_append_only_file(site, primary)
        return struck


def _rewrite_append_only_file(site, server):
    """As the manual tells its administrator to. Redis 7.0 might not start again otherwise."""

    def is_done():
        return not server.admin.info("persistence")["aof_rewrite_in_progress"]

    site.within(30, is_done)
    with suppress(ResponseError):  # it has just begun one by itself
        server.admin.bgrewriteaof()
    site.within(30, is_done)
