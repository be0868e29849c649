import json
import re

from tests.slurm_version import slurm_version
from tests.system.cluster import Cluster


def test_slurm_accepts_the_lines_check_finds_nothing_and_a_job_runs_through_the_scripts():
    base = {"provider": "switch", "cpus": 1, "memory": "1G"}
    pools = {
        "cloud": base | {"nodes": "c1", "demand": "scheduler", "price_per_hour": 0.5, "features": ["fast"]},
        "solo": base | {"nodes": "x1", "demand": "scheduler", "exclusive": True},
        "rack": base | {"nodes": "q1", "partition": "rack"},
    }
    with Cluster(
        ["NodeName=c1", "NodeName=x1", "NodeName=q1"], settings={"pools": pools}, start=False
    ) as cluster:
        # From 26.05 a space ends a power program's path.
        folder = cluster.dir / ("the hooks" if slurm_version() < (26, 5) else "hooks")
        slurm, options = cluster.slurm, ["--write-scripts", str(folder)]
        for hook in ("prolog", "epilog"):
            site = cluster.dir / f"site {hook}"
            site.write_text(f"#!/bin/sh\necho {hook} $SLURM_JOB_ID >> {cluster.dir}/calls\n")
            site.chmod(0o755)
            options += [f"--{hook}", str(site)]
        assert cluster.cli("check", check=False).returncode == 1
        slurm.stop_controller()
        printed = cluster.cli("slurm-conf", *options).stdout
        replace_lines(slurm, printed)
        slurm.start_controller()

        findings = json.loads(cluster.cli("check", "--json", check=False).stdout)["findings"]
        assert [finding for finding in findings if finding["level"] != "ok"] == []

        # With polls this rare, only a hook can get the machine started in time.
        cluster.configure({"poll_interval": "10m", "stale_after": "20m"})
        cluster.power.delay_boot(1.1)
        cluster.up()
        job = slurm.submit("true", "--constraint=fast")
        cluster.wait_job(job, "COMPLETED")
        cluster.wait(lambda: (cluster.dir / "calls").read_text() == f"prolog {job}\nepilog {job}\n")
        assert cluster.switched("c1")[0] == "on"


def replace_lines(slurm, printed):
    """As an administrator would, keeping each node's address."""
    old = slurm.conf_path.read_text()
    for name, address in re.findall(r"^NodeName=(\S+) (.* Port=\d+)", old, re.MULTILINE):
        printed = printed.replace(f"NodeName={name} ", f"NodeName={name} {address} ")
    keys = {line.partition("=")[0] for line in printed.splitlines()}
    kept = [line for line in old.splitlines() if line.partition("=")[0] not in keys]
    slurm.conf_path.write_text("\n".join([*kept, printed]))
    for saved in (slurm.dir / "state").glob("node_state*"):
        saved.unlink()
