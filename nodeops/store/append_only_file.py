"""Has the private Redis write its append-only file anew after a full disk.

Redis 7.0 cuts a half-written command off that file, but may then go on writing at the old position. That leaves a gap.
Nothing shows it until the next start, perhaps months later, when Redis refuses to load the file.
"""

from nodeops.store.keyspace import Keyspace


def rewrite_if_disk_was_full(keyspace: Keyspace) -> None:
    errors, files = keyspace.transaction(("INFO", "errorstats"), ("INFO", "persistence"))
    has_refused_writes = "errorstat_MISCONF" in errors
    has_failed_to_rewrite = files["aof_last_bgrewrite_status"] != "ok"
    can_rewrite = files["aof_last_write_status"] == "ok" and not files["aof_rewrite_in_progress"]
    if can_rewrite and (has_refused_writes or has_failed_to_rewrite):
        keyspace.run("BGREWRITEAOF")
        keyspace.run("CONFIG", "RESETSTAT")  # so that it shows no refused writes until the disk is full again
