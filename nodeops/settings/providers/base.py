"""What the settings of every provider share."""

from typing import Any, ClassVar

from nodeops.settings.values import Duration, Interval, Section

# One call to a provider begins requests or commands for at most this long. What is left waits for the next call.
CALL_SECONDS = 25
_SHORTEST_CALL_SECONDS = 5


class ProviderBase(Section):
    # A cloud makes a new machine, with a new id, for each boot. Otherwise the same server is switched on and off,
    # so a stop that is delayed could hit it after its next boot.
    is_cloud: ClassVar[bool] = True
    # One request creates all the machines of a launch, so it can only be replayed for all of them.
    creates_in_bulk: ClassVar[bool] = False
    # Only where one request makes a whole batch or nothing. Several could leave a job with a part of its machines.
    jobs_share_launches: ClassVar[bool] = False
    # It can tell for a while why a machine that has left its list ended.
    remembers_ended_machines: ClassVar[bool] = False
    # It lists a machine while the create is under way, and may then remove it again.
    rolls_back_creates: ClassVar[bool] = False
    # What a pool's `launch` table must hold.
    launch_type: ClassVar[type[Section]] = Section
    # The most nodes in one start or stop.
    batch_size: ClassVar[int] = 500

    poll_interval: Interval = 15
    timeout: Interval = 60
    list_lag: Duration = 60
    missing_timeout: Duration = 120

    @property
    def is_hardware(self) -> bool:
        """Whether a node's next machine is the same server, so that a failure would only repeat."""
        return False

    @property
    def has_console(self) -> bool:
        """Whether its adapter can read what a machine has printed on its console."""
        return False

    @property
    def stop_grace(self) -> float:
        """How long a server has to shut itself down before it is stopped again, by force."""
        return 0

    @property
    def call_seconds(self) -> float:
        """For how long one call may begin requests. A short `timeout` lowers it, and so the wait after a crash."""
        return min(CALL_SECONDS, max(self.timeout, _SHORTEST_CALL_SECONDS))

    @property
    def in_flight_seconds(self) -> float:
        """For how long after a start or stop is called it may still take effect."""
        return self.call_seconds + self.timeout

    def asks_for_closeness(self, launch: dict[str, Any]) -> bool:
        """Whether a pool's `launch` has something that works only within a zone, such as a placement group."""
        return False

    def zone_count(self, launch: dict[str, Any]) -> float:
        """Among how many zones, at most, a pool's `launch` lets it choose. Infinite if the cloud chooses."""
        return 1

    def check_pool(self, name: str, nodes: tuple[str, ...]) -> None:
        """Raise ValueError if this provider could not serve such a pool."""
