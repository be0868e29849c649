"""Azure virtual machines, through Resource Manager."""

from nodeops.providers.azure.provider import AzureProvider

__all__ = ["AzureProvider"]
