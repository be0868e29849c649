"""What needs an operator's attention."""

from enum import StrEnum

from msgspec import Struct


class AlertKind(StrEnum):
    """The values appear in JSON and as a label of `nodeops_alerts`, so they keep their spelling."""

    # The data
    STALE_DATA = "blind"  # the scheduler or a provider cannot be read, so nothing starts or stops
    MISSING_FROM_LIST = "list"  # a provider's list has lost several booting machines
    PASSWORD = "password"  # some BMCs have refused it
    SETTINGS = "settings"
    MIRROR = "mirror"  # the copy of holds, pauses and the blacklist cannot be written
    LEDGER = "ledger"  # its database cannot be written
    NOTIFY = "notify"  # an endpoint does not take our messages

    # A pool
    BREAKER = "breaker"
    BACKOFF = "capacity"
    QUOTA = "quota"
    TOO_FEW_NODES = "short"  # for min_nodes, spare_nodes or a keep-alive rule

    # Nodes
    BLACKLIST = "blacklist"
    BLACKLIST_FULL = "blacklist full"
    KEPT = "kept"  # a machine whose boot failed is left on by keep_failed
    TOO_MANY_DEAD = "unhealthy"
    SLOW_DRAIN = "drain"
    CANNOT_PARK = "parking"
    OVERDUE = "overdue"  # a start or a stop has waited too long
    UNTAGGED = "adopt"  # up on an instance that another manager made

    # Jobs and money
    STUCK_JOB = "stuck"
    SHARED_LIMIT = "shared limit"  # a job has nodes of several pools that together exceed it
    UNUSED_BOOTS = "unused boots"
    WASTE = "waste"
    MAINTENANCE = "maintenance"  # empty machines cost money under a reservation for maintenance
    BUDGET_FORECAST = "budget forecast"  # it passes the amount
    BUDGET_LOW = "budget low"  # 80% is spent
    BUDGET_SPENT = "budget spent"


class Alert(Struct, frozen=True, omit_defaults=True):
    kind: AlertKind
    text: str
    pool: str = ""
    # Such as a budget's name. Alerts of one kind, pool and subject are one trouble, which is notified once.
    subject: str = ""

    @property
    def sentence(self) -> str:
        is_named = not self.pool or f"pool {self.pool}" in self.text
        return self.text if is_named else f"pool {self.pool}: {self.text}"
