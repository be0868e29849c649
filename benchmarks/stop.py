"""Stopping many servers with a 1 s command, through the real chain: real workers, Redis and Slurm.

python -m benchmarks.stop [--nodes 1000] [--parallel 50]

The time runs from the operator's request to the end of the last command, so it includes the drain.
The servers run no slurmd, so they are still booting when the request arrives.
"""

import argparse
import itertools
import math
import os
import shlex
import sys
import time

from benchmarks.large_slurm import nodes_without_slurmd
from nodeops.host.programs import find_program
from nodeops.requests.nodes import Requests
from tests.system.cluster import Cluster

COMMAND_SECONDS, TARGET_RATIO = 1, 1.25
# Each command keeps its own record: when it began and ended, and its node.
STOP = f'began=$EPOCHREALTIME; sleep {COMMAND_SECONDS}; echo "$began $EPOCHREALTIME $1" >>"$2"'
TIMED_CLIENT = """\
#!/bin/bash
began=$EPOCHREALTIME
{program} "$@"
code=$?
echo "$began $EPOCHREALTIME $1" >>{record}
exit $code
"""


def spans(record):
    lines = record.read_text().split("\n")[:-1] if record.exists() else []
    return [(float(words[0]), float(words[1]), words[2]) for words in map(str.split, lines)]


def levels(found):
    """Each moment at which the number of spans running changes, and that number."""
    changes = sorted(change for began, ended, _ in found for change in ((began, 1), (ended, -1)))
    return list(zip((at for at, _ in changes), itertools.accumulate(by for _, by in changes), strict=True))


def covered(found, since, until):
    """How much of the time at least one span was running."""
    return sum(
        max(min(end, until) - max(start, since), 0)
        for (start, running), (end, _) in itertools.pairwise(levels(found))
        if running
    )


def time_clients(cluster, record):
    for client in ("scontrol", "squeue", "sinfo"):
        program = find_program(client, path=cluster.slurm.env["PATH"])
        script = TIMED_CLIENT.format(program=shlex.quote(str(program)), record=shlex.quote(str(record)))
        (cluster.gates.folder / client).write_text(script)


def stop_all(count, parallel):
    """When it was asked for, and the spans of the stop commands and of Slurm's clients."""
    names = [f"n{number}" for number in range(1, count + 1)]
    with Cluster(
        ["NodeName=spare"],
        [nodes_without_slurmd(f"n[1-{len(names)}]"), "MessageTimeout=10"],
        env={"LC_ALL": "C.UTF-8"},
        start=False,
    ) as cluster:
        stops, clients = cluster.dir / "stops", cluster.dir / "clients"
        time_clients(cluster, clients)
        rack = {
            "type": "command",
            "start": ["true"],
            "stop": ["bash", "-c", STOP, "stop", "{node}", stops],
            "max_parallel": parallel,
        }
        pool = {"provider": "rack", "nodes": f"n[1-{count}]"}
        cluster.configure(
            {"providers": {"rack": rack}, "pools": {"main": pool}, "lease": None, "poll_interval": None}
        )
        cluster.up()
        requests = Requests(cluster.settings, cluster.store, "benchmark")

        def everywhere(condition):
            records = cluster.store.records.all().values()
            return len(records) == count and all(map(condition, records))

        cluster.wait(lambda: everywhere(lambda record: record.written_at and not record.work), 300)
        requests.start(names)
        cluster.wait(lambda: everywhere(lambda record: record.machine and record.machine.accepted), 300)
        cluster.wait_passes(1)

        asked = time.time()
        requests.shut_down(names)
        cluster.wait(lambda: len({node for _, _, node in spans(stops)}) == count, 600)
        cluster.down()
        return asked, spans(stops), spans(clients)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--parallel", type=int, default=50)
    options = parser.parse_args()
    asked, stops, clients = stop_all(options.nodes, options.parallel)

    ideal = math.ceil(options.nodes / options.parallel) * COMMAND_SECONDS
    first, last = min(began for began, _, _ in stops), max(ended for _, ended, _ in stops)
    most = max(running for _, running in levels(stops))
    mean = sum(ended - began for began, ended, _ in stops) / len(stops)
    seconds = last - asked
    print(f"load average {os.getloadavg()[0]:.1f}")
    print(
        f"{options.nodes} nodes stopped {seconds:.1f} s after the request: "
        f"{seconds / ideal:.2f} times the ideal {ideal} s (target {TARGET_RATIO})"
    )
    print(
        f"  to the first command: {first - asked:.1f} s; Slurm's share {covered(clients, asked, first):.1f} s"
    )
    print(
        f"  from then on: {last - first:.1f} s; Slurm's clients ran alongside for "
        f"{covered(clients, first, last):.1f} s"
    )
    print(
        f"{len(stops)} commands of {mean:.3f} s on average; at most {most} at once (limit {options.parallel})"
    )
    met = seconds < TARGET_RATIO * ideal and most <= options.parallel and len(stops) == options.nodes
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
