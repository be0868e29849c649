import os
import subprocess
import sys

import pytest

from nodeops.sandbox import PrivateRedis
from tests.web.seeded import Seeded


@pytest.fixture
def lab(tmp_path, redis_url):
    return Seeded(tmp_path, redis_url)


@pytest.fixture
def run_with_app(lab):
    """Runs code in a process of its own, since importing `tasks` reads the settings and changes Celery's globals."""

    def run(code):
        environment = os.environ | {"NODEOPS_CONFIG": str(lab.file)}
        argv = [sys.executable, "-c", f"import tasks\n{code}"]
        done = subprocess.run(argv, env=environment, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture(scope="module")
def redis():
    with PrivateRedis() as server:
        yield server
