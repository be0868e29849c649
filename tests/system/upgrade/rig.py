"""A Slurm and a fake EC2, which the last release has been set up for as its manual says."""

import json
import secrets
from contextlib import contextmanager

import tomlkit

from nodeops.settings import load_settings
from tests.hooks.rig import BOOT_SECONDS, POWER_SAVING
from tests.system.clouds.rig import cloud_cluster

# Each is named for what happens to it. `nodeops init` makes a pool of each line, since their memory differs.
NODES = [
    "NodeName=running,draining,stopping,leaving,launching,held,barred CPUs=1 RealMemory=1000",
    "NodeName=paused CPUs=1 RealMemory=900",
    "NodeName=ending,booting,meanwhile,afterwards CPUs=1 RealMemory=800 State=CLOUD",
]
# So a cost is a number of seconds.
PRICE_PER_HOUR = 3600
_CONF = [
    *POWER_SAVING,
    *("ResumeProgram=/bin/true", "SuspendProgram=/bin/true"),
    "PartitionName=main Nodes=ALL Default=YES SuspendTime=INFINITE",
]


@contextmanager
def released_site(installation, redis_url=None):
    """A Cluster that runs the installed nodeops, and is not yet up."""
    with cloud_cluster("ec2", NODES, lambda _: {"pools": {}}, _CONF, start=False) as cluster:
        cluster.program = installation.program
        cluster.power.delay_boot(BOOT_SECONDS)
        _write_settings(cluster, redis_url)
        _set_up_slurm(cluster)
        try:
            yield cluster
        except AssertionError as error:
            error.add_note(cluster.dump())
            raise


def _write_settings(cluster, redis_url):
    """The release's draft, filled in."""
    cluster.cli("init", "--conf", cluster.slurm.conf_path, "--output", cluster.config, "--force")
    settings = tomlkit.parse(cluster.config.read_text())
    settings.update({"cluster": "lab", "state_dir": "state", "poll_interval": 2, "lease": 8})
    if redis_url:
        settings["redis_url"] = redis_url
    (cluster.dir / "oncall.token").write_text(secrets.token_hex(32))
    oncall = {"file": "oncall.token", "role": "operator"}
    settings["web"] = {"listen": cluster.url.removeprefix("http://"), "tokens": {"oncall": oncall}}
    settings["scheduler"]["bin_dir"] = str(cluster.gates.folder)
    # However slow this host is, a machine that the list leaves out is not taken for lost.
    settings["providers"] = {
        "cloud": cluster.cloud.provider_settings() | {"poll_interval": 3, "list_lag": 600}
    }
    for pool in settings["pools"].values():
        pool.update({"provider": "cloud", "price_per_hour": PRICE_PER_HOUR, "idle_timeout": 2})
        pool["launch"] = cluster.cloud.launch_settings()
    cluster.config.write_text(tomlkit.dumps(settings))
    cluster.settings = load_settings(cluster.config)


def _set_up_slurm(cluster):
    """With the release's hook scripts, and its lines in place of ours."""
    printed = json.loads(cluster.cli("slurm-conf", "--write-scripts", cluster.dir / "hooks", "--json").stdout)
    for script in (cluster.dir / "hooks").iterdir():
        # The manual's way to have their errors in a file, and not in syslog.
        text = script.read_text().replace("\nPATH=", f"\nNODEOPS_HOOK_LOG={cluster.dir}/hooks.log PATH=")
        script.write_text(text)
    (cluster.dir / "hooks.log").touch()
    options, conf = printed["options"], cluster.slurm.conf_path
    lines = [line for line in conf.read_text().splitlines() if line.partition("=")[0] not in options]
    conf.write_text("\n".join([*lines, *(f"{key}={value}" for key, value in options.items()), ""]))
    cluster.slurm.stop_controller()
    cluster.slurm.start_controller()
