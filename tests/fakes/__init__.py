"""Stateful clouds on loopback, which the real client libraries talk to."""

from importlib import import_module

CLOUDS = {"gce": "FakeGce", "ec2": "FakeEc2", "azure": "FakeAzure"}


def fake_cloud(name, folder, **callbacks):
    return getattr(import_module(f"tests.fakes.{name}"), CLOUDS[name])(folder, **callbacks)
