"""Which machines are to be replaced by new ones. `plan.replace` shuts them down."""

from nodeops.model import Cause, NodeRecord
from nodeops.settings import Pool

OUTDATED_REASON = "its launch settings are outdated"


def is_outdated(record: NodeRecord, pool: Pool) -> bool:
    """Whether the pool's `launch` has changed since its machine was made."""
    machine = record.machine
    if machine is None or machine.made_from in ("", pool.launch_digest):
        return False
    return record.has_machine and not record.kept_until  # one that `keep_failed` keeps is not replaced


def why_replace(record: NodeRecord, pool: Pool) -> str:
    """Why its machine is to be replaced; empty if it is not.

    The planner does not ask this of a steady node. So `plan.observe.steadiness` must test for each reason too.
    """
    return record.recycle or (OUTDATED_REASON if is_outdated(record, pool) else "")


def replacement_cause(pool: Pool) -> Cause:
    return Cause.REPLACE if pool.replace == "drain" else Cause.RECYCLE
