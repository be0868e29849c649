"""`make chaos`."""

import os
import random
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

import click

from tests.chaos.judge import Violation
from tests.chaos.mutations import MUTATIONS, copy_with
from tests.chaos.runner import run
from tests.conftest import confine_to_loopback
from tests.slurm_version import use_chosen_slurm


@click.command()
@click.option("--seed", type=int, help="Fixes each lane's choices, though not the timing. Random by default.")
@click.option("--faults", type=click.IntRange(0), default=1000, show_default=True, help="At least this many.")
@click.option(
    "--mutation", type=click.Choice(list(MUTATIONS)), help="Take out a safeguard; succeed if that is caught."
)
@click.option(
    "--logs", type=click.Path(file_okay=False, path_type=Path), help="Keep the logs here in any case."
)
def main(seed, faults, mutation, logs):
    """Run nodeops under faults, and judge it by the records of Slurm and the providers."""
    confine_to_loopback()
    use_chosen_slurm()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    seed = random.randrange(10**6) if seed is None else seed
    with tempfile.TemporaryDirectory(prefix="mutant-") as folder:
        env = {}
        if mutation:
            copy_with(MUTATIONS[mutation], Path(folder))
            env["PYTHONPATH"] = os.pathsep.join([folder, os.environ["PYTHONPATH"]])
        try:
            run(seed, faults, env, partial(print, flush=True), logs)
        except Violation as violation:
            caught = mutation and violation.kind in MUTATIONS[mutation].harm
            print(f"{mutation} was caught by {violation}" if caught else f"VIOLATION: {violation}")
            sys.exit(not caught)
    sys.exit(f"{mutation} was NOT caught" if mutation else print("no violation, and the cluster is empty"))


main()
