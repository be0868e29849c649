"""What the settings of every provider share."""

from typing import ClassVar

from nodeops.settings.values import Duration, Interval, Section


class ProviderBase(Section):
    # A cloud makes a new machine for each boot. Otherwise one server is switched on and off, so a late
    # command would hit its next life.
    is_cloud: ClassVar[bool] = True
    # What a pool's `launch` table must hold.
    launch_type: ClassVar[type[Section]] = Section
    # The most nodes in one start or stop.
    batch_size: ClassVar[int] = 500

    poll_interval: Interval = 15
    timeout: Interval = 60
    list_lag: Duration = 60

    def check_pool(self, name: str, nodes: tuple[str, ...]) -> None:
        """Raise ValueError if this provider could not serve such a pool."""
