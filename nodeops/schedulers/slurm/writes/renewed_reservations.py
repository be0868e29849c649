"""Keeps jobs off nodes, for a wide job, a budget or a launch check, with short reservations that are renewed.

One reservation at a wide job's expected start would do, but that may be days away. If nodeops died, it would keep long
jobs off those nodes until then. So the nodes are reserved from now on instead, for a short lease. Only a node that is
being given to a backfill job has a reservation in the future, which begins just after that job would end.

A budget's reservation is of that second kind: it lies just beyond the longest job that the budget allows. So is that
of a launch check.
"""

import math
import re
import secrets
import time
from collections.abc import Sequence

from nodeops.errors import SchedulerError
from nodeops.model import ReservedNodes
from nodeops.schedulers.slurm.cluster.reservations import (
    BUDGET_PREFIX,
    LAUNCH_CHECK_PREFIX,
    RENEWED_PREFIXES,
    WIDE_JOB_PREFIX,
    Reservation,
)
from nodeops.schedulers.slurm.commands import Commands, hostlists

# A reservation is renewed once less than this share of its lease is left, so that a slow poll does not let it lapse.
_RENEW_BELOW = 0.75
_CLOCK_SKEW_SECONDS = 5


def reserve(
    commands: Commands,
    existing: Sequence[Reservation],
    wanted: Sequence[ReservedNodes],
    cluster: str,
    lease: float,
) -> None:
    """New reservations are made before the old ones go, so that a node which is in both is never unreserved."""
    lease = math.ceil(lease)
    # Another nodeops may manage other nodes of the same Slurm.
    ours = re.compile(f"({'|'.join(RENEWED_PREFIXES)}){re.escape(cluster)}-[0-9a-f]{{8}}")
    old = [each for each in existing if ours.fullmatch(each.name)]
    kept: list[Reservation] = []
    errors: list[SchedulerError] = []
    for nodes in wanted:
        try:
            if same := next((each for each in old if _still_serves(each, nodes, lease)), None):
                kept.append(same)
                _renew(commands, same, lease)
            else:
                _create(commands, f"{_prefix(nodes)}{cluster}-{secrets.token_hex(4)}", nodes, lease)
        except SchedulerError as error:
            errors.append(error)
            if nodes.for_budget:
                # Without the old ones, Slurm would at once start the jobs that the budget has refused.
                kept += [each for each in old if each.name.startswith(BUDGET_PREFIX)]
    # A wide job's old reservation is deleted even after a failure, since it may be all that a job now waits for.
    for reservation in old:
        if reservation not in kept:
            commands.attempt("scontrol", "delete", f"ReservationName={reservation.name}")
    if errors:
        raise errors[0]


def _prefix(wanted: ReservedNodes) -> str:
    if wanted.for_launch_check:
        return LAUNCH_CHECK_PREFIX
    return BUDGET_PREFIX if wanted.for_budget else WIDE_JOB_PREFIX


def _still_serves(reservation: Reservation, wanted: ReservedNodes, lease: int) -> bool:
    if set(reservation.nodes) != set(wanted.nodes):
        return False
    if not wanted.longest_job:
        return reservation.active and reservation.end > time.time() + 1
    time_to_start_the_job = reservation.start - time.time() - wanted.longest_job
    return _RENEW_BELOW * lease <= time_to_start_the_job <= lease + _CLOCK_SKEW_SECONDS


def _renew(commands: Commands, reservation: Reservation, lease: int) -> None:
    if reservation.end < time.time() + _RENEW_BELOW * lease:
        commands.output("scontrol", "update", f"ReservationName={reservation.name}", f"EndTime=now+{lease}")


def _create(commands: Commands, name: str, wanted: ReservedNodes, lease: int) -> None:
    start = wanted.longest_job + lease if wanted.longest_job else 0
    commands.output(
        *("scontrol", "create", "reservation", f"ReservationName={name}"),
        f"StartTime=now+{start}" if start else "StartTime=now",
        f"EndTime=now+{start + lease}",
        # Where associations are enforced the user must have one, and only root always does.
        "Users=0",
        # It may have busy and down nodes, and an administrator can still reserve them.
        "Flags=IGNORE_JOBS,STATIC_ALLOC,OVERLAP",
        f"Nodes={','.join(hostlists(wanted.nodes))}",
    )
