"""Keeps Slurm from giving a job to nodes that are not up, while we drain them, set them DOWN or force them down.

The race: we read a node as off and empty, Slurm gives it a job, and our DRAIN or DOWN then ends that job. So a write
first reserves the nodes, then reads them again, and changes only those on which it would still end no job.
"""

import math
import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from nodeops.schedulers.slurm.cluster.reservations import TEMPORARY_PREFIX
from nodeops.schedulers.slurm.commands import Commands, hostlists
from nodeops.schedulers.slurm.nodes.show_node import read_nodes
from nodeops.schedulers.slurm.nodes.states import parse_status


@contextmanager
def temporarily_reserved(commands: Commands, names: Collection[str]) -> Iterator[None]:
    """A reservation harms no job, and expires if we die. Where Slurm refuses one, the block runs all the same.

    If the block fails, the reservation is left to expire. A RESUME that has timed out may still be carried out, and
    Slurm would then give the node a job before we could set it DOWN.
    """
    created = []
    for nodes in hostlists(names):
        name = f"ReservationName={TEMPORARY_PREFIX}{secrets.token_hex(4)}"
        settings = (
            "StartTime=now",
            f"EndTime=now+{math.ceil(2 * commands.timeout)}",
            # Where associations are enforced the user must have one, and only root always does.
            "Users=0",
            "Flags=IGNORE_JOBS,OVERLAP",
            f"Nodes={nodes}",
        )
        if commands.attempt("scontrol", "create", "reservation", name, *settings).ok:
            created.append(name)
    yield
    for name in created:
        commands.attempt("scontrol", "delete", name)


def read_allocated(commands: Commands, names: Collection[str]) -> set[str]:
    """Those that Slurm has given a job by now."""
    texts = read_nodes(commands, names)
    return {name for name, text in texts.items() if parse_status(text.state, text.reason).allocated}
