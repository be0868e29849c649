"""A real slurmctld with thousands of nodes that never boot, and a queue to match."""

import random
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.large_cluster import SHAPES, SIZES
from tests.fakes import fake_cloud
from tests.system.cluster import Cluster

# Slurm's own defaults, but for the size of the queue, and `defer`, which it advises for so many submissions.
_CONF = ["MessageTimeout=10", "MaxJobCount=200000", "SchedulerParameters=defer", "SlurmctldDebug=error"]
_OUR_DEFAULTS = {"lease": None, "poll_interval": None, "scheduler.bin_dir": None}


@contextmanager
def large_cluster(nodes: int, jobs: int) -> Iterator[Cluster]:
    """Ten pools of GCE machines, with nodeops not yet started, and allowed none. `cloud` is the fake."""
    hostlists = [f"p{number}n[1-{nodes // len(SIZES)}]" for number in range(len(SIZES))]
    # A submission takes slurmctld 30 ms with 10,000 nodes, so they are added once the queue is full.
    few = _node_lines([f"p{number}n[1-4]" for number in range(len(SIZES))])
    with (
        Cluster(["NodeName=spare"], [few, *_CONF], start=False) as cluster,
        fake_cloud("gce", cluster.dir) as cloud,
    ):
        _fill_queue(cluster, jobs)
        slurm = cluster.slurm
        slurm.stop_controller()
        slurm.conf_path.write_text(slurm.conf_path.read_text().replace(few, _node_lines(hostlists)))
        slurm.start_controller()
        cluster.cloud, cloud.address = cloud, "127.0.0.1"
        cluster.env |= cloud.environment()
        pools = {
            f"p{number}": {
                "provider": "gce",
                "nodes": names,
                "price_per_hour": round(0.03 * cpus + 0.004 * gigabytes, 3),
                "launch": cloud.launch_settings(),
            }
            for number, (names, (cpus, gigabytes, _)) in enumerate(zip(hostlists, SIZES, strict=True))
        }
        providers = {"gce": cloud.provider_settings()}
        cluster.configure({"providers": providers, "pools": pools, "limits.max_nodes": 0, **_OUR_DEFAULTS})
        try:
            yield cluster
        finally:
            cluster.down()


def nodes_without_slurmd(hostlist: str) -> str:
    """One line of slurm.conf. With a line for each of 5,000 nodes, every Slurm command takes 0.2 s to read the file."""
    return f"NodeName={hostlist} NodeHostname={hostlist} NodeAddr=127.0.0.1 Port=1 State=DOWN"


def _node_lines(hostlists: list[str]) -> str:
    return "\n".join(
        f"{nodes_without_slurmd(names)} CPUs={cpus} RealMemory={gigabytes * 1024}"
        for names, (cpus, gigabytes, _) in zip(hostlists, SIZES, strict=True)
    )


def _fill_queue(cluster: Cluster, jobs: int) -> None:
    """Each job is a record of its own, not a task of an array, and shapes are mixed at random."""
    dice = random.Random(0)
    shapes: set[str] = set()
    while len(shapes) < SHAPES:
        nodes, cpus = dice.choice([1] * 18 + [2, 4]), dice.choice([1, 1, 2, 2, 4, 4, 8, 16])
        shapes.add(f"-N{nodes} -c{cpus} --mem={dice.randint(1, 64) * 512}")
    subprocess.run(
        ["xargs", "-r", "-P3", "-L1", "sbatch", "--quiet", "--export=NONE", "--wrap=true"],
        input="\n".join(dice.choices(sorted(shapes), k=jobs)),
        env=cluster.slurm.env,
        cwd=cluster.dir,
        text=True,
        check=True,
    )
