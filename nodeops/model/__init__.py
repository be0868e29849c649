"""The frozen values that every layer shares.

Most are stored in Redis as JSON. A new field needs a default; any other change needs a new store format.
"""

from nodeops.model.findings import Finding, Level
from nodeops.model.jobs import Gres, Job, JobGroup, PlacedJob, Queue, Shape, Wait
from nodeops.model.machines import Failure, FailureKind, Launch, Machine, Status
from nodeops.model.nodes import OUR_MARK, Hardware, Power, SchedulerNode, SchedulerView
from nodeops.model.planning import (
    ALL_POOLS,
    SCHEDULER,
    Alert,
    JobWatch,
    Memory,
    Plan,
    Poll,
    PoolHealth,
    PoolSummary,
    Snapshot,
    Summary,
    provider_poll,
)
from nodeops.model.records import (
    US,
    BlacklistEntry,
    BlacklistKind,
    Cause,
    Event,
    Hold,
    Life,
    Move,
    NodeRecord,
    Rest,
    Shutdown,
    Work,
)

__all__ = [
    "ALL_POOLS",
    "OUR_MARK",
    "SCHEDULER",
    "US",
    "Alert",
    "BlacklistEntry",
    "BlacklistKind",
    "Cause",
    "Event",
    "Failure",
    "FailureKind",
    "Finding",
    "Gres",
    "Hardware",
    "Hold",
    "Job",
    "JobGroup",
    "JobWatch",
    "Launch",
    "Level",
    "Life",
    "Machine",
    "Memory",
    "Move",
    "NodeRecord",
    "PlacedJob",
    "Plan",
    "Poll",
    "PoolHealth",
    "PoolSummary",
    "Power",
    "Queue",
    "Rest",
    "SchedulerNode",
    "SchedulerView",
    "Shape",
    "Shutdown",
    "Snapshot",
    "Status",
    "Summary",
    "Wait",
    "Work",
    "provider_poll",
]
