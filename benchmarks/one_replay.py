"""Replays a trace under one policy, and prints its CPU time and figures as JSON. For `benchmarks.simulate`.

It runs in the last release too, so it imports only what both have.
"""

import gc
import json
import sys
import time
from pathlib import Path

from nodeops.settings import Settings
from nodeops.simulate.baselines import FixedTimer
from nodeops.simulate.managed import Managed
from nodeops.simulate.reading import read_trace
from nodeops.simulate.site import requests_of, settings_for

BOOT_SECONDS = 120
TIMER_SECONDS = 600
POOL_SETTINGS: dict[str, dict[str, object]] = {
    "timer": {},
    "fixed": {},
    "auto": {"idle_timeout": "auto", "wait_weight": 100},
    "power saving": {"demand": "scheduler"},
}


def replay(path: str, nodes: str, policy: str, most_jobs: str) -> None:
    gc.set_threshold(50_000)  # as the command does, in both releases
    trace = read_trace(Path(path))
    pool = {"provider": "simulated", "nodes": f"n[1-{nodes}]", "cpus": 1, "price_per_hour": 1}
    settings = Settings.model_validate(
        {
            "cluster": "bench",
            "providers": settings_for(trace).providers,
            "pools": {"all": pool | POOL_SETTINGS[policy]},
        }
    )
    jobs = requests_of(trace, settings)[: int(most_jobs)]
    if policy == "timer":
        simulated: FixedTimer | Managed = FixedTimer(settings, BOOT_SECONDS, TIMER_SECONDS)
    else:
        simulated = Managed(settings, BOOT_SECONDS)
    began = time.process_time()
    figures = simulated.run(jobs)
    result = {
        "seconds": time.process_time() - began,
        "jobs": len(jobs),
        "passes": getattr(simulated, "passes", 0),
        "boots": figures.boots,
        "node_hours": figures.node_hours,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    replay(*sys.argv[1:])
