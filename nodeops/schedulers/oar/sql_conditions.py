"""The SQL conditions that choose resources or jobs for `--sql`. OAR pastes them into its queries unescaped."""

from collections.abc import Iterable, Iterator

from nodeops.errors import SchedulerError
from nodeops.formats.hostlist import check_name

_NAMES_AT_ONCE = 250
_AVOIDS_DRAINED_NODES = "LIKE '%drain=''NO''%'"
_WAITING = "SELECT 1 FROM jobs j WHERE j.state = 'Waiting'"
# OAR 3 gives a start time to a job that is only planned, and OAR 2 to one that is deleted before it starts.
_HAS_STARTED = "assigned_moldable_job <> 0 AND state <> 'Waiting'"
_HOLDS_RESOURCES = "state IN ('toLaunch', 'Launching', 'Running', 'Suspended', 'Resuming', 'Finishing')"

# A core that an administrator has declared Dead stays so, whatever its node does.
NOT_DEAD = "state <> 'Dead'"
WITHOUT_JOBS = (
    "network_address NOT IN (SELECT r.network_address FROM resources r"
    " JOIN assigned_resources a ON a.resource_id = r.resource_id WHERE a.assigned_resource_index = 'CURRENT')"
)
HAS_DRAIN_RULE = (
    "EXISTS (SELECT 1 FROM admission_rules a"
    f" WHERE a.enabled = 'YES' AND REPLACE(a.rule, ' ', '') {_AVOIDS_DRAINED_NODES})"
)


def named(names: Iterable[str]) -> Iterator[str]:
    """Conditions that together choose these nodes. No names give no condition, or OAR would act on the local host."""
    try:
        quoted = [f"'{check_name(name)}'" for name in sorted(names)]
    except ValueError as error:
        raise SchedulerError(str(error)) from None
    for start in range(0, len(quoted), _NAMES_AT_ONCE):
        yield f"network_address IN ({','.join(quoted[start : start + _NAMES_AT_ONCE])})"


def no_job_can_start(planned_before: float, drained_before: float) -> str:
    """Drained nodes on which no job can be about to start.

    A scheduling round that began before the drain may still place a job there, and so may any round for a job
    that was admitted without drain='NO'.
    """
    planned = (
        "SELECT r.network_address FROM resources r"
        " JOIN gantt_jobs_resources g ON g.resource_id = r.resource_id"
        " JOIN gantt_jobs_predictions p ON p.moldable_job_id = g.moldable_job_id"
        " JOIN moldable_job_descriptions m ON m.moldable_id = g.moldable_job_id"
        " JOIN jobs j ON j.job_id = m.moldable_job_id"
        f" WHERE j.state = 'Waiting' AND p.start_time <= {int(planned_before)}"
    )
    just_drained = (
        "SELECT r.network_address FROM resources r JOIN resource_logs l ON l.resource_id = r.resource_id"
        f" WHERE l.attribute = 'drain' AND l.date_stop = 0 AND l.date_start >= {int(drained_before)}"
    )
    jobs_ignoring_drains = (
        f"{_WAITING} AND j.reservation <> 'Scheduled'"
        f" AND REPLACE(COALESCE(j.properties, ''), ' ', '') NOT {_AVOIDS_DRAINED_NODES}"
    )
    return (
        f"drain = 'YES' AND network_address NOT IN ({planned}) AND NOT EXISTS ({jobs_ignoring_drains})"
        f" AND (NOT EXISTS ({_WAITING}) OR network_address NOT IN ({just_drained}))"
    )


def recent_jobs(since: float, most: int) -> str:
    """Chooses rows of the table `jobs`: the latest that have started or ended, of those that a ready node would help.

    It would not help a reservation, whose nodes are woken in time, nor the types of job that wake no node.
    """
    wakes_no_node = (
        "SELECT 1 FROM job_types t WHERE t.job_id = jobs.job_id"
        " AND (t.type = 'besteffort' OR t.type LIKE 'inner=%' OR t.type LIKE '%=standby')"
    )
    return (
        f"(start_time >= {int(since)} OR stop_time >= {int(since)}) AND {_HAS_STARTED}"
        f" AND reservation = 'None' AND NOT EXISTS ({wakes_no_node})"
        f" ORDER BY GREATEST(start_time, stop_time) DESC LIMIT {most}"
    )


def changed_jobs(since: float, is_postgresql: bool = True) -> str:
    """Chooses rows of `jobs`: those that have started, and whose state has changed since then."""
    return _started_among(_changed_since(since), is_postgresql)


def current_jobs(since: float, is_postgresql: bool = True) -> str:
    """As `changed_jobs`, and all that still hold resources."""
    holding = f"SELECT job_id FROM jobs WHERE {_HOLDS_RESOURCES}"
    return _started_among(f"{_changed_since(since)} UNION {holding}", is_postgresql)


def jobs_between(start: float, end: float) -> str:
    """Chooses rows of `jobs`: those that ran at some moment of this time."""
    not_over = f"(stop_time >= {int(start)} OR (stop_time = 0 AND {_HOLDS_RESOURCES}))"
    return f"{_HAS_STARTED} AND start_time <= {int(end)} AND {not_over}"


def page(condition: str, after_job: int, most: int) -> str:
    return f"{condition} AND job_id > {after_job} ORDER BY job_id LIMIT {most}"


def _started_among(query: str, is_postgresql: bool) -> str:
    # For IN, PostgreSQL would scan all of `jobs`.
    among = f"= ANY(ARRAY({query}))" if is_postgresql else f"IN ({query})"
    return f"{_HAS_STARTED} AND job_id {among}"


def _changed_since(since: float) -> str:
    """OAR has no index on any time. Its log of states is in order, though, so only the end of that need be read."""
    last_before = (
        f"SELECT job_state_log_id FROM job_state_logs WHERE date_start < {int(since)}"
        " ORDER BY job_state_log_id DESC LIMIT 1"
    )
    # The upper bound tells PostgreSQL that few rows match. Without it, it may scan the whole log.
    last = "SELECT MAX(job_state_log_id) FROM job_state_logs"
    return (
        "SELECT job_id FROM job_state_logs"
        f" WHERE job_state_log_id > COALESCE(({last_before}), 0) AND job_state_log_id <= ({last})"
    )
