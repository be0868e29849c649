"""`make chaos`."""

import math
import os
import random
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

import click

from tests.chaos.faults import KIND_OF
from tests.chaos.mutations import MUTATIONS, copy_with
from tests.chaos.runner import run
from tests.chaos.tally import Tally
from tests.conftest import confine_to_loopback
from tests.slurm_version import use_chosen_slurm


def _list_of(type):
    def parse(context, option, text):
        return [type.convert(each, option, context) for each in text.split(",")] if text else []

    return parse


@click.command()
@click.option(
    "--seeds",
    "--seed",
    callback=_list_of(click.INT),
    help="Such as 1,2,3: a run for each. A seed fixes the choices, though not the timing. By default one at random.",
)
@click.option(
    "--faults", type=click.IntRange(0), help="At least this many in all. By default 1,000 for each seed."
)
@click.option(
    "--only", callback=_list_of(click.Choice(list(KIND_OF))), help="Such as kill_worker,lose_ledger."
)
@click.option(
    "--mutation", type=click.Choice(list(MUTATIONS)), help="Take out a safeguard; succeed if that is caught."
)
@click.option(
    "--logs", type=click.Path(file_okay=False, path_type=Path), help="Keep the logs here in any case."
)
def main(seeds, faults, only, mutation, logs):
    """Run nodeops under faults, and judge it by the records of Slurm and the providers."""
    if os.geteuid():
        raise click.ClickException("this needs root, for network namespaces and small disks")
    confine_to_loopback()
    use_chosen_slurm()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    seeds = seeds or [random.randrange(10**6)]
    wanted = 1000 if faults is None else math.ceil(faults / len(seeds))
    say, total, violations = partial(print, flush=True), Tally(), []
    with tempfile.TemporaryDirectory(prefix="mutant-") as folder:
        env = {}
        if mutation:
            copy_with(MUTATIONS[mutation], Path(folder))
            env["PYTHONPATH"] = os.pathsep.join([folder, os.environ["PYTHONPATH"]])
        for seed in seeds:
            tally, violation = run(seed, wanted, only=only, env=env, say=say, logs=logs and logs.absolute())
            total += tally
            if violation:
                violations.append(violation)
                say(f"seed {seed}: VIOLATION: {violation}")
    say(f"\nin all, {total.table()}\n")
    if not mutation:
        sys.exit(f"{len(violations)} of {len(seeds)} runs failed" if violations else say("no violation"))
    caught = [each.kind for each in violations if each.kind in MUTATIONS[mutation].harm]
    sys.exit(say(f"{mutation} was caught as `{caught[0]}`") if caught else f"{mutation} was NOT caught")


main()
