"""An upgrade in mid-work, from the last release to this checkout. `rig.NODES` has the nodes."""

from collections import Counter

import requests

from tests.hooks.rig import waiting_prologs
from tests.system.power_saving.saving import wait_powered_down
from tests.system.upgrade.old_service import OldService, queued, queued_while_stopped

NOTE = "kept for a «post-mortem»"
_NO_CONTROLLER = "slurm_update error: Unable to contact slurm controller (connect failure)"
_QUEUE_NODES = ("running", "draining", "stopping", "leaving", "launching", "held", "barred", "paused")
_SAVING_NODES = ("ending", "booting", "meanwhile", "afterwards")


def upgrade_in_mid_work(cluster, installation, killed=False, edit=None):
    """`edit` changes the new release's source, to show that a fault in it is noticed."""
    story = Story(cluster)
    story.begin_work()
    story.stop_in_mid_work(killed)
    story.check_what_was_left(killed)
    installation.install_checkout(edit)
    story.use_slurm_while_stopped()
    story.start_new_release()
    story.check_that_nothing_is_forgotten()
    story.finish_work()
    story.check_slurms_and_the_clouds_records()
    story.check_costs()


class Story:
    def __init__(self, cluster):
        self.cluster, self.cloud, self.slurm = cluster, cluster.cloud, cluster.slurm
        self.jobs = {}  # by node
        self.paused_pool = cluster.settings.pool_of["paused"]

    def begin_work(self):
        cluster = self.cluster
        self.old_version = cluster.cli("--version").stdout
        cluster.up()
        self.tokens = [(cluster.dir / name).read_text().strip() for name in ("state/token", "oncall.token")]
        self._request("PUT", "/blacklist/barred", {"note": NOTE})
        self._request("PUT", f"/pools/{self.paused_pool}/pause", {"note": NOTE})
        cluster.power.delay_boot(3600, "booting", "launching")
        self._submit(
            "running", "draining", "stopping", "leaving", "held", "ending", "booting", "barred", "paused"
        )
        for node in ("running", "draining", "stopping", "leaving", "held", "ending"):
            cluster.wait_job(self.jobs[node], "RUNNING")
            cluster.wait_state(node, "busy")
        for node in ("held", "leaving"):
            self._request("PUT", f"/nodes/{node}/hold", {"note": NOTE})
        self._request("POST", "/nodes/draining/shutdown")
        self.cloud.refuse("destroy", "broken")
        cluster.finish(self.jobs["held"], self.jobs["leaving"], self.jobs["stopping"])
        cluster.wait_drained("draining")
        cluster.wait(lambda: "destroy" in self.cloud.calls and "booting" in self.cloud.nodes())

    def stop_in_mid_work(self, killed):
        cluster, service = self.cluster, OldService(self.cluster, killed)
        self.cloud.lose_reply("create", times=1000)
        self.cloud.unlisted = {"launching"}
        with service.ending():
            self._submit("launching")
            cluster.wait(lambda: "launching" in self.cloud.nodes())
            service.end_worker("providers")
            cluster.wait(lambda: {"start", "destroy"} <= {each.task for each in self._queued()})
            with cluster.gates.failing("scontrol", "update *leaving*State=DRAIN*", _NO_CONTROLLER) as drain:
                self._request("POST", "/nodes/leaving/shutdown")
                drain.wait()
                service.end_worker("plan")
            # Beat still runs, and answers this job's epilog with a message.
            cluster.finish(self.jobs["ending"])
            cluster.wait(lambda: any(each.keywords.get("rung") for each in self._queued()))
            self.states = {node["name"]: node["state"] for node in cluster.get("/nodes")["items"]}
            self.unknown_launch = cluster.record("launching").machine
            self.events = cluster.get("/events")["items"]
            self.usage = cluster.get("/usage")["items"]
        self.cloud.heal()

    def check_what_was_left(self, killed):
        """Or the rest would prove nothing."""
        assert self.states == {
            **dict.fromkeys(("running", "ending"), "busy"),
            **dict.fromkeys(("draining", "leaving"), "draining"),
            **dict.fromkeys(("launching", "booting"), "booting"),
            **dict.fromkeys(("paused", "meanwhile", "afterwards"), "off"),
            "stopping": "stopping",
            "held": "idle",
            "barred": "blacklisted",
        }
        assert self.cloud.nodes() == sorted(
            self.states.keys() - {"barred", "paused", "meanwhile", "afterwards"}
        )
        assert self.unknown_launch.sent_at and not self.unknown_launch.accepted
        assert [self._job_state(node) for node in ("running", "draining")] == ["RUNNING", "RUNNING"]
        assert self._job_state("booting") == "CONFIGURING" and self._waits_in_prolog("booting")
        assert self.events and sum(row["cost"]["busy"] for row in self.usage) > 0

        self.messages = queued_while_stopped(self.cluster.settings)
        assert {"start", "destroy", "poll_scheduler"} <= {each.task for each in self.messages}
        if not killed:  # A worker holds a retry in its memory, and puts it back only if it is stopped.
            retries = {(each.task, *each.then) for each in self.messages if each.retries}
            assert {
                ("start",),
                ("drain", "await_drained", "destroy"),
                ("await_drained", "destroy"),
            } <= retries

    def use_slurm_while_stopped(self):
        """The old scripts now run the new code, whose prolog meets the poller that the old prolog started."""
        self._submit("meanwhile")
        self.cluster.wait(lambda: self._waits_in_prolog("meanwhile"))
        self.slurm.run("scontrol", "update", "NodeName=ending", "State=POWER_DOWN")
        if not self.cluster.settings.redis_url:  # an external Redis is still there for the hooks
            self.cluster.wait(self._hook_errors)

    def start_new_release(self):
        assert self.cluster.cli("--version").stdout != self.old_version
        assert "warning" not in self.cluster.cli("check").stdout
        self.cluster.up()
        self.errors_while_stopped = self._hook_errors()
        assert all("nodeops is not running" in line for line in self.errors_while_stopped)

    def check_that_nothing_is_forgotten(self):
        cluster = self.cluster
        for token in self.tokens:
            assert self._request("GET", "/nodes/held", token=token)["hold"]["note"] == NOTE
        (entry,) = cluster.get("/blacklist")["items"]
        assert (entry["name"], entry["by"], NOTE in entry["reason"]) == ("barred", "oncall", True)
        assert cluster.get("/status")["pools"][self.paused_pool]["paused"]
        events = {event["id"]: event for event in cluster.get("/events")["items"]}
        assert all(old.items() <= events[old["id"]].items() for old in self.events)

    def finish_work(self):
        cluster, cloud = self.cluster, self.cloud
        # The list still leaves the machine out, so only the stored launch keeps a second one from being made.
        cluster.wait(lambda: cluster.record("launching").machine.accepted)
        assert cluster.record("launching").machine.launch == self.unknown_launch.launch
        cloud.unlisted = set()
        assert self._waits_in_prolog("booting")
        for node in ("booting", "launching"):
            cluster.power.start_slurmd(node, "-b")
        self._submit("afterwards")
        working = ("running", "draining", "launching", "booting", "meanwhile", "afterwards")
        for node in working:
            cluster.wait_job(self.jobs[node], "RUNNING")
        cluster.wait_parked("stopping", "leaving")
        assert "DRAIN" in self.slurm.node_state("draining")
        cluster.finish(*(self.jobs[node] for node in working))
        cluster.wait(lambda: cloud.nodes() == ["held"])
        assert not {"barred", "paused"} & {machine.node for machine in cloud.made}

        self._request("DELETE", "/blacklist/barred")
        self._request("DELETE", f"/pools/{self.paused_pool}/pause")
        cluster.finish(self.jobs["barred"], self.jobs["paused"])
        cluster.wait_parked("barred", "paused")
        # This one goes last and alone. A list that is suddenly empty would be doubted for `list_lag`.
        self._request("DELETE", "/nodes/held/hold")
        cluster.wait_parked(*_QUEUE_NODES)
        wait_powered_down(cluster, *_SAVING_NODES)

    def check_slurms_and_the_clouds_records(self):
        cluster = self.cluster
        assert Counter(machine.node for machine in self.cloud.made) == dict.fromkeys(self.states, 1)
        assert not self.cloud.instances and not self.cloud.leftovers()
        ends = {node: (self._job_state(node), cluster.restarts(job)) for node, job in self.jobs.items()}
        assert ends == dict.fromkeys(self.states, ("COMPLETED", 0))

        assert not {each.id for each in self.messages} & {each.id for each in self._queued()}
        # Celery logs a message that it cannot run, and drops it.
        assert not cluster.tracebacks()
        assert self._hook_errors() == self.errors_while_stopped
        assert not any("lost its data" in event.reason for event in cluster.events())
        cluster.wait(cluster.healthy)

    def check_costs(self):
        """A machine counts once, from its creation until the call that stops it. That comes while it is `stopping`."""
        moves = [event for event in self.cluster.events() if event.old != event.new]
        created = sum(machine.made_at for machine in self.cloud.made)
        # The last release counted from its decision to boot.
        decided = sum(move.time for move in moves if move.new == "booting")
        least = sum(move.time for move in moves if move.new == "stopping") - created
        most = sum(move.time for move in moves if move.old == "stopping") - decided
        margin = len(self.cloud.made)  # EC2 gives a time of creation in whole seconds
        self.cluster.wait(lambda: self._cost() >= least - margin)
        assert self._cost() <= most + margin

    def _submit(self, *nodes):
        self.jobs |= {node: self.cluster.occupy(node, wait=False) for node in nodes}

    def _request(self, method, path, body=None, token=None):
        headers = {"Authorization": f"Bearer {token or self.tokens[-1]}"}
        url = f"{self.cluster.url}/api/v1{path}"
        response = requests.request(method, url, json=body, headers=headers, timeout=30)
        assert response.ok, response.text
        return response.json()

    def _job_state(self, node):
        return self.slurm.job_state(self.jobs[node])

    def _waits_in_prolog(self, node):
        return self.jobs[node] in waiting_prologs(self.cluster.config)

    def _queued(self):
        return queued(self.cluster.settings.redis_address)

    def _hook_errors(self):
        return (self.cluster.dir / "hooks.log").read_text().splitlines()

    def _cost(self):
        return sum(row["cost"]["total"] for row in self.cluster.get("/usage")["items"])
