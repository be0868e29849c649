"""nodeops's settings, in a file on each host, and a record of how they have changed."""

import threading
import time
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime

from tests.chaos import pools
from tests.chaos.pools import BUDGET_POOLS, BUDGET_PRICE, POOLS

BUDGET = "budgets.paid.amount"
# Enough for the budget's three machines to get a job each, since a job counts for over 100 s.
ALLOWANCE = 360 * BUDGET_PRICE / 3600


def pool_tables():
    return {
        name: {
            "provider": "ec2" if pool.provider == "cloud" else "cmd",
            "nodes": ",".join(pool.nodes),
            "partition": name,
            "demand": pool.demand,
            "max_nodes": pool.max_nodes,
            "price_per_hour": pool.price,
            "idle_timeout": pool.idle_timeout,
            "boot_time": 5,
            "boot_timeout": 60,
            "stop_timeout": 15,
        }
        for name, pool in POOLS.items()
    }


def first_settings(cloud, redis_url, ledger_url):
    timing = {"poll_interval": 3, "list_lag": pools.LIST_LAG, "timeout": pools.TIMEOUT, "missing_timeout": 20}
    return {
        "redis_url": redis_url,
        "ledger_url": ledger_url,
        "lease": pools.LEASE,
        "poll_interval": 2,
        "stale_after": pools.STALE_AFTER,
        "scheduler.timeout": pools.TIMEOUT,
        # It is about noon there, so the budget does not renew during a run.
        "timezone": f"Etc/GMT{datetime.now(UTC).hour - 12:+}",
        "budgets.paid": {"period": "day", "pools": list(BUDGET_POOLS)},
        BUDGET: ALLOWANCE,
        # A blacklisted machine would not count toward max_nodes, and the judge counts every one.
        "limits": {"max_price_per_hour": pools.MAX_PRICE, "max_blacklisted": 0},
        "policy": {
            "breaker_retry": 5,
            "pool_rest": 2,
            "job_start_timeout": 3600,
            "max_unused_tries": pools.MAX_UNUSED_TRIES,
            "unused_boot_backoff": 3,
        },
        **{f"providers.{name}.{key}": value for name in ("ec2", "cmd") for key, value in timing.items()},
        **{f"pools.{name}.max_nodes": pool.max_nodes for name, pool in POOLS.items()},
        **{
            f"pools.{name}.launch": cloud.launch_settings(spot=pool.spot)
            for name, pool in POOLS.items()
            if pool.provider == "cloud"
        },
    }


class HostSettings:
    """Each host has a folder, with the same file in it and a `state_dir` of its own.

    The hooks and the judge use the cluster's own file, which names the first host's `state_dir`.
    """

    def __init__(self, cluster, state_dirs):
        self._cluster, self.state_dirs = cluster, state_dirs
        self.files = {host: folder.with_name("nodeops.toml") for host, folder in state_dirs.items()}
        self.history = defaultdict(list)  # by key: (time, value)
        self.editing = threading.RLock()

    def change(self, values):
        with self.editing:
            for key, value in values.items():
                self.history[key].append((time.time(), value))
            first = next(iter(self.state_dirs.values()))
            self._cluster.configure({"state_dir": first} | values)
            for file in self.files.values():
                file.write_text(self._cluster.config.read_text().replace(str(first), first.name))

    def value(self, key):
        return self.history[key][-1][1]

    def are_in_force(self):
        """Each host keeps a copy of the file that it has taken."""
        with suppress(FileNotFoundError):  # on a full disk the copy is removed
            return all(file.read_text() in self._copies(host) for host, file in self.files.items())
        return False

    def _copies(self, host):
        return [copy.read_text() for copy in self.state_dirs[host].glob("last-good-*.toml")]
