"""A real OAR 2 with three nodes, in namespaces of its own: it sees only loopback, and changes no host file."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import psutil

import nodeops
from tests.waiting import wait_for

NODES = ("n1", "n2", "n3")
STANDBY = 2147483646
_SHOWN = (sys.base_prefix, sysconfig.get_path("purelib"), Path(nodeops.__file__).parent.parent)
_CONF = """\
DB_TYPE="Pg"
DB_HOSTNAME="127.0.0.1"
DB_PORT="5432"
DB_BASE_NAME="oar"
DB_BASE_LOGIN="oar"
DB_BASE_PASSWD="oar"
DB_BASE_LOGIN_RO="oar_ro"
DB_BASE_PASSWD_RO="oar_ro"
SERVER_HOSTNAME="127.0.0.1"
SERVER_PORT="6666"
OARSUB_DEFAULT_RESOURCES="/resource_id=1"
OARSUB_NODES_RESOURCES="network_address"
LOG_LEVEL="2"
LOG_FILE="{dir}/oar.log"
OAR_RUNTIME_DIRECTORY="/var/lib/oar"
DEPLOY_HOSTNAME="127.0.0.1"
COSYSTEM_HOSTNAME="127.0.0.1"
DETACH_JOB_FROM_SERVER="1"
OPENSSH_CMD="/usr/bin/ssh -p 6667 -e none"
FINAUD_FREQUENCY="0"
PINGCHECKER_SENTINELLE_SCRIPT_COMMAND="/usr/lib/oar/sentinelle.pl -t 30 -w 20"
SCHEDULER_TIMEOUT="30"
SCHEDULER_MIN_TIME_BETWEEN_2_CALLS="0"
SCHEDULER_RESOURCE_ORDER="state_num ASC, network_address ASC, resource_id ASC"
ENERGY_SAVING_INTERNAL="no"
SCHEDULER_NODE_MANAGER_IDLE_TIME="1"
SCHEDULER_NODE_MANAGER_SLEEP_TIME="10"
SCHEDULER_NODE_MANAGER_WAKEUP_TIME="10"
SCHEDULER_NODE_MANAGER_WAKE_UP_CMD="{dir}/bin/nodeops hook wake"
SCHEDULER_NODE_MANAGER_SLEEP_CMD="{dir}/bin/nodeops hook sleep"
"""
_HOOK = """\
export PYTHONHOME=/run/shown/1 LD_LIBRARY_PATH=/run/shown/1/lib PYTHONPATH={path}
said=$(/run/shown/1/bin/python{0}.{1} -m nodeops --config {dir}/nodeops.toml "$@" 2>&1)
echo "$(id -un) $* exited $? saying [$said]" >>{dir}/hooks.log
"""


def obstacle():
    """Why OAR cannot run here, or None."""
    if os.geteuid():
        return "a private OAR needs root"
    if not Path("/usr/sbin/Almighty").exists():
        return "OAR 2 is not installed; `make test` installs it"
    tried = subprocess.run(["unshare", "-mnipf", "--mount-proc", "true"], capture_output=True, text=True)
    return f"a private OAR needs namespaces: {tried.stderr.strip()}" if tried.returncode else None


class PrivateOar:
    """`bin` holds OAR's commands for use from outside the namespaces."""

    def __enter__(self):
        self.dir = Path(tempfile.mkdtemp(prefix="oar-"))
        self.dir.chmod(0o755)
        self.bin, self.conf = self.dir / "bin", self.dir / "etc/oar.conf"
        for folder in (self.bin, self.conf.parent):
            folder.mkdir()
        self.conf.write_text(_CONF.format(dir=self.dir))
        self.call_hooks_from("/run/shown/3:/run/shown/2")
        (self.dir / "hooks.log").touch()
        (self.dir / "hooks.log").chmod(0o666)
        bringup = ["bash", Path(__file__).with_name("bringup.sh"), self.dir, *_SHOWN]
        with (self.dir / "bringup.log").open("w") as log:
            self._holder = subprocess.Popen(
                ["unshare", "-mnipf", "--mount-proc", "--kill-child", *bringup],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
                # Linux shares the CPU out by session, and pytest's holds every worker.
                start_new_session=True,
            )
        try:
            wait_for(lambda: (self.dir / "ready").exists() or self._holder.poll() is not None, 120)
            assert self._holder.poll() is None, self.logs()
            first = psutil.Process(self._holder.pid).children()[0].pid
            self.enter = ["nsenter", "-t", str(first), "-m", "-n", "-i", "-p"]
            for folder, programs in {"bin": "oarnodes oarstat", "sbin": "oarnodesetting oarproperty"}.items():
                for program in programs.split():
                    self.script(program, f'exec {shlex.join(self.enter)} /usr/{folder}/{program} "$@"')
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        # The kernel ends every process in the namespace along with its first.
        self._holder.stdin.close()
        try:
            self._holder.wait(30)
        finally:
            self._holder.kill()
            shutil.rmtree(self.dir, ignore_errors=True)

    def script(self, name, text):
        path = self.bin / name
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return str(path)

    def call_hooks_from(self, python_path):
        self.script("nodeops", _HOOK.format(*sys.version_info, dir=self.dir, path=python_path))

    def run(self, *argv):
        done = subprocess.run([*self.enter, *argv], capture_output=True, text=True, timeout=90)
        assert not done.returncode, f"{argv} exited {done.returncode}: {done.stdout}{done.stderr}"
        return done.stdout

    def sql(self, query):
        return self.run("/run/psql", "-h", "127.0.0.1", "-U", "oar", "-qAt", "-c", query).splitlines()

    def set(self, node, *arguments):
        self.run("/usr/sbin/oarnodesetting", "-h", node, *arguments)
        # OAR changes the state, and only then clears the request. It would clear a new one that came in between.
        wait_for(lambda: self.node(node, "next_state") == "UnChanged", 120, interval=0.2)

    def node(self, name, columns="state, drain, available_upto"):
        """Such as ``Absent|NO|0``; its cores must agree."""
        return " or ".join(
            self.sql(f"SELECT DISTINCT {columns} FROM resources WHERE network_address = '{name}'")
        )

    def events(self, node):
        return self.sql(
            "SELECT type FROM event_logs JOIN event_log_hostnames USING (event_id)"
            f" WHERE hostname = '{node}' ORDER BY event_id"
        )

    def submit(self, node=None, *options, resources="nodes=1"):
        """A job that runs until ``finish(job)``."""
        script = f"touch began-$OAR_JOB_ID; until [ -e {self.dir}/finish-$OAR_JOB_ID ]; do sleep 0.3; done"
        on_node = ("-p", f"network_address='{node}'") if node else ()
        user = ("runuser", "-u", "submitter", "--", "env", "-C", f"{self.dir}/jobs", f"PWD={self.dir}/jobs")
        said = self.run(*user, "oarsub", "-l", f"{resources},walltime=0:10", *on_node, *options, script)
        return re.search(r"OAR_JOB_ID=(\d+)", said)[1]

    def job_state(self, job):
        return self.sql(f"SELECT state FROM jobs WHERE job_id = {job}")[0]

    def wait_running(self, job):
        began = self.dir / f"jobs/began-{job}"
        wait_for(lambda: began.exists() or self.job_state(job) == "Error", 120, interval=0.5)
        assert began.exists(), self.run("oarstat", "-f", "-j", job)

    def finish(self, job):
        (self.dir / f"finish-{job}").touch()
        wait_for(lambda: self.job_state(job) in ("Terminated", "Error"), 120, interval=0.5)
        assert self.sql(f"SELECT state, exit_code FROM jobs WHERE job_id = {job}") == ["Terminated|0"]

    def logs(self):
        files = [self.dir / f"{name}.log" for name in ("bringup", "hooks", "oar", "up")]
        files = [file for file in files if file.exists()]
        return "\n".join(f"--- {file.name}\n{file.read_text(errors='replace')[-3000:]}" for file in files)
