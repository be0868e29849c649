"""Azure on loopback: Resource Manager, and the logins that lead to it."""

from tests.fakes.azure.manager import FakeAzure

__all__ = ["FakeAzure"]
