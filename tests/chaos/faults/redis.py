"""Redis stalls, restarts, fails over, or loses its queues, its last writes or everything."""

import time
from contextlib import ExitStack, contextmanager

from tests.chaos.judge.ledger import booked_until
from tests.chaos.pools import TIMEOUT
from tests.chaos.redis_group import dump_of, replace_data
from tests.chaos.service import WORKERS, if_free

_QUEUES = "nodeops:lab:celery:nodeops.lab.*"  # a list for each queue and priority, while it holds a message


@contextmanager
def primary_if_free(site):
    """Yields None if another fault has Redis."""
    with if_free(site.redis_is_struck) as free:
        yield site.redis.primary() if free else None


def wipe_queues(site, rng):
    """One queue's workers are stalled for a moment first, so that there are messages to lose."""
    with primary_if_free(site) as primary, ExitStack() as stalls:
        if not primary:
            return False
        for worker in site.service.having(rng.choice(WORKERS)):
            if stalls.enter_context(worker.target()):
                stalls.enter_context(worker.frozen())
        keys = site.within(1.5, lambda: primary.admin.keys(_QUEUES))
        return bool(keys and primary.admin.delete(*keys))


def freeze_redis(site, rng):
    """Beat calls it four times a second."""
    with primary_if_free(site) as primary:
        if primary:
            with primary.frozen():
                site.pause(rng.choice((1, 1, 2, 6)))
        return bool(primary)


@contextmanager
def _killed(site, rng, server):
    server.kill()
    try:
        yield
        site.pause(rng.uniform(0, 1.5))
    finally:
        server.start()


def restart_redis(site, rng):
    with primary_if_free(site) as primary:
        if primary:
            with _killed(site, rng, primary):
                pass
        return bool(primary)


@contextmanager
def _losing_data(site):
    """Yields the primary. Afterwards it waits for a booking, so that the ledger is in two places again."""
    with site.redis_is_struck, site.last_writes:
        assert site.within(120, site.redis.is_settled, 0.3), "Redis and its sentinels did not settle"
        loss = [time.time(), float("inf")]
        site.losses.append(loss)
        try:
            yield site.redis.primary()
        finally:
            loss[1] = time.time()
    before = booked_until(site)
    site.within(180, lambda: booked_until(site) > before, 1)


def restart_redis_empty(site, rng):
    """By choice with a power command out, of which no record is left."""
    with _losing_data(site) as primary, site.traps.set("before", "providers st[ao]*") as trap:
        site.within(3, trap.sprung)
        with _killed(site, rng, primary):
            replace_data(primary)
        site.pause(TIMEOUT - 1 if trap.sprung() else 0)
    return True


def restart_redis_from_older_dump(site, rng):
    """Every write of the last few seconds is lost, and the messages that were queued then come back."""
    with _losing_data(site) as primary:
        dump = site.within(30, lambda: dump_of(primary))
        assert dump, "Redis would not save"
        site.pause(rng.uniform(2, 10))
        with _killed(site, rng, primary):
            replace_data(primary, dump)
    return True


def fail_over_redis(site, rng):
    """The old primary is dead, or else goes on taking writes until the sentinels demote it."""
    group = site.redis
    with _losing_data(site) as old:
        with _killed(site, rng, old) if rng.random() < 0.5 else ExitStack():
            if group.begin_fail_over():
                site.within(15, lambda: group.primary() is not old)
        assert site.within(120, group.is_settled, 0.3), "Redis and its sentinels did not settle"
        return group.primary() is not old
