"""A cluster that is like a real site: separate hosts, new addresses at each boot, and no DNS.

Its slurm.conf is what `nodeops slurm-conf` prints, plus the lines that the manual gives.
"""

import re
import subprocess
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from nodeops.host.programs import find_program
from tests.fakes import fake_cloud
from tests.system.cluster import Cluster
from tests.system.site import network
from tests.system.site.slurm import AccountedSiteSlurm, SiteSlurm

MANUAL = Path(__file__).parents[3] / "docs" / "slurm.md"
HARDWARE = {"cpus": 1, "memory": 500}
# A site's own scripts. `start` gives each machine a new address, and `list` prints it.
_START = """\
cd "$1" || exit 1
echo "10.77.255.$(flock boots sh -c 'echo >>boots; wc -l <boots')" >"addresses/$2"
shift 2
exec "$@"
"""
_LIST = """\
folder=$1
shift
names=$("$@") || exit 1
for node in $names; do
    case $node in cmd*) echo "$node $(cat "$folder/addresses/$node")" ;; esac
done
"""


@contextmanager
def site(pools, *, accounting=False, conf=(), start=True, prepare=nullcontext):
    """`pools` are the settings of pools, whose provider is gce, ec2, azure or cmd. Names at cmd begin with cmd.

    `conf` has more lines for slurm.conf. The cluster gains `clouds`, by name, and `hosts`, its /etc/hosts.
    A cloud's machine gets a new address, unless its node is in the cluster's `fixed_addresses`.
    `prepare(cluster)` is a context manager. It is entered before slurm.conf is printed from the settings.
    """
    nodes = ",".join(pool["nodes"] for pool in pools.values())
    with ExitStack() as stack:
        hosts = stack.enter_context(network.private_network())
        slurm = (AccountedSiteSlurm if accounting else SiteSlurm)(nodes)
        cluster = stack.enter_context(Cluster(slurm=slurm, start=False))
        cluster.hosts, cluster.clouds, cluster.fixed_addresses = hosts, {}, {}
        providers, addresses = {}, network.new_addresses()
        for name in {pool["provider"] for pool in pools.values()}:
            if name == "cmd":
                providers[name] = _command_provider(slurm)
            else:
                cloud = cluster.clouds[name] = stack.enter_context(_cloud(name, cluster, addresses))
                providers[name] = cloud.provider_settings() | {
                    "poll_interval": 3,
                    "list_lag": 4,
                    "timeout": 10,
                }
        stack.callback(cluster.down)
        tables = {name: _pool(pool, cluster) for name, pool in pools.items()}
        cluster.configure({"providers": providers, "pools": tables})
        stack.enter_context(prepare(cluster))

        scripts = ["--write-scripts", cluster.dir / "hooks"] if cluster.settings.scheduler_chosen else []
        printed = cluster.cli("slurm-conf", *scripts).stdout.splitlines()
        slurm.start_with(_replacing(printed, [*documented_lines(), *conf]))
        # Slurm ignores a slurmd that starts in the second of its request. No real machine boots that fast.
        cluster.power.delay_boot(1.1)
        if start:
            cluster.up()
        yield cluster


def documented_lines():
    section = MANUAL.read_text().partition("## Machines whose address changes")[2]
    return re.search(r"```\n(.*?)```", section, re.DOTALL)[1].splitlines()


def _replacing(lines, later):
    keys = {line.partition("=")[0] for line in later}
    return [line for line in lines if line.partition("=")[0] not in keys] + later


@contextmanager
def _cloud(name, cluster, addresses):
    def boot(node):
        machine = cloud.made[-1]
        machine.address = cluster.fixed_addresses.get(node, machine.address)
        cluster.slurm.boot(node, machine.address)

    with fake_cloud(name, cluster.dir, on_boot=boot, on_stop=cluster.power.off) as cloud:
        cloud.next_address = lambda: next(addresses)
        cluster.env |= cloud.environment()
        yield cloud


def _command_provider(slurm):
    power = slurm.power
    return {
        "type": "command",
        "start": ["sh", "-c", _START, "start", slurm.dir, "{node}", *power.start],
        "stop": power.stop,
        "list": ["sh", "-c", _LIST, "list", slurm.dir, *power.list],
        "hardware": False,
        "poll_interval": 3,
        "list_lag": 1,
    }


def _pool(pool, cluster):
    cloud = cluster.clouds.get(pool["provider"])
    return HARDWARE | ({"launch": cloud.launch_settings()} if cloud else {}) | pool


def address_of(cluster, node):
    """As slurmctld has it."""
    return re.search(r"NodeAddr=(\S+)", cluster.slurm.run("scontrol", "-a", "show", "node", node).stdout)[1]


def flags(cluster, node):
    return cluster.slurm.node_state(node) - {"NOT_RESPONDING"}


def is_parked(cluster, node):
    """Off, out of Slurm's reach, and without its last address."""
    return (
        cluster.state(node) == "off"
        and node not in cluster.power.machines()
        and flags(cluster, node) - {"DRAIN"} == {"DOWN", "CLOUD", "POWERED_DOWN"}
        and (cluster.reason(node), address_of(cluster, node)) == ("nodeops: off", node)
    )


def start(cluster, *argv):
    """Start a Slurm client on the head."""
    slurm = cluster.slurm
    return subprocess.Popen(
        [find_program(argv[0], path=slurm.env["PATH"]), *argv[1:]],
        env=slurm.env,
        cwd=slurm.dir,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def lines_printed_by(process):
    try:
        output, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return sorted(output.splitlines())
