"""The site of `benchmarks.churn`, and what its users and its operator do, minute after minute."""

import random
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager

import requests

from nodeops.store import ErrorKind
from tests.notify.endpoints import Webhook
from tests.system.clouds.rig import cloud_cluster
from tests.system.cluster import Cluster

NODES = [
    "NodeName=n[1-6] CPUs=2 RealMemory=1000 Features=timer",
    "NodeName=a[1-3] CPUs=2 RealMemory=1000 Features=auto",
    "NodeName=broken CPUs=2 RealMemory=1000 Features=broken",
]
NEVER = 10**6
API_PATHS = "status nodes nodes/n1 nodes/n2/events waiting why/n3 events usage cost budgets history forecast"
PAGES = ". nodes nodes/n1 waiting events usage cost forecast blacklist metrics status.json cost.csv"


@contextmanager
def site() -> Iterator[Cluster]:
    """Not yet started."""

    def settings(cloud):
        pool = {"provider": "cloud", "price_per_hour": 1, "launch": cloud.launch_settings()}
        return {
            "poll_interval": 2,
            "lease": None,
            "pools": {
                "timer": pool | {"nodes": "n[1-6]", "idle_timeout": 4},
                "auto": pool | {"nodes": "a[1-3]", "idle_timeout": "auto"},
                "broken": pool | {"nodes": "broken", "idle_timeout": 4, "boot_timeout": 8},
            },
            "policy": {"breaker_retry": 30, "unused_boot_backoff": 20, "max_unused_tries": 1000},
            "budgets.all": {"amount": 100_000, "period": "month"},
            "notify.chat": {"url": chat.url},
        }

    with Webhook() as chat, cloud_cluster("ec2", NODES, settings, start=False) as cluster:
        cluster.cloud.console = b"slurmd: failed\n" * 200
        cluster.power.delay_boot(NEVER, "broken")
        yield cluster


class Load:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._chance = cluster, random.Random(0)
        self._browser = requests.Session()
        self._job_on_broken = ""
        self.sent: Counter[str] = Counter()

    def act(self, second: int) -> None:
        """Jobs come in the first half of each minute, so that machines are stopped in the second."""
        match second % 60:
            case 0:
                self._log_in()
                self._job_on_broken = self._submit("broken")
            case 10:
                self._call("PUT", "nodes/n1/hold")
            case 20:
                self._call("POST", "nodes/n2/shutdown")
                self._call("DELETE", "nodes/n2/shutdown")
            case 30:
                self._call("DELETE", "nodes/n1/hold")
                self._cluster.slurm.run("scancel", self._job_on_broken)
            case early if early < 30:
                self._submit("auto" if early % 4 == 0 else "timer")
        self._call("GET", self._chance.choice(API_PATHS.split()))
        page = self._chance.choice(PAGES.split())
        headers = {"Authorization": f"Bearer {self._token()}"} if page in ("metrics", "status.json") else {}
        reply = self._browser.get(
            f"{self._cluster.url}/{page}", headers=headers, allow_redirects=False, timeout=60
        )
        assert reply.status_code == 200, f"{page}: {reply.status_code}"
        self.sent["requests"] += 1

    def done(self) -> dict[str, int]:
        """What really happened, for the report."""
        made, errors = self._cluster.cloud.made, self._cluster.store.errors.all()
        with closing(sqlite3.connect(self._cluster.settings.ledger_file)) as ledger:
            (booked,) = ledger.execute("SELECT count(DISTINCT job) FROM job_costs").fetchone()
        return {
            "jobs": self.sent["jobs"],
            "jobs in the ledger": booked,
            "boots": len(made),
            "stops": sum(bool(each.gone_at) for each in made),
            "failed boots": errors[ErrorKind.BOOT].total(),
            "requests": self.sent["requests"],
        }

    def _submit(self, feature: str) -> str:
        self.sent["jobs"] += 1
        choose = self._chance.randint
        options = (
            f"-C{feature}",
            f"--mem={10 * choose(1, 50)}",
            f"-t{choose(1, 5)}",
            f"-Jjob{choose(1, NEVER)}",
        )
        return self._cluster.slurm.submit(f"sleep {choose(1, 6)}", *options)

    def _call(self, method: str, path: str) -> None:
        reply = self._cluster.api(method, f"/{path}")
        # 409 is the answer to a cancel that came too late, or to the shutdown of a node that is off.
        assert reply.ok or reply.status_code == 409, f"{method} {path}: {reply.text}"
        self.sent["requests"] += 1

    def _log_in(self) -> None:
        self._browser.cookies.clear()
        url = f"{self._cluster.url}/login"
        csrf = re.search(r'name="csrf_token" value="([^"]+)"', self._browser.get(url, timeout=60).text)[1]
        self._browser.post(url, {"token": self._token(), "csrf_token": csrf}, timeout=60)

    def _token(self) -> str:
        return self._cluster.settings.token_file.read_text().strip()
