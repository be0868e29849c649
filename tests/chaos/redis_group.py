"""A Redis primary and a replica under Sentinel, each with an append-only file on a small disk."""

import shutil
from contextlib import suppress

import redis

from tests.chaos.disks import small_disk
from tests.deploy.sentinels import NAME, SentinelGroup


class RedisGroup(SentinelGroup):
    """Each server gains `disk`."""

    def _start(self, conf, *flags):
        if "--sentinel" in flags:
            return super()._start(conf, *flags)
        disk = self._stack.enter_context(small_disk(self.folder / f"disk{len([*self.folder.iterdir()])}", 32))
        server = super()._start(f"{conf}\ndir {disk}\nappendonly yes\nauto-aof-rewrite-min-size 8mb\n")
        server.disk = disk
        return server

    def is_settled(self):
        """Whether every sentinel names the one primary, and the replica follows it."""
        with suppress(redis.RedisError):
            primary = self.primary()
            (replica,) = (each for each in self.servers if each is not primary)
            return (
                all(each.admin.sentinel_master(NAME)["port"] == primary.port for each in self.sentinels)
                and primary.admin.info("replication")["role"] == "master"
                and self.is_in_step(replica)
            )
        return False

    def begin_fail_over(self):
        """False if the sentinel refuses, as it does for a while after the replica was away."""
        with suppress(redis.ResponseError):
            return bool(self.sentinels[0].admin.sentinel_failover(NAME))
        return False


def dump_of(server):
    """None while it is saving in the background, as it does for a replica that has come back."""
    with suppress(redis.ResponseError):
        server.admin.save()
        return (server.disk / "dump.rdb").read_bytes()
    return None


def replace_data(server, dump=None):
    """For a server that is stopped. Without a dump it starts empty."""
    shutil.rmtree(server.disk / "appendonlydir")
    (server.disk / "dump.rdb").unlink(missing_ok=True)
    if dump:
        # With `appendonly yes` Redis ignores dump.rdb, but an append-only file may begin with a dump.
        (server.disk / "appendonly.aof").write_bytes(dump)
