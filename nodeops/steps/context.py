"""What a step works with."""

from functools import cached_property

from nodeops.providers import Provider, open_provider
from nodeops.schedulers import Scheduler, open_scheduler
from nodeops.settings import Settings
from nodeops.store import Store


class Context:
    """One for each process: adapters keep connections and caches, and are not safe to share between threads."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings)
        self._providers: dict[str, Provider] = {}

    @cached_property
    def scheduler(self) -> Scheduler:
        return open_scheduler(self.settings)

    def provider(self, name: str) -> Provider:
        if name not in self._providers:
            self._providers[name] = open_provider(self.settings, name, self.store.window)
        return self._providers[name]
