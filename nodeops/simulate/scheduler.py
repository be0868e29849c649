"""First come, first served, with EASY backfill: a job may jump the queue if the first does not start later."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from nodeops.simulate.site import Request


class Scheduler:
    """It knows only the nodes that are in service, so a job too wide for those holds no other back."""

    def __init__(self) -> None:
        self.waiting: dict[Request, None] = {}
        self.running: dict[Request, tuple[float, list[str]]] = {}  # its expected end, and its nodes
        self.free: dict[str, int] = {}  # CPUs, of the nodes that have any
        self._sizes: Counter[int] = Counter()

    def add(self, node: str, cpus: int) -> None:
        self.free[node] = cpus
        self._sizes[cpus] += 1

    def remove(self, node: str) -> None:
        """The node must be empty."""
        self._sizes[self.free.pop(node)] -= 1

    def release(self, job: Request) -> list[str]:
        _, nodes = self.running.pop(job)
        for node in nodes:
            self.free[node] = self.free.get(node, 0) + job.cpus
        return nodes

    def place(self, now: float, preference: Callable[[str], Any]) -> Iterator[tuple[Request, list[str]]]:
        """Give nodes to every job that may have them now."""
        free = self.free
        first: Request | None = None
        reservation: tuple[float, int] | None = None
        roomy: dict[int, list[str]] = {}
        for job in list(self.waiting) if free else ():
            if job.cpus not in roomy:
                roomy[job.cpus] = [node for node, cpus in free.items() if cpus >= job.cpus]
            if len(roomy[job.cpus]) < job.nodes:
                if not first and job.nodes <= sum(n for size, n in self._sizes.items() if size >= job.cpus):
                    first = job
                continue
            if first:
                start, spare = reservation = reservation or self._reserve(first, now)
                if now + job.estimate > start:
                    if job.nodes > spare:
                        continue
                    reservation = start, spare - job.nodes
            nodes = sorted(roomy[job.cpus], key=preference)[: job.nodes]
            self._occupy(job, nodes, now)
            yield job, nodes
            if not free:
                return
            roomy.clear()

    def _occupy(self, job: Request, nodes: list[str], now: float) -> None:
        del self.waiting[job]
        self.running[job] = now + job.estimate, nodes
        for node in nodes:
            self.free[node] -= job.cpus
            if not self.free[node]:
                del self.free[node]

    def _reserve(self, job: Request, now: float) -> tuple[float, int]:
        """When a job will have its nodes, and how many more than it needs will then have room."""
        free, start = dict(self.free), math.inf
        count = sum(cpus >= job.cpus for cpus in free.values())
        for other, (end, nodes) in sorted(self.running.items(), key=lambda each: each[1][0]):
            if end > start:
                break
            for node in nodes:
                before = free.get(node, 0)
                free[node] = before + other.cpus
                count += before < job.cpus <= free[node]
            if count >= job.nodes:
                start = max(end, now)
        return start, count - job.nodes
