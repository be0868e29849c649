"""The cluster under test: the rig with separate hosts and slurmdbd, a fake EC2 and a power switch."""

import shlex
import shutil
import threading
import time
from contextlib import closing, contextmanager, suppress
from functools import partial

import requests

from nodeops.host.programs import find_program
from tests.chaos.disks import small_disk
from tests.chaos.pools import ORDINARY_NODES
from tests.chaos.redis_group import RedisGroup
from tests.chaos.service import Service
from tests.chaos.settings import HostSettings, first_settings, pool_tables
from tests.chaos.traps import Traps
from tests.postgresql import PrivatePostgresql
from tests.system.site import rig

BARRED_ACCOUNT = "barred"
_CONF = [
    # A requeued job waits for this long, by default two minutes.
    "AuthInfo=cred_expire=20",
    "SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=2",
    "MessageTimeout=5",
    # Only this frees the job of a machine that was preempted while Redis lost its data.
    "SlurmdTimeout=90",
]
# The cloud's machines run on the same switch.
_ONLY_SERVERS = """\
on=$("$@") || exit
for node in $on; do case $node in *rack*) echo "$node" ;; esac; done
"""


class Ended(Exception):
    """The run is over."""


class ChaosSite:
    def __init__(self):
        self.ended = threading.Event()
        self.losses = []  # when Redis may have lost data, as (since, until)
        self.submitted = set()  # the jobs that must run to their end
        self.preempted = set()  # the ids of machines
        # Held while Redis loses data, and while a state_dir is full and so could not show such a loss.
        self.last_writes = threading.Lock()
        self.redis_is_struck = threading.Lock()

    def pause(self, seconds):
        if self.ended.wait(seconds):
            raise Ended

    def within(self, seconds, condition, every=0.1):
        """The condition's value, as soon as it is true or the time is up."""
        deadline = time.monotonic() + seconds
        while not (value := condition()) and time.monotonic() < deadline:
            self.pause(every)
        return value

    def slurm(self, *argv, env=None):
        """Run a client, and again while slurmctld is away."""
        for _ in range(60):
            done = self.cluster.slurm.run(*argv, check=False, env=env)
            if not done.returncode:
                return done.stdout.strip()
            self.pause(0.5)
        raise AssertionError(f"{shlex.join(argv)}: {done.stderr}")

    def ask(self, method, path):
        """The API's status, or None if the web or Redis is down."""
        with suppress(requests.RequestException):
            status = self.cluster.api(method, path).status_code
            return status if status < 500 else None
        return None

    def insist(self, method, path):
        status = self.within(120, lambda: self.ask(method, path), 0.3)
        assert status, f"the API did not answer {method} {path} in two minutes"
        return status

    def machines_on(self):
        return self.cluster.power.machines()

    def is_on(self, node):
        return node in self.machines_on()

    def keep_logs(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        slurm = self.cluster.slurm.dir
        files = [*self.service.logs(), *slurm.glob("*.log"), slurm / "power" / "journal.jsonl"]
        for file in filter(lambda file: file.exists(), [*files, *self.cluster.dir.glob("*.log")]):
            shutil.copy(file, folder)
        (folder / "state.txt").write_text(self.cluster.dump())

    @contextmanager
    def built_on(self, cluster):
        """Adds to the rig all but nodeops's processes."""
        self.cluster, self.cloud = cluster, cluster.clouds["ec2"]
        # With the search behind, only the idempotency key can tell a replay from a new request.
        self.cloud.search_lag = 30
        self.traps = Traps(cluster.dir / "traps")
        _name_the_ordinary_nodes(cluster)
        cluster.configure({"providers.cmd": _wrap_programs(cluster, self.traps)})
        with (
            RedisGroup() as self.redis,
            PrivatePostgresql() as self.database,
            small_disk(cluster.dir / "logs", 32) as self.log_disk,
            small_disk(cluster.dir / "a" / "state", 2) as state_a,
            small_disk(cluster.dir / "b" / "state", 2) as state_b,
        ):
            self.settings = HostSettings(cluster, {"a": state_a, "b": state_b})
            self.settings.change(first_settings(self.cloud, self.redis.url(), self.database.url()))
            yield


@contextmanager
def chaos_site(env):
    """`env` is added to the environment of nodeops."""
    site = ChaosSite()
    with rig.site(pool_tables(), accounting=True, conf=_CONF, start=False, prepare=site.built_on) as cluster:
        cluster.slurm.add_account(BARRED_ACCOUNT, "GrpTRES=mem=200")
        with closing(Service(site.settings, site.log_disk, cluster.env | env)) as site.service:
            cluster.wait(cluster.healthy, 240)
            yield site


def _name_the_ordinary_nodes(cluster):
    """A node whose name resolves is an ordinary one."""
    with cluster.hosts.open("a") as hosts:
        for number, node in enumerate(ORDINARY_NODES, 10):
            address = cluster.fixed_addresses[node] = f"10.77.0.{number}"
            print(address, node, file=hosts)
            (cluster.slurm.dir / "addresses" / node).write_text(address)


def _wrap_programs(cluster, traps):
    """Each call passes the cluster's gates, and then the traps. Returns the power switch's settings."""
    power, find = cluster.power, partial(find_program, path=cluster.slurm.env["PATH"])
    programs = {
        "scontrol": [find("scontrol")],
        "squeue": [find("squeue")],
        "start": power.start[:-1],
        "stop": power.stop[:-1],
        "list": ["sh", "-c", _ONLY_SERVERS, "list", *power.list],
    }
    wrapped = {name: cluster.gates.wrap(name, traps.wrap(name, *argv)) for name, argv in programs.items()}
    return {
        "type": "command",
        "start": [wrapped["start"], "{node}"],
        "stop": [wrapped["stop"], "{node}"],
        "list": [wrapped["list"]],
        "hardware": False,
    }
