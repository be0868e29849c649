"""Safeguards to take out of a copy of the source, to show that a run can fail."""

import shutil
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).parents[2]


class Mutation(NamedTuple):
    file: str
    old: str
    new: str
    harm: tuple  # the violations that count as catching it


MUTATIONS = {
    # The last task trusts the drain and the last poll.
    "no-recheck": Mutation(
        "nodeops/steps/destroy.py",
        "nodes = batch.read_nodes()",
        "from msgspec.structs import replace; polled = batch.store.views.scheduler().nodes;"
        " nodes = {name: replace(polled[name], drained=True) for name in batch.remaining}",
        ("job killed",),
    ),
    # Every try at a create is a new request.
    "no-idempotency-key": Mutation(
        "nodeops/providers/ec2/start.py",
        'f"{launch.key}-{self._attempt}"',
        """f"{__import__('uuid').uuid4().hex}-{self._attempt}\"""",
        ("made twice",),
    ),
    # An order stands whenever the record asks for work of its kind.
    "no-generation-check": Mutation(
        "nodeops/steps/batch.py",
        "record.generation == self.generations[record.name] and ",
        "",
        ("job killed", "cancel ignored"),
    ),
    # A database that has been lost starts again from nothing.
    "no-ledger-restore": Mutation(
        "nodeops/steps/booking/redis_copy.py",
        "rows.replace_usage(connection, usage)",
        "pass",
        ("ledger wrong",),
    ),
    # Nothing keeps Slurm from starting a long job on a node that is on.
    "no-budget-reservation": Mutation(
        "nodeops/plan/budgets/time_limits.py",
        "limit = _longest_affordable(cluster, cap, withheld)",
        "limit = NO_LIMIT",
        ("budget passed",),
    ),
    # Every boot for a job is its first.
    "no-unused-boot-count": Mutation(
        "nodeops/plan/job_starts/unused_boots.py", "self._count_unused(key, boots)", "pass", ("boot loop",)
    ),
}


def mutated(mutation):
    """The text of its file."""
    text = (SOURCE / mutation.file).read_text()
    if (count := text.count(mutation.old)) != 1:
        raise LookupError(f"{mutation.file} has {mutation.old!r} {count} times; mend {__file__}")
    return text.replace(mutation.old, mutation.new)


def copy_with(mutation, folder):
    """With `folder` on PYTHONPATH, nodeops is the mutant."""
    shutil.copytree(SOURCE / "nodeops", folder / "nodeops")
    (folder / mutation.file).write_text(mutated(mutation))
