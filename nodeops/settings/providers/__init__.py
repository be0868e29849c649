"""The `[providers.NAME]` tables, by their `type`."""

from nodeops.settings.providers.base import ProviderBase
from nodeops.settings.providers.command import CommandSettings

PROVIDER_TYPES: dict[str, type[ProviderBase]] = {
    "command": CommandSettings,
}

__all__ = ["PROVIDER_TYPES", "ProviderBase"]
