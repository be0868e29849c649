"""The settings file as a whole."""

import hashlib
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import quote
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, field_validator, model_validator

from nodeops.errors import UnknownName
from nodeops.formats import hostlist
from nodeops.formats.durations import duration
from nodeops.host.logs import LogFormat
from nodeops.settings.budgets import Budget
from nodeops.settings.ledger_url import checked_ledger_url
from nodeops.settings.notify import Endpoint
from nodeops.settings.pools import Pool
from nodeops.settings.providers import ProviderBase
from nodeops.settings.redis_url import checked_redis_url
from nodeops.settings.schedulers import SchedulerBase, SlurmSettings
from nodeops.settings.values import Count, Duration, FilePath, Interval, Label, Price, Section, like
from nodeops.settings.web import Web

# How many starts and stops one provider may run at once. The provider worker has one process more, for its poll.
CALLS_PER_PROVIDER = 4
_LONGEST_SOCKET_PATH = 100
_SHORTEST_RETENTION_DAYS = 32


class Limits(Section):
    max_nodes: Count | None = None
    max_price_per_hour: Price | None = None
    max_unhealthy_share: Annotated[float, Field(ge=0, le=1)] = 0.25
    max_blacklisted: Count = 50


class PolicySettings(Section):
    cancel_impossible_jobs: bool = False
    set_weights: bool = True
    keep_places: bool = True
    boot_for_reservations: bool = True
    job_start_timeout: Interval = 300
    widen_after: Interval = 60
    max_extra_nodes: Count = 64
    max_unused_tries: Annotated[int, Field(ge=1)] = 3
    unused_boot_backoff: Interval = 600
    pool_rest: Interval = 120
    breaker_failures: Annotated[int, Field(ge=1)] = 3
    breaker_retry: Interval = 600
    stray_grace: Duration = 300
    max_requeues: Count = 5
    notify_after: Duration = 60
    notify_ended_after: Duration = 300


class Settings(Section):
    cluster: Label
    state_dir: FilePath = Path("/var/lib/nodeops")
    redis_url: Annotated[str | None, Field(repr=False)] = None
    dry_run: bool = False
    poll_interval: Interval = 5
    stale_after: Interval = 120
    lease: Annotated[Duration, Field(ge=2)] = 20
    log_format: LogFormat = "text"
    timezone: str = "UTC"
    currency: Annotated[str, like(r"[^\s\x00-\x1f\x7f-\x9f]{0,8}", '"EUR" or "$"')] = ""
    ledger_url: Annotated[str | None, Field(repr=False)] = None
    ledger_retention: Duration = 400 * 86400
    web: Web = Web()
    limits: Limits = Limits()
    policy: PolicySettings = PolicySettings()
    scheduler: SchedulerBase = SlurmSettings()
    providers: dict[Label, ProviderBase] = {}
    pools: dict[Label, Pool] = {}
    budgets: dict[Label, Budget] = {}
    notify: dict[Label, Endpoint] = {}
    path: Path = Path()  # of the file itself; set by the loader
    _source: str = ""

    @field_validator("redis_url")
    @classmethod
    def _is_a_redis_url(cls, url: str | None) -> str | None:
        return None if url is None else checked_redis_url(url)

    @field_validator("ledger_url")
    @classmethod
    def _is_a_ledger_url(cls, url: str | None) -> str | None:
        return None if url is None else checked_ledger_url(url)

    @field_validator("ledger_retention")
    @classmethod
    def _covers_a_month(cls, seconds: float) -> float:
        if seconds < _SHORTEST_RETENTION_DAYS * 86400:
            raise ValueError(f'must be at least "{_SHORTEST_RETENTION_DAYS}d", to cover a month\'s budget')
        return seconds

    @field_validator("timezone")
    @classmethod
    def _is_a_time_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError, RecursionError):
            # zoneinfo treats the name as a path, so a bad one fails in many ways.
            raise ValueError(
                f'unknown time zone {name[:60]!r}; write a name such as "Europe/Paris" or "UTC"'
            ) from None
        return name

    @model_validator(mode="after")
    def _polls_keep_up(self) -> Self:
        slowest = max([self.poll_interval, *(each.poll_interval for each in self.providers.values())])
        if self.stale_after <= slowest:
            raise ValueError(
                f"stale_after must be longer than the slowest poll_interval, {duration(slowest)}"
            )
        return self

    @property
    def source(self) -> str:
        """The file, as it was read."""
        return self._source

    @property
    def digest(self) -> str:
        return hashlib.sha256(self._source.encode()).hexdigest()[:16]

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @cached_property
    def pool_of(self) -> dict[str, str]:
        """The name of each managed node's pool."""
        return {node: name for name, pool in self.pools.items() for node in pool.nodes}

    def sort_nodes(self, names: list[str]) -> None:
        """Put managed nodes in the order in which the settings name them."""
        names.sort(key=self._position_of.__getitem__)

    @cached_property
    def _position_of(self) -> dict[str, int]:
        return {node: position for position, node in enumerate(self.pool_of)}

    @cached_property
    def scheduler_chosen(self) -> frozenset[str]:
        """The nodes of the pools with `demand = "scheduler"`."""
        return frozenset(
            node for pool in self.pools.values() if pool.scheduler_chooses for node in pool.nodes
        )

    def require_nodes(self, names: Iterable[str]) -> None:
        """Raise UnknownName unless every one is in a pool."""
        if unknown := [name for name in names if name not in self.pool_of]:
            shown = hostlist.abridged(unknown) if len(unknown) > 1 else repr(unknown[0])
            raise UnknownName(f"no pool has the node {shown}")

    def provider_of(self, pool: str) -> ProviderBase:
        return self.providers[self.pools[pool].provider]

    @property
    def namespace(self) -> str:
        """The name in our keys and queues in Redis. A dry run shares none with a real service."""
        return f"{self.cluster}:dry-run" if self.dry_run else self.cluster

    @property
    def token_file(self) -> Path:
        return self.web.token_file or self.state_dir / "token"

    @property
    def ledger_file(self) -> Path | None:
        """The SQLite file, or None if the ledger is in PostgreSQL. A dry run always has a file of its own."""
        if self.dry_run:
            return self.state_dir / f"{self.cluster}.dry-run.ledger.sqlite"
        return None if self.ledger_url else self.state_dir / f"{self.cluster}.ledger.sqlite"

    @property
    def redis_socket(self) -> Path:
        """Where the private Redis listens."""
        path = self.state_dir / "redis" / "redis.sock"
        if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH:
            return path
        return Path("/tmp", f"nodeops-{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}", "redis.sock")

    @property
    def redis_address(self) -> str:
        return self.redis_url or f"unix://{quote(str(self.redis_socket))}"

    @property
    def plan_queue(self) -> str:
        return f"nodeops.{self.cluster}.plan"

    @property
    def provider_queue(self) -> str:
        return f"nodeops.{self.cluster}.providers"

    @property
    def provider_processes(self) -> int:
        """The size of the provider worker. It is large enough that providers that hang cannot block another."""
        return max(len(self.providers), 1) * (CALLS_PER_PROVIDER + 1)
