"""Reads `squeue`.

A job's name or constraint may hold any text, newlines included. So each field ends in a separator that is random for
each call, which no user can imitate.
"""

import re
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import NamedTuple

from nodeops.errors import SchedulerError
from nodeops.input_limits import MAX_HOSTLIST_CHARACTERS
from nodeops.model import Gres
from nodeops.schedulers.slurm import values
from nodeops.schedulers.slurm.cluster.config import Config
from nodeops.schedulers.slurm.commands import Commands

_ACTIVE_STATES = "RUNNING,SUSPENDED,COMPLETING,CONFIGURING,STOPPED,SIGNALING,STAGE_OUT,RESIZING"
# A job in one of these has left its nodes. While it is still leaving them, squeue shows COMPLETING or STAGE_OUT.
ENDED_STATES = frozenset(
    {
        *("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL"),
        *("PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY", "REVOKED"),
    }
)
# A job in one of these holds no node. If slurmctld restarted during its requeue, squeue still shows the old ones.
WAITING_STATES = frozenset(
    {"PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
)
_COMMON_OPTIONS = ("--all", "--local", "--noheader", "--noconvert", "--sort=i")
_EXCLUSION = re.compile(r"^(\S+) (\S+)$", re.MULTILINE)
# The columns of a JobTable. Each is a tuple of squeue's fields.
_PLACEMENT = (
    ("JobArrayID",),
    ("State",),
    (  # the fields of Placement, in its order
        *("NodeList", "UserName", "Requeue", "BatchFlag", "RestartCnt"),
        *(
            "SubmitTime",
            "StartTime",
            "EndTime",
            "TimeUsed",
            "TimeLimit",
            "tres-per-node",
            "BatchHost",
            "Name",
        ),
    ),
)
_WHY_WAITING = (("PriorityLong",), ("EligibleTime",), ("Reason",), ("Dependency",))


class Placement(NamedTuple):
    """Where and when a job runs, as squeue spells it."""

    hosts: str = ""  # while it is COMPLETING, only those that it has yet to leave
    user: str = ""
    requeue: str = "1"
    batch: str = "1"
    restarts: str = "0"
    submitted: str = ""  # a requeue resets it, once the job has left its nodes
    start: str = ""
    end: str = ""  # until it ends, when it would reach its time limit
    time_used: str = ""
    time_limit: str = ""
    per_node: str = ""  # GRES
    first_host: str = ""
    name: str = ""

    @property
    def shows_next_run(self) -> bool:
        """Of a COMPLETING job: it has been requeued, and its times are already a guess at its next run."""
        return self.restarts != "0" and self.time_used == "0:00" and self.end != self.start


class JobRequest(NamedTuple):
    """What a pending job asks for, as squeue spells it."""

    partitions: str = ""
    max_nodes: str = "1"
    cpus: str = "1"
    tasks: str = "1"
    cpus_per_task: str = "1"
    tasks_per_node: str = "0"
    min_cpus: str = "1"
    memory: str = "0"
    tmp: str = "0"
    totals: str = ""  # the TRES of the whole job
    per_node: str = ""  # this and the next three are GRES
    per_job: str = ""
    per_task: str = ""
    per_socket: str = ""
    memory_per_gres: str = ""
    cpus_per_gres: str = ""
    sockets: str = ""
    threads: str = ""
    constraint: str = ""
    required: str = ""  # --nodelist
    reservation: str = ""
    licences: str = ""
    time_limit: str = ""
    min_time: str = ""
    qos: str = ""
    account: str = ""
    user: str = ""  # "nobody" or a number, if this host does not know the user
    uid: str = ""
    cores: str = ""
    tasks_per_core: str = ""
    tasks_per_socket: str = ""
    core_spec: str = ""
    sharing: str = ""  # OverSubscribe, or from 26.05 Exclusive
    excluded: str = ""  # --exclude


# The fields of JobRequest, in its order. The last two differ between releases, and are added by `read_all_jobs`.
_REQUEST = (
    *("Partition", "MaxNodes", "NumCPUs", "NumTasks", "cpus-per-task", "NTPerNode", "MinCpus", "MinMemory"),
    *("MinTmpDisk", "tres-alloc", "tres-per-node", "tres-per-job", "tres-per-task", "tres-per-socket"),
    *("mem-per-tres", "cpus-per-tres", "Sockets", "Threads", "Feature", "ReqNodes"),
    *("Reservation", "Licenses", "TimeLimit", "MinTime", "QOS", "Account"),
    *("UserName", "UserID", "Cores", "NTPerCore", "NTPerSocket", "CoreSpec"),
)


@dataclass(frozen=True)
class JobTable:
    """squeue's rows, as one flat list of cells, since a queue may have 100,000 jobs.

    A row from `read_active_jobs` is: id, state, placement.
    A row from `read_all_jobs` goes on: priority, eligible time, reason, dependency, request.

    A placement (the job's nodes, user, times and name) and a request are each several fields in one cell. Similar jobs
    then have equal cells, which are parsed only once.
    """

    cells: list[str]
    width: int  # the number of cells in a row
    separator: str  # between the fields of one cell

    @property
    def has_pending(self) -> bool:
        return "PENDING" in self.cells[1 :: self.width]

    @property
    def job_ids(self) -> list[str]:
        return self.cells[:: self.width]

    @property
    def users(self) -> set[str]:
        placements = set(self.cells[2 :: self.width])
        return {placement.split(self.separator, 2)[1] for placement in placements}

    def rows(self) -> Iterator[tuple[str, ...]]:
        return zip(*[iter(self.cells)] * self.width, strict=True)

    def without_ended_jobs(self) -> "JobTable":
        if ENDED_STATES.isdisjoint(self.cells[1 :: self.width]):
            return self
        rows = (row for row in self.rows() if row[1] not in ENDED_STATES)
        return JobTable(list(chain.from_iterable(rows)), self.width, self.separator)

    def pending_requests(self) -> dict[JobRequest, str]:
        """Each distinct request, with a job that makes it."""
        ids, states, requests = (self.cells[start :: self.width] for start in (0, 1, self.width - 1))
        jobs = {
            cell: job for job, state, cell in zip(ids, states, requests, strict=True) if state == "PENDING"
        }
        fields = {job: cell.split(self.separator) for cell, job in jobs.items()}
        return {
            JobRequest._make(each): job
            for job, each in fields.items()
            if len(each) == len(JobRequest._fields)
        }

    def placements(self, state: str) -> Iterator[Placement]:
        """Of each job in a state."""
        states, placements = self.cells[1 :: self.width], self.cells[2 :: self.width]
        return (
            Placement(*cell.split(self.separator))
            for each, cell in zip(states, placements, strict=True)
            if each == state
        )


def read_active_jobs(commands: Commands) -> JobTable:
    """The jobs that hold nodes, without their requests."""
    return _read(commands, _PLACEMENT, f"--states={_ACTIVE_STATES}")


def read_all_jobs(
    commands: Commands, config: Config, unknown_fields: set[str], only_active: bool = False
) -> JobTable:
    """The ended jobs too. `unknown_fields` remembers, from call to call, what this squeue cannot print."""
    options = (
        [f"--states={_ACTIVE_STATES}"] if only_active else [*_separate_array_tasks(config), "--states=all"]
    )
    while True:
        # From 26.05 on, OverSubscribe no longer tells which jobs want whole nodes.
        has_exclusive_field = config.version >= (26, 5) and "Exclusive" not in unknown_fields
        sharing = "Exclusive" if has_exclusive_field else "OverSubscribe"
        excluded = ("ExcNodes",) if config.version > (22, 5) and "ExcNodes" not in unknown_fields else ()
        try:
            table = _read(commands, (*_PLACEMENT, *_WHY_WAITING, (*_REQUEST, sharing, *excluded)), *options)
        except _UnknownField as error:
            refused = {field for field in ("Exclusive", "ExcNodes") if field in str(error)}
            if refused <= unknown_fields:
                raise
            unknown_fields |= refused
        else:
            return table if excluded else _with_exclusions(commands, config, table)


def read_fields(commands: Commands, config: Config, fields: Sequence[str], job: str = "") -> JobTable:
    """Of every job that has not ended, or of one job's parts. A row is its id, and then a cell for each field."""
    only = [f"--jobs={job}"] if job else []
    columns = [(field,) for field in ("JobArrayID", *fields)]
    return _read(commands, columns, *_separate_array_tasks(config), *only)


def read_states(commands: Commands, config: Config, job: str = "") -> dict[str, str]:
    """The state of every job that has not ended, or of one job's parts."""
    only = [f"--jobs={job}"] if job else []
    result = commands.attempt(
        "squeue", *_COMMON_OPTIONS, *_separate_array_tasks(config), *only, "--format=%i %T"
    )
    if not result.ok and "Invalid job id" not in result.stderr:
        raise SchedulerError(result.error_message)
    return dict(line.partition(" ")[::2] for line in result.stdout.splitlines())


def nodes_still_completing(table: JobTable, ended_before: float) -> set[str]:
    """The nodes that a job has yet to leave, although it ended before this time."""
    nodes: set[str] = set()
    for placement in table.placements("COMPLETING"):
        if 0 < values.timestamp(placement.end) < ended_before:
            nodes.update(values.names(placement.hosts))
    return nodes


def gres_asked_on_nodes(table: JobTable) -> dict[str, list[Gres]]:
    """What the running jobs on each node asked for with `--gres`."""
    asked: dict[str, list[Gres]] = {}
    for placement in table.placements("RUNNING"):
        try:
            gres = values.job_gres(placement.per_node)
        except ValueError:
            continue
        for node in values.names(placement.hosts) if gres else ():
            asked.setdefault(node, []).extend(gres)
    return asked


class _UnknownField(SchedulerError):
    pass


def _separate_array_tasks(config: Config) -> list[str]:
    """22.05 folds a requeued task into its array's row, unless told not to by an option since removed."""
    return ["--array-unique"] if config.version <= (22, 5) else []


def _read(commands: Commands, columns: Sequence[Sequence[str]], *options: str) -> JobTable:
    mark = secrets.token_urlsafe(5)
    separator, end = f"|{mark}+", f"|{mark};"
    layout = ",".join(f":{separator},".join(fields) + f":{end}" for fields in columns)
    cells: list[str] = []
    distinct: dict[str, str] = {}
    # Each row ends in a newline, so each id but the first begins with one. This makes the first like the others.
    rest = "\n"

    def add_cells(piece: str) -> None:
        """A large queue prints tens of megabytes, mostly the same cells again. Equal cells share one string."""
        nonlocal rest
        *whole, rest = (rest + piece).split(end)
        if len(rest) > MAX_HOSTLIST_CHARACTERS:  # no cell is longer, and each piece would copy it all again
            raise SchedulerError("squeue's output is not in the format that was asked for")
        cells.extend(map(distinct.setdefault, whole, whole))

    # In the environment, because any user can read a command line.
    result = commands.attempt(
        "squeue", *_COMMON_OPTIONS, *options, variables={"SQUEUE_FORMAT2": layout}, on_output=add_cells
    )
    if "Invalid job format" in result.stderr:
        raise _UnknownField(result.error_message)
    if not result.ok:
        raise SchedulerError(result.error_message)
    ids = cells[:: len(columns)]
    if rest != "\n" or len(cells) % len(columns) or not all(job.startswith("\n") for job in ids):
        raise SchedulerError("squeue's output is cut short, or is not in the format that was asked for")
    cells[:: len(columns)] = [job[1:] for job in ids]
    return JobTable(cells, len(columns), separator)


def _with_exclusions(commands: Commands, config: Config, table: JobTable) -> JobTable:
    """An older squeue prints excluded nodes only under --format, which lacks most of the other fields."""
    if not table.has_pending:
        return table
    shown = commands.output("squeue", *_COMMON_OPTIONS, *_separate_array_tasks(config), "--format=%i %x")
    # An array's list of indexes may have changed since the first call.
    excluded = {job.partition("[")[0]: nodes for job, nodes in _EXCLUSION.findall(shown)}
    last = slice(table.width - 1, None, table.width)
    joined = cache(lambda request, nodes: f"{request}{table.separator}{nodes}")
    table.cells[last] = [
        joined(request, excluded.get(job.partition("[")[0], ""))
        for job, request in zip(table.job_ids, table.cells[last], strict=True)
    ]
    return table
