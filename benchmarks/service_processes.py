"""The processes of a running `nodeops up`, for the benchmarks that measure them."""

from collections.abc import Callable
from contextlib import suppress

import psutil

MB = 1e6


def service_processes(up: psutil.Process) -> list[psutil.Process]:
    """`up`, what it supervises and their forks; not the commands that those run for a moment."""
    found = [up]
    for role in up.children():
        found.append(role)
        with suppress(psutil.Error):
            found += [child for child in role.children() if _is_fork_of(role, child)]
    return found


def _is_fork_of(parent: psutil.Process, child: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return child.cmdline() == parent.cmdline()
    return False


def total(measure: Callable[[psutil.Process], float], processes: list[psutil.Process]) -> float:
    """A process that has just ended counts as 0."""
    amount = 0.0
    for process in processes:
        with suppress(psutil.Error):
            amount += measure(process)
    return amount


def pss_mb(process: psutil.Process) -> float:
    return process.memory_full_info().pss / MB


def cpu_seconds(process: psutil.Process) -> float:
    """With that of its children that have ended."""
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system
