import pytest
from click.testing import CliRunner

from nodeops.cli.root import root
from tests.web.seeded import Seeded


@pytest.fixture
def lab(tmp_path, redis_url):
    return Seeded(tmp_path, redis_url)


@pytest.fixture
def nodeops(lab):
    """Call it with a command line."""
    runner = CliRunner(env={"SUDO_USER": "ops"}, catch_exceptions=False)
    return lambda *arguments: runner.invoke(root, ["--config", str(lab.file), *arguments])
