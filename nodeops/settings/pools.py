"""The `[pools.NAME]` tables."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from nodeops.settings.values import (
    BootTimeout,
    BootTimeouts,
    Command,
    Count,
    Duration,
    Interval,
    NodeNames,
    Price,
    Section,
)


class Pool(Section):
    provider: str
    nodes: NodeNames
    demand: Literal["queue", "scheduler"] = "queue"
    exclusive: bool = False
    price_per_hour: Price = 0
    max_nodes: Count | None = None
    min_nodes: Count = 0
    spare_nodes: Count = 0
    idle_timeout: Duration = 300
    boot_timeout: BootTimeouts = BootTimeout((1,), (900,))
    stop_timeout: Interval = 600
    shutdown_windows: list[Annotated[float, Field(ge=0)]] | None = None
    ready: Command | None = None
    ready_timeout: Interval = 120
    launch: dict[str, Any] = {}

    @property
    def most(self) -> int:
        """The most machines that the pool may have."""
        return len(self.nodes) if self.max_nodes is None else min(self.max_nodes, len(self.nodes))

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for key, count in (("min_nodes", self.min_nodes), ("spare_nodes", self.spare_nodes)):
            if count > self.most:
                raise ValueError(f"{key} is {count}, but nodes and max_nodes allow only {self.most}")
        if self.shutdown_windows is not None and not any(self.shutdown_windows[1::2]):
            raise ValueError(
                "shutdown_windows never opens; write minutes closed, open, ..., such as [54, 5, 1]"
            )
        if self.exclusive and self.demand != "scheduler":
            raise ValueError('exclusive needs demand = "scheduler"')
        if self.ready and self.demand == "scheduler":
            raise ValueError(
                'ready needs demand = "queue": the scheduler starts a job as soon as its nodes join'
            )
        return self
