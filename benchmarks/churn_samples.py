"""What `benchmarks.churn` samples, and how each series is judged."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from redis import Redis

from benchmarks.service_processes import MB, pss_mb, service_processes, total
from nodeops.store.events import EVENTS_KEPT
from nodeops.store.history import Span
from nodeops.store.sessions import MOST_PER_TOKEN

LOG_FILE_BYTES, LOG_FILES = 10 << 20, 6  # of each process
# Redis rewrites its files once they have 64 MiB. Meanwhile the new ones lie beside the old.
REDIS_FILES_MB = 100
LEDGER_KB_PER_JOB, EMPTY_LEDGER_KB = 0.5, 200
STREAM_BLOCK = 100  # Redis trims a stream by whole blocks
LASTING_CHILDREN = {"planner": 2, "provide": 1}


@dataclass(frozen=True)
class Reading:
    name: str
    value: float
    noise: float = 0  # by how much it may rise from the second third of the run to the last
    cap: float | None = None  # if it is meant to grow


def thirds(readings: Sequence[Reading]) -> list[float]:
    """The median of each third of the run."""
    count = len(readings)
    parts = (readings[count * third // 3 : count * (third + 1) // 3] for third in range(3))
    return [statistics.median(each.value for each in part) for part in parts]


def verdict(readings: Sequence[Reading]) -> tuple[bool, str]:
    """The first third is left for caches to fill, and for the first keys to expire."""
    last = readings[-1]
    if last.cap is not None:
        if any(each.value > each.cap for each in readings):
            return False, f"OVER ITS CAP of {last.cap:,.0f}"
        return True, f"may grow to {last.cap:,.0f}"
    _, middle, end = thirds(readings)
    if end - middle > last.noise:
        return False, f"STILL RISING, by more than {last.noise:g}"
    return True, f"level, within {last.noise:g}"


def lasting_processes(up: psutil.Process) -> dict[str, psutil.Process]:
    """Without the children that a worker has only for a while."""
    found = {"up": up}
    for role in up.children():
        name = role.name().removeprefix("nodeops-")
        children = sorted(role.children(), key=psutil.Process.create_time)[: LASTING_CHILDREN.get(name, 0)]
        name = name.replace("provide", "providers")
        found |= {name: role} | {f"{name} child {number}": each for number, each in enumerate(children, 1)}
    return found


def of_processes(lasting: dict[str, psutil.Process]) -> Iterator[Reading]:
    """Raises NoSuchProcess if one has ended, since its restart would hide a leak."""
    sizes = {name: pss_mb(process) for name, process in lasting.items()}
    everything = service_processes(lasting["up"])
    if len(everything) == len(lasting):  # an extra child takes over a part of its parent's PSS
        for name, size in sizes.items():
            yield Reading(f"MB (PSS): {name}", size, noise=1.5)
        yield Reading("MB (PSS): all of these", sum(sizes.values()), noise=4)
    yield Reading("MB (PSS): with extra children", total(pss_mb, everything), noise=40)  # one more of them
    yield Reading("processes", len(everything), noise=1)
    yield Reading("descriptors", sum(each.num_fds() for each in lasting.values()), noise=15)
    yield Reading("threads", sum(each.num_threads() for each in lasting.values()), noise=2)


def of_redis(client: Redis, prefix: str) -> Iterator[Reading]:
    days, weeks = (f"{prefix}history:{span.name.lower()}" for span in Span)
    events, sessions = f"{prefix}events", f"{prefix}sessions"
    keys = {key.decode() for key in client.scan_iter(count=1000)}
    others = keys - {events, sessions, days, weeks}
    yield Reading("Redis: keys", len(keys), noise=15)
    yield Reading("Redis: MB", client.info("memory")["used_memory"] / MB, noise=1)
    other_bytes = sum(client.memory_usage(key, samples=0) or 0 for key in others)
    yield Reading("Redis: kB that have no cap", other_bytes / 1000, noise=25)
    yield Reading("Redis: events", client.xlen(events), cap=EVENTS_KEPT + STREAM_BLOCK)
    chart_samples = client.llen(days) + client.llen(weeks)
    yield Reading("Redis: samples for charts", chart_samples, cap=sum(span.most_samples for span in Span))
    yield Reading("Redis: sessions", client.zcard(sessions), cap=MOST_PER_TOKEN)


def of_files(state_dir: Path, ledger: Path, jobs: int) -> Iterator[Reading]:
    sizes = _sizes(state_dir)

    def take(pattern: str) -> int:
        return sum(sizes.pop(file) for file in list(sizes) if file.startswith(pattern))

    log_cap = LOG_FILES * LOG_FILE_BYTES / MB + 0.1  # a file is rotated after the write that fills it
    yield Reading("MB: the planner's logs", take("logs/planner") / MB, cap=log_cap)
    yield Reading("MB: the other logs", take("logs/") / MB, cap=4.5 * log_cap)  # supervisord keeps half
    yield Reading("MB: Redis's files", take("redis/") / MB, cap=REDIS_FILES_MB)
    ledger_cap = EMPTY_LEDGER_KB + LEDGER_KB_PER_JOB * jobs
    yield Reading(
        "kB: the ledger, capped by job", take(str(ledger.relative_to(state_dir))) / 1000, cap=ledger_cap
    )
    yield Reading("kB: the rest of state_dir", sum(sizes.values()) / 1000, noise=2)
    yield Reading("files in the rest of state_dir", len(sizes))


def _sizes(folder: Path) -> dict[str, int]:
    sizes = {}
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):
            if not file.is_dir():
                sizes[str(file.relative_to(folder))] = file.stat().st_size
    return sizes
