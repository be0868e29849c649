from contextlib import ExitStack

import pytest

from tests.fakes import fake_cloud
from tests.fakes.redfish import FakeRedfish


@pytest.fixture
def open_cloud(tmp_path, monkeypatch):
    """Starts the fake of a name, with its test credentials in the environment."""
    with ExitStack() as stack:

        def open_cloud(name):
            cloud = stack.enter_context(fake_cloud(name, tmp_path))
            for variable, value in cloud.environment().items():
                monkeypatch.setenv(variable, value)
            return cloud

        yield open_cloud


@pytest.fixture
def open_redfish(tmp_path):
    with ExitStack() as stack:
        yield lambda nodes, **options: stack.enter_context(FakeRedfish(tmp_path, nodes, **options))
