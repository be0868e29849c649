import os
from pathlib import Path

import pytest
import redis

from nodeops.sandbox import Ports, PrivateRedis
from tests.guard import loopback_guard


def pytest_configure():
    loopback_guard.install()
    guard = str(Path(loopback_guard.__file__).parent)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [guard, os.environ.get("PYTHONPATH")]))
    for name in list(os.environ):
        # A proxy on loopback would carry a request past the guard; the others point at a real service.
        if name.lower().endswith("_proxy") or name in ("NODEOPS_CONFIG", "CELERY_BROKER_URL"):
            del os.environ[name]


@pytest.fixture(scope="session")
def shared_redis():
    with PrivateRedis() as server:
        yield server


@pytest.fixture
def redis_url(shared_redis):
    """An empty, real Redis. A test that stops or kills Redis takes a PrivateRedis of its own."""
    with redis.Redis.from_url(shared_redis.url) as client:
        client.flushall()
    return shared_redis.url


@pytest.fixture
def free_port():
    """Call it for a port that no test running beside this one will get."""
    with Ports() as ports:
        yield ports.take
