"""The last release, which the benchmarks measure beside this checkout."""

import os
import subprocess
from functools import cache
from pathlib import Path

COMMIT = "45c6cf5"
CHECKOUT = Path(__file__).parents[1]


@cache
def installed() -> Path:
    """A folder with the release's files, and with its own `.venv`."""
    command = [str(CHECKOUT / "scripts/install-release"), COMMIT]
    return Path(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip())


def run_python(tree: Path, *arguments: str) -> str:
    """What Python prints when it runs in `tree`, which is `CHECKOUT` or `installed()`."""
    command = [str(tree / ".venv/bin/python"), *arguments]
    # Otherwise each run would compile all that it imports.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(command, cwd=tree, env=environment, check=True, stdout=subprocess.PIPE, text=True)
    return done.stdout
