"""How many random jobs a real Slurm starts on exactly the nodes that `plan()` chose for them.

python -m benchmarks.differential [--cases 1000] [--seed 1] [--at-once 10] [--show misses|all|none]
python -m benchmarks.differential --seed 1 --replay 417

It uses the Slurm that is first on PATH.
"""

import argparse
import sys
import time

from tests.differential.run import Case, Fate, Series, count_fates
from tests.slurm_version import slurm_version

TARGET_FIRST_CHOICE = 0.99


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--at-once", type=int, default=10, help="how many clusters run side by side")
    parser.add_argument("--show", choices=["misses", "all", "none"], default="misses")
    parser.add_argument("--replay", type=int, nargs="+", metavar="CASE", help="play and show only these")
    return parser.parse_args()


def print_figures(cases: list[Case]) -> bool:
    """True if the targets are met."""
    fates = count_fates(cases)
    for fate in Fate:
        print(f"{fates[fate]:6} {fate}")
    could_start = fates.total() - fates[Fate.BEHIND_OTHERS] - fates[Fate.NEVER_RUNS]
    share = fates[Fate.FIRST_CHOICE] / max(could_start, 1)
    print(
        f"first choice: {share:.2%} of the {could_start} jobs that could start; target {TARGET_FIRST_CHOICE:.0%}"
    )
    booted, unused = sum(case.booted for case in cases), sum(case.unused for case in cases)
    print(f"nodes: first choices booted {booted}, of which {unused} got no job", end="; ")
    print(f"later choices booted {sum(case.booted_later for case in cases)}")
    return share >= TARGET_FIRST_CHOICE and not fates[Fate.LEFT_WAITING] and not fates[Fate.CALLED_IMPOSSIBLE]


def main() -> int:
    options = parse_options()

    def report(case: Case) -> None:
        if options.replay or options.show == "all" or (options.show == "misses" and case.has_miss):
            print(f"{case.describe()}\n", flush=True)

    began, version = time.monotonic(), slurm_version()
    cases = Series(options.seed, version).play(
        options.replay or range(options.cases), options.at_once, report
    )
    seconds = time.monotonic() - began
    print(f"Slurm {version[0]}.{version[1]:02}, seed {options.seed}: {len(cases)} cases in {seconds:.0f} s")
    return 0 if print_figures(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
