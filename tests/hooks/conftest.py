import subprocess
import sys

import pytest

from nodeops.settings import load_settings
from tests.hooks.rig import write_script

SETTINGS = """
cluster = "lab"
state_dir = "."
{top}
[scheduler]
conf = "slurm.conf"
bin_dir = "."
[providers.rack]
type = "command"
start = ["true"]
stop = ["true"]
[pools.cloud]
provider = "rack"
nodes = "c[1-99]"
demand = "scheduler"
boot_timeout = {boot_timeout}
[pools.once]
provider = "rack"
nodes = ["x1", "x[2-3]"]
demand = "scheduler"
exclusive = true
[pools.static]
provider = "rack"
nodes = "s[1-2]"
"""


class Site:
    """A settings file, and hooks that are started as Slurm starts them: bare, with no standard streams."""

    def __init__(self, folder):
        self.folder, self.config = folder, folder / "nodeops.toml"
        self.started = []
        (folder / "slurm.conf").touch()
        self.configure()

    def configure(self, redis_url=None, boot_timeout=60):
        top = f'redis_url = "{redis_url}"' if redis_url else ""
        self.config.write_text(SETTINGS.format(top=top, boot_timeout=boot_timeout))
        self.settings = load_settings(self.config)

    def start(self, *arguments, stdin=None, **variables):
        command = [sys.executable, "-m", "nodeops", "--config", self.config, "hook", *arguments]
        closing = f'unset PATH; exec "$@" >&- 2>&- {"" if stdin else "<&-"}'
        env = {"NODEOPS_HOOK_LOG": self.folder / "log", **variables}
        self.started.append(
            subprocess.Popen(["/bin/sh", "-c", closing, "sh", *command], env=env, stdin=stdin)
        )
        return self.started[-1]

    def run(self, *arguments, **variables):
        assert self.start(*arguments, **variables).wait(20) == 0

    def log(self):
        return (self.folder / "log").read_text() if (self.folder / "log").exists() else ""

    def program(self, name, body):
        write_script(self.folder / name, f"cd {self.folder}\n{body}")


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    for process in site.started:
        process.kill()
        process.wait()
