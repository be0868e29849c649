"""`nodeops up` beside a private OAR, with a power switch made of files."""

import json
import shlex
import subprocess
import sys
from contextlib import contextmanager

import psutil

from nodeops.settings import load_settings
from tests.system.buttons import dashboard
from tests.system.cluster import NODEOPS
from tests.waiting import wait_for
from tests.web.chromium import find_chromium

DASHBOARD = "http://127.0.0.1:8989"
_SWITCH = """\
cd {dir}
echo "$1" >>"switched-$2"
if [ "$1" = off ]; then rm -f "on/$2"; elif [ ! -e "broken-$2" ]; then touch "on/$2" && {boot}; fi
"""
_SETTINGS = """\
cluster = "lab"
state_dir = "state"
poll_interval = 2
lease = 30

[scheduler]
type = "oar"
{scheduler}

[providers.rack]
type = "command"
start = ["{switch}", "on", "{{node}}"]
stop = ["{switch}", "off", "{{node}}"]
list = ["ls", "{dir}/on"]
poll_interval = 3
list_lag = 1
hardware = {hardware}

[pools.main]
provider = "rack"
nodes = "n[1-3]"
demand = "scheduler"
price_per_hour = 0.2
watts = 300
idle_timeout = {idle_timeout}
boot_time = 10
boot_timeout = 10
{pool}
"""


class Service:
    def __init__(self, oar, program=NODEOPS):
        self._oar, self.dir = oar, oar.dir
        self._nodeops = [*program, "--config", str(self.dir / "nodeops.toml")]

    def configure(self, scheduler, nodes_report, auto=False):
        """With `nodes_report`, a node sets itself Alive as it boots. Without, nodeops checks that it is ready.

        With `auto` the nodes are virtual machines, since a server would idle for ten minutes whatever the forecast.
        """
        (self.dir / "on").mkdir(exist_ok=True)
        boot = '/usr/sbin/oarnodesetting -s Alive -h "$2"' if nodes_report else "true"
        switch = self._oar.script("switch", _SWITCH.format(dir=self.dir, boot=boot))
        pool = "" if nodes_report else f'ready = ["test", "-e", "{self.dir}/on/{{node}}"]'
        if auto:
            pool += "\nwait_weight = 100_000"
        policy = {"idle_timeout": '"auto"' if auto else 2, "hardware": json.dumps(not auto)}
        text = _SETTINGS.format(dir=self.dir, switch=switch, scheduler=scheduler, pool=pool, **policy)
        (self.dir / "nodeops.toml").write_text(text)

    @contextmanager
    def running(self):
        with (self.dir / "up.log").open("a") as log:
            argv = [*self._oar.enter, *self._nodeops, "up"]
            process = subprocess.Popen(argv, stdout=log, stderr=log, start_new_session=True)
        try:
            marked = "SELECT 1 FROM resource_logs WHERE attribute = 'nodeops'"
            wait_for(lambda: process.poll() is not None or self._oar.sql(marked), 90, interval=0.5)
            assert process.poll() is None, self._oar.logs()
            yield self
        finally:
            # nsenter passes no signal on.
            for child in psutil.Process(process.pid).children() if process.poll() is None else ():
                child.terminate()
            process.wait(60)
        logs = "".join(file.read_text() for file in self.dir.glob("state/logs/*.log"))
        assert "Traceback" not in logs, logs

    @contextmanager
    def dashboard(self):
        """In a browser that shares OAR's network namespace, since that is where nodeops listens."""
        enter = shlex.join(word for word in self._oar.enter if word not in ("-m", "-i", "-p"))
        program = self._oar.script("chromium", f'exec {enter} {find_chromium()} "$@"')
        settings = load_settings(self.dir / "nodeops.toml")
        wait_for(lambda: self._answers(DASHBOARD), 90, interval=0.5)
        with dashboard(DASHBOARD, settings, program) as opened:
            yield opened

    def _answers(self, url):
        argv = [*self._oar.enter, sys.executable, "-c", f"import requests; requests.get({url!r}, timeout=15)"]
        return subprocess.run(argv, capture_output=True).returncode == 0

    def cli(self, *arguments):
        return self._oar.run(*self._nodeops, *arguments)

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json"))

    def switched(self, node):
        file = self.dir / f"switched-{node}"
        return file.read_text().split() if file.exists() else []

    def is_on(self, node):
        return (self.dir / "on" / node).exists()
