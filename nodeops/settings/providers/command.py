from typing import Annotated, ClassVar, Literal

from pydantic import Field

from nodeops.settings.providers.base import ProviderBase
from nodeops.settings.values import Command, Duration, Interval


class CommandSettings(ProviderBase):
    is_cloud: ClassVar[bool] = False

    type: Literal["command"]
    start: Command
    stop: Command
    list: Command | None = None
    max_parallel: Annotated[int, Field(ge=1, le=1000)] = 20
    timeout: Interval = 120
    list_lag: Duration = 10
    hardware: bool = True

    @property
    def is_hardware(self) -> bool:
        return self.hardware
