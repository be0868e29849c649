"""Replays several policies, each in a process of its own if there are cores for that."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, MutableSequence, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from typing import cast

from nodeops.errors import NodeopsError
from nodeops.simulate.meters import Figures
from nodeops.simulate.policies import Policy
from nodeops.simulate.site import Request

Progress = Callable[[str, int, int], None]  # a policy, the jobs that it has started, and all the jobs

_PROGRESS_SECONDS = 0.2


@dataclass(frozen=True)
class Replays:
    policies: Sequence[Policy]
    jobs: Sequence[Request]
    boot_time: float | None

    def run_one(self, index: int, progress: Callable[[int], None]) -> Figures:
        return self.policies[index].replay(self.boot_time).run(self.jobs, progress)

    def tell(self, progress: Progress, index: int, started: int) -> None:
        progress(self.policies[index].name, started, len(self.jobs))


def run_all(replays: Replays, processes: int, progress: Progress) -> list[Figures]:
    """They begin in order, so the slowest should come first."""
    count = len(replays.policies)
    if processes == 1:
        return [replays.run_one(index, partial(replays.tell, progress, index)) for index in range(count)]

    # A forked worker shares the jobs with this process, and needs no copy of them.
    context = multiprocessing.get_context("fork")
    started = cast(MutableSequence[int], context.RawArray("q", count))
    read_end, write_end = os.pipe()
    executor = ProcessPoolExecutor(
        min(processes, count), context, _set_up_worker, (replays, started, read_end, write_end)
    )
    try:
        futures = [executor.submit(_run_in_worker, index) for index in range(count)]
        while (index := _first_unfinished(futures)) is not None:
            replays.tell(progress, index, started[index])
        return [future.result() for future in futures]
    except BrokenProcessPool:
        raise NodeopsError(
            "a replay's process was killed, perhaps for lack of memory; try --processes 1"
        ) from None
    finally:
        os.close(write_end)  # ends the workers at once, even in mid-replay
        os.close(read_end)
        executor.shutdown()


def _first_unfinished(futures: list[Future[Figures]]) -> int | None:
    """After a short wait. Raises what any of them has raised."""
    done, _ = wait(futures, _PROGRESS_SECONDS, FIRST_EXCEPTION)
    for future in done:
        future.result()
    return next((index for index, future in enumerate(futures) if future not in done), None)


# In a worker

_replays: Replays
_started: MutableSequence[int]


def _set_up_worker(replays: Replays, started: MutableSequence[int], read_end: int, write_end: int) -> None:
    global _replays, _started
    _replays, _started = replays, started
    # Ctrl-C reaches every process, and is for the parent to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.close(write_end)
    threading.Thread(target=_exit_once_closed, args=(read_end,), daemon=True).start()


def _exit_once_closed(read_end: int) -> None:
    """The pipe closes when the parent is done, and also when it is killed."""
    os.read(read_end, 1)
    os._exit(0)


def _run_in_worker(index: int) -> Figures:
    try:
        return _replays.run_one(index, partial(_started.__setitem__, index))
    except MemoryError:
        pass  # raise below: until this block ends, the traceback keeps the memory in use
    raise MemoryError
