"""Finds the outside programs that nodeops runs, and says what to install when one is missing."""

import os
import shutil

from nodeops.errors import NodeopsError

_DEBIAN_PACKAGES = {
    "munged": "munge",
    "sbatch": "slurm-client",
    "scancel": "slurm-client",
    "scontrol": "slurm-client",
    "sinfo": "slurm-client",
    "squeue": "slurm-client",
    "srun": "slurm-client",
}


def search_path() -> str:
    """PATH, plus the folder where daemons live, which an ordinary user's PATH lacks."""
    return os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])


def find_program(name: str, *alternatives: str, path: str | None = None) -> str:
    """The absolute path of the first of these programs that is installed."""
    for candidate in (name, *alternatives):
        if found := shutil.which(candidate, path=path or search_path()):
            return os.path.abspath(found)  # noqa: PTH100 (some programs act on the name of their symlink)
    package = _DEBIAN_PACKAGES.get(name, name)
    raise NodeopsError(f"{name} is not installed; on Debian or Ubuntu, run: apt-get install {package}")


def find_redis_server() -> str:
    return find_program("redis-server", "valkey-server")
