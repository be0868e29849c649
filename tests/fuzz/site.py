"""A cluster as its administrator has set it up, and the settings file that goes with it."""

from itertools import combinations

from msgspec import Struct
from msgspec.structs import replace

BOOT_TIMEOUT = 180
STOP_TIMEOUT = 120
STALE_AFTER = 120

# How a pool's nodes are declared to Slurm. OAR has only one way.
QUEUE_MODES = ("queue", "queue with CLOUD nodes")
POWER_SAVING_MODES = ("power saving", "power saving with SuspendTime", "exclusive")

_COMMAND = {"type": "command", "start": ["true"], "stop": ["true"]}
# No adapter is ever opened for these. They only tell nodeops what kind of provider it has.
PROVIDERS = {
    "cloud": {"type": "ec2", "region": "eu-west-1"},
    "servers": _COMMAND | {"list": ["true"]},
    "servers with no list": _COMMAND,
    "redfish": {"type": "redfish", "url": "https://{node}.test", "username": "u", "password": {"env": "P"}},
    "virtual machines": _COMMAND | {"list": ["true"], "hardware": False},
}

ZONES = ("subnet-a", "subnet-b", "subnet-c")
ZONE_RULES = {"whole jobs": {}, "one zone": {"one_zone": True}, "split jobs": {"split_jobs": True}}

TYPES = ("c6i.large", "m6i.large", "c6a.large")  # the one in each `launch`, and two fallbacks

BUDGETS = (0.2, 0.6, 2)

# What a pool's schedule may change.
SCHEDULES = {
    "a spare": {"spare_nodes": 1},
    "a minimum": {"min_nodes": 1},
    "one node at most": {"max_nodes": 1},
    "auto": {"idle_timeout": "auto", "wait_weight": 10_000},
    "a timer": {"idle_timeout": 30},
}
# When it does so, in minutes past 07:00 UTC. A story begins at 07:06.
_SCHEDULED_MINUTES = (range(9, 14), range(20, 45))


class Pool(Struct, frozen=True, repr_omit_defaults=True):
    mode: str = "queue"
    provider: str = "p"
    size: int = 1  # its nodes in the scheduler
    left_out: int = 0  # how many of the last of those the settings lack; with all of them, they lack the pool
    cpus: int = 1
    price: int = 0
    max_nodes: int | None = None
    min_nodes: int = 0
    spare_nodes: int = 0
    idle_timeout: int | str = 60
    wait_weight: int = 100
    schedule: str = ""  # a key of SCHEDULES
    has_shutdown_windows: bool = False
    ready: bool = False
    image: int = 0
    replace: str = "idle"
    stop_when_reserved: bool = False
    keep_failed: int = 0
    zones: str = ""  # on a cloud, a key of ZONE_RULES; by default it has only one
    fallbacks: int = 0  # on a cloud, how many it has

    def price_of(self, type):
        """The first fallback is more expensive than `price`, and the second is cheaper."""
        return {TYPES[1]: 2 * self.price + 1, TYPES[2]: self.price // 2}.get(type, self.price)

    @property
    def most(self):
        managed = self.size - self.left_out
        return managed if self.max_nodes is None else min(self.max_nodes, managed)

    @property
    def has_forecast(self):
        return "auto" in (self.idle_timeout, self.schedule)


class Site(Struct, frozen=True, repr_omit_defaults=True):
    """Pools are named a, b and c, and the nodes of pool a are a0, a1 and so on."""

    pools: dict[str, Pool]
    scheduler: str = "slurm"
    p: str = "cloud"  # the kinds of its two providers
    q: str | None = None
    max_nodes: int | None = None
    max_price: int | None = None
    cancel_impossible_jobs: bool = False
    keep_alive: int = 0  # OAR's rule
    budget: float | None = None  # for a day; prices are by the hour

    @property
    def providers(self):
        return {name: kind for name, kind in (("p", self.p), ("q", self.q)) if kind}

    @property
    def nodes(self):
        return [f"{name}{number}" for name, pool in self.pools.items() for number in range(pool.size)]

    @property
    def managed_nodes(self):
        return [
            f"{name}{number}"
            for name, pool in self.pools.items()
            for number in range(pool.size - pool.left_out)
        ]

    @property
    def has_forecast(self):
        return any(pool.has_forecast for pool in self.pools.values())

    def at(self, now):
        """With the values that the schedules give at that time."""
        minute = int(now % 86400 // 60) - 7 * 60
        if not any(minute in minutes for minutes in _SCHEDULED_MINUTES):
            return self
        pools = {name: replace(pool, **SCHEDULES.get(pool.schedule, {})) for name, pool in self.pools.items()}
        return replace(self, pools=pools)

    def has_servers(self, node):
        return self.providers[self.pool_of(node).provider] not in ("cloud", "virtual machines")

    def pool_of(self, node):
        return self.pools[pool_name(node)]

    def mode_of(self, node):
        return "oar" if self.scheduler == "oar" else self.pool_of(node).mode

    def fits(self, node, pool, cpus):
        return pool in ("", pool_name(node)) and cpus <= self.pool_of(node).cpus

    def could_run(self, pool="", nodes=1, cpus=1):
        """Whether such a job would have its nodes, within the limits, if there were no other work."""
        fitting = [node for node in self.managed_nodes if self.fits(node, pool, cpus)]
        return any(map(self._allows, combinations(fitting, nodes)))

    def _allows(self, nodes):
        names = [pool_name(node) for node in nodes]
        price = sum(self.pools[name].price for name in names)
        return (
            all(names.count(name) <= self.pools[name].most for name in names)
            and (self.max_nodes is None or len(nodes) <= self.max_nodes)
            and (self.max_price is None or price <= self.max_price)
        )

    def settings(self, ready_command):
        """The contents of the settings file, but for where Redis and state_dir are."""
        limits = {"max_nodes": self.max_nodes, "max_price_per_hour": self.max_price}
        budget = {"amount": self.budget, "period": "day", "assumed_time_limit": "10m"}
        policy = {"breaker_retry": 120, "pool_rest": 30}
        return {
            "cluster": "lab",
            "timezone": "UTC",
            "stale_after": STALE_AFTER,
            "scheduler": {"type": self.scheduler},
            "limits": limits,
            "budgets": {} if self.budget is None else {"cap": budget},
            "policy": policy | {"cancel_impossible_jobs": self.cancel_impossible_jobs},
            "providers": {name: PROVIDERS[kind] for name, kind in self.providers.items()},
            "pools": {
                name: self._pool_settings(name, pool, ready_command)
                for name, pool in self.pools.items()
                if pool.left_out < pool.size
            },
        }

    def _pool_settings(self, name, pool, ready_command):
        table = {
            "provider": pool.provider,
            "nodes": f"{name}[0-{pool.size - pool.left_out - 1}]",
            "demand": "queue" if self.mode_of(name) in QUEUE_MODES else "scheduler",
            "exclusive": self.mode_of(name) == "exclusive",
            "price_per_hour": pool.price,
            "max_nodes": pool.max_nodes,
            "min_nodes": min(pool.min_nodes, pool.most),
            "spare_nodes": min(pool.spare_nodes, pool.most),
            "idle_timeout": pool.idle_timeout,
            "wait_weight": pool.wait_weight,
            "replace": pool.replace,
            "stop_when_reserved": pool.stop_when_reserved,
            "boot_timeout": BOOT_TIMEOUT,
            "stop_timeout": STOP_TIMEOUT,
            "keep_failed": pool.keep_failed,
            "shutdown_windows": [2, 2] if pool.has_shutdown_windows else None,
        }
        if pool.schedule:
            table["schedule"] = [
                {"when": f"07:{minutes.start:02}-07:{minutes.stop:02}"} | SCHEDULES[pool.schedule]
                for minutes in _SCHEDULED_MINUTES
            ]
        if pool.ready:
            table |= {"ready": ready_command, "ready_timeout": 30}
        if self.providers[pool.provider] == "cloud":
            table["launch"] = {"instance_type": TYPES[0], "image": f"ami-{pool.image}"}
            table["launch"]["subnets"] = list(ZONES if pool.zones else ZONES[:1])
            table |= ZONE_RULES.get(pool.zones, {})
            table["fallback_types"] = [
                {"type": type, "price_per_hour": pool.price_of(type)}
                for type in TYPES[1 : 1 + pool.fallbacks]
            ]
        return table


def pool_name(node):
    return node[0]
