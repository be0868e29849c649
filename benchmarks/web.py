"""How fast the status and the pages answer over HTTP, with an empty and with a full event log.

python -m benchmarks.web [--nodes 10000] [--requests 200]

The web server is the one that `nodeops up` runs. The store is seeded, with every node's state drawn at random, and
50,000 waiting jobs.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import requests
from redis import Redis

from nodeops.model import Wait
from nodeops.sandbox import Ports, PrivateRedis
from nodeops.store.events import EVENTS_KEPT
from tests.waiting import wait_for
from tests.web.crowded import crowd
from tests.web.process import WEB_SERVER
from tests.web.seeded import Seeded

TARGETS_MS = {
    "/api/v1/status": 20,
    "/": 200,
    "/nodes": None,
    "/nodes/n1": None,
    "/events": None,
    "/events?who=ann": None,  # no event matches, so the whole log is searched
    "/waiting": None,
    "/waiting?search=7-x": None,
}
WAITING_JOBS = 50_000


@contextmanager
def served(nodes: int, events: int) -> Iterator[tuple[requests.Session, str]]:
    with tempfile.TemporaryDirectory() as folder, PrivateRedis() as redis, Ports() as ports:
        lab = Seeded(Path(folder), redis.url, small=f"n[1-{nodes - 2}]")
        crowd(lab, longest_run=1)
        jobs = {str(job): (f"user{job % 500}", f"sample-{job}-x.fastq") for job in range(WAITING_JOBS)}
        lab.name_jobs(jobs)
        lab.finish_pass([Wait(tuple(jobs), "its nodes are booting")], lab.store.passes.notes())
        with Redis.from_url(redis.url) as client:
            client.delete(*client.keys("*:events"))
        for _ in range(events // 1000):
            lab.log(*["idle for 5m"] * 1000, node="n1")
        listen = f"127.0.0.1:{ports.take()}"
        lab.file.write_text(f'{lab.file.read_text()}\n[web]\nlisten = "{listen}"\n')
        env = os.environ | {"NODEOPS_CONFIG": str(lab.file)}
        with subprocess.Popen(WEB_SERVER, env=env, cwd=folder, stderr=subprocess.DEVNULL) as server:
            try:
                yield logged_in(f"http://{listen}", lab.settings.token_file), f"http://{listen}"
            finally:
                server.terminate()


def logged_in(url: str, token_file: Path) -> requests.Session:
    session = requests.Session()
    session.trust_env = False

    def form() -> str:
        with suppress(requests.ConnectionError):
            return session.get(f"{url}/login").text
        return ""

    csrf = re.findall(r'name="csrf_token" value="([^"]+)"', wait_for(form, 30))[0]
    token = token_file.read_text().strip()
    session.post(f"{url}/login", {"csrf_token": csrf, "token": token}).raise_for_status()
    session.headers["Authorization"] = f"Bearer {token}"
    return session


def fetch(session: requests.Session, url: str) -> tuple[float, int]:
    """Milliseconds and bytes."""
    began = time.perf_counter()
    reply = session.get(url, allow_redirects=False)
    took = 1000 * (time.perf_counter() - began)
    assert reply.status_code == 200, f"{url} answered {reply.status_code}"
    return took, len(reply.content)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--requests", type=int, default=200)
    options = parser.parse_args()
    missed = False
    with ExitStack() as stack:
        servers = {events: stack.enter_context(served(options.nodes, events)) for events in (0, EVENTS_KEPT)}
        print(f"{options.nodes:,} nodes\n{'':20}{'events':>8}{'median ms':>11}{'p95 ms':>8}{'kB':>6}")
        for path, target in TARGETS_MS.items():
            # Alternately, so that both logs meet the same noise.
            rounds = [
                [fetch(session, url + path) for session, url in servers.values()]
                for _ in range(options.requests)
            ]
            for events, results in zip(servers, zip(*rounds, strict=True), strict=True):
                took, size = [each for each, _ in results], results[-1][1]
                median, p95 = statistics.median(took), statistics.quantiles(took, n=20)[-1]
                verdict = f"  under {target}: {'met' if p95 < target else 'MISSED'}" if target else ""
                missed |= bool(target and p95 >= target)
                print(f"{path:20}{events:8,}{median:11.1f}{p95:8.1f}{size / 1000:6.0f}{verdict}")
    return missed


if __name__ == "__main__":
    sys.exit(main())
