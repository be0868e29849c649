"""One cluster, and everything that can happen to it. A story is a list of calls to these methods."""

import math
import random
from collections import Counter
from contextlib import suppress
from itertools import cycle

from msgspec.structs import replace

from nodeops.errors import NodeopsError
from nodeops.model import NO_TIME_LIMIT
from tests.fuzz.oar import Oar
from tests.fuzz.promises import BrokenPromise, Promises
from tests.fuzz.providers import Cloud, Machines, Switch
from tests.fuzz.scheduler import Job
from tests.fuzz.service import Service, WorkerKilled
from tests.fuzz.site import QUEUE_MODES, STALE_AFTER
from tests.fuzz.slurm import Slurm
from tests.fuzz.steady_nodes import planning_both_ways

TICK = 15
# Later than Redis's own clock, by which keys expire.
BEGINNING = 4e9
HOUR = 3600
# Words from the reasons of those rules that only some stories reach.
REASONS = (
    "kept ready",
    "booted ahead",
    "begin time is near",
    "needed for reservation",
    "schedule ",
    "left of budget",
    "trying the new launch",
    "launch settings are outdated",
    "with fallback type",
)


class World:
    beginning = BEGINNING
    tells_creation_times = False  # in a cloud's list

    def __init__(self, site, redis_url, folder):
        random.seed(0)  # the jitter of a backoff
        self.site, self._folder = site, folder
        self.now = self._changed_at = self.beginning
        self.reached = Counter()  # what has really happened
        self.states = {}
        self.forced_nodes = set()
        self.backups = []
        self._asked_about = set()  # nodes
        self._jobs_submitted = 0
        self._worker_dies_in_next_call = False
        self.machines = Machines(self, folder)
        self.providers = {
            name: (Cloud if kind == "cloud" else Switch)(self, name) for name, kind in site.providers.items()
        }
        self.scheduler = Oar(self) if site.scheduler == "oar" else Slurm(self)
        self.promises = Promises(self)
        self.service = Service(self, redis_url, folder / "state")
        self.wait(TICK)

    def settings(self):
        return self.site.settings(self.machines.ready_command)

    def read_clock(self):
        self.now += 0.001
        return self.now

    def after_a_change(self):
        """The scheduler and the providers call this before they answer nodeops."""
        self._changed_at = self.now
        if self._worker_dies_in_next_call:
            self._worker_dies_in_next_call = False
            self.reached["a worker died in mid-call"] += 1
            raise WorkerKilled

    # Time. Each tick has the polls, a pass, and then the work that has been ordered.

    def wait(self, seconds, until=lambda: False):
        """True if it ended early. It then ends just after a pass, whose orders have yet to be carried out."""
        self._changed_at, end = self.now, self.now + seconds
        while self.now < end:
            self.now += min(self._tick(), max(end - self.now, TICK))
            self.machines.advance()
            self.scheduler.advance()
            self.service.poll()
            self.scheduler.after_a_poll()
            self.make_pass()
            if until():
                return True
            self.work()
            self.promises.check_reservations()
        return False

    def wait_for(self, state):
        """Until a node enters it, or for five minutes."""
        seen = self.nodes_in(state)

        def has_entered():
            nonlocal seen
            before, seen = seen, self.nodes_in(state)
            return bool(set(seen) - set(before))

        self.wait(300, until=has_entered)

    def _tick(self):
        """Time goes faster the longer nothing has happened."""
        quiet = self.now - self._changed_at
        if quiet < 2 * TICK or self.scheduler.late_changes or self.scheduler.has_something_coming():
            return TICK
        # nodeops must have the chance to renew its reservations.
        return min(quiet, STALE_AFTER / 2 if self.scheduler.reserved_by_nodeops() else 600)

    def make_pass(self):
        """Without a poll before it, as when a request asks for one."""
        with planning_both_ways(self.reached):
            self.service.make_pass()
        self._read_states()
        self.promises.check_pass(self.service.plan)
        self._count_reasons(self.service.plan)
        if self.site.budget is not None:
            self.service.book_if_spending_is_unknown()

    def _count_reasons(self, plan):
        reasons = [*plan.notes.values(), *(move.new.reason for move in plan.moves)]
        for words in REASONS:
            self.reached[f"reason: {words}"] += any(words in reason for reason in reasons)

    def work(self):
        if self.service.messages:
            self.service.work()
            self._read_states()

    def _read_states(self):
        before, self.states = self.states, self.service.states()
        for node, state in self.states.items():
            if state != before.get(node, "off"):
                self._changed_at = self.now
                self.reached[f"a node was {state}"] += 1

    def nodes_in(self, *states):
        return [node for node in self.site.managed_nodes if self.states.get(node, "off") in states]

    # Users

    def submit(self, pool="", nodes=1, cpus=1, seconds=60, srun=False, limit=NO_TIME_LIMIT, begin_in=0):
        requeueable = not srun and self.site.scheduler == "slurm"
        arrives_at = self.read_clock() + begin_in
        job = Job(f"j{self._jobs_submitted}", pool, nodes, cpus, seconds, requeueable, arrives_at, limit)
        self.scheduler.jobs.append(job)
        self._jobs_submitted += 1
        return job

    def submit_wide_between_others(self, pool, nodes, last_limit):
        cpus = min(each.cpus for name, each in self.site.pools.items() if pool in ("", name))
        self.submit(pool, cpus=cpus, seconds=600, limit=900)
        self.submit(pool, nodes, cpus)
        self.submit(pool, cpus=cpus, limit=last_limit)

    def end_job(self, id):
        self.scheduler.end(next(job for job in self.scheduler.jobs if job.id == id))

    # Operators

    def ask(self, verb, node):
        """True if nodeops accepts the request."""
        requests = self.service.requests
        self._asked_about.add(node)
        if verb == "unblacklist":
            self._switch_off_if_nothing_would_show_it(node)
        with suppress(NodeopsError):
            (answer,) = (
                requests.shut_down([node], force=True) if verb == "force" else getattr(requests, verb)([node])
            )
            if answer.accepted:
                self.reached[f"accepted: {verb}"] += 1
                self.promises.note_request(verb, node)
                if verb == "force":
                    self.forced_nodes.add(node)
                self._read_states()
                return True
        return False

    def _switch_off_if_nothing_would_show_it(self, node):
        """The manual asks for that before such a server is taken off the blacklist."""
        has_list = self.site.providers[self.site.pool_of(node).provider] != "servers with no list"
        is_hidden = not has_list and self.site.mode_of(node) not in QUEUE_MODES
        if is_hidden and self.states.get(node) == "blacklisted" and self.machines.existing(node):
            self.machine_fails(node, "vanishes")

    def pause(self, pool=None):
        with suppress(NodeopsError):
            self.service.requests.pause(pool)
            self.promises.note_request("pause", pool)

    def resume(self, pool=None):
        with suppress(NodeopsError):
            self.service.requests.resume(pool)
            self.promises.note_request("resume", pool)

    def edit_pool(self, name, **changes):
        self.edit_site(pools=self.site.pools | {name: replace(self.site.pools[name], **changes)})

    def edit_site(self, **changes):
        self.site = replace(self.site, **changes)
        self.service.reload()

    # The scheduler and its administrator

    def drain_by_hand(self, node):
        self.scheduler.drain_by_hand(node)
        self.promises.drained_by_hand.add(node)

    def resume_by_hand(self, node):
        self.scheduler.resume_by_hand(node)
        self.promises.note_resume_by_hand(node)
        self._asked_about.add(node)  # nodeops takes it for a cancel

    def reserve(self, node, reserved=True):
        self.scheduler.nodes[node].reserved = reserved

    def reserve_later(self, node, seconds):
        self.scheduler.nodes[node].reserved_from = self.now + seconds

    def oar_asks(self, node, on):
        with suppress(NodeopsError):
            self.service.requests.request_power([node], on)

    def scheduler_is_down(self, down=True):
        self.scheduler.is_down = down

    def next_change_lands_late(self):
        self.scheduler.next_change_is_late = True

    def prolog_works(self, works):
        self.scheduler.prolog_works = works

    # Providers and machines

    def providers_fail(self, failure):
        self.machines.failure = failure

    def run_short_of(self, *types):
        self.machines.short_types = types

    def next_machines(self, image):
        self.machines.image = image

    def machine_fails(self, node, how):
        machine = self.machines.latest(node)
        machine.crashed = True
        is_instance = self.site.providers[machine.provider] == "cloud"
        if how == "is preempted" and is_instance:
            machine.preempted = True
        elif how != "hangs":
            machine.gone = True
        if machine.preempted or machine.gone:
            machine.lost_at = machine.lost_at or self.now

    # Workers and their messages

    def freeze_worker(self, worker):
        self.service.frozen_worker = worker

    def kill_worker_in_next_call(self):
        self._worker_dies_in_next_call = True

    def lose_messages(self):
        self.service.messages = []

    def repeat_messages(self):
        self.service.messages += self.service.delivered[-10:]

    # Redis

    def back_up(self):
        self.backups.append(self.service.back_up(self._folder / f"backup-{len(self.backups)}"))

    def restore(self, backup=0, with_state_dir=False):
        self.service.restore(self.backups[backup], with_state_dir)
        self._lost_data(is_noticeable=not with_state_dir)

    def empty_redis(self):
        self.service.empty_redis()
        self._lost_data(is_noticeable=True)

    def _lost_data(self, is_noticeable):
        self.promises.note_lost_data(is_noticeable)
        self._read_states()

    # The end of every story

    def finish(self):
        """With no more faults or requests, every job that can run must do so, and every machine must go."""
        self._stop_faults()
        self._withdraw_requests()
        self._crowd_the_first_wide_job()
        # A forecast takes some hours to give up.
        for _ in range(16 if self.site.has_forecast else 4):
            if self.wait(HOUR / 2, until=self._is_empty):
                return
            self._answer_alerts()
        raise BrokenPromise("not empty", self._what_is_left())

    def _crowd_the_first_wide_job(self):
        """It must start, although later jobs of one node never stop coming."""
        wide = next((job for job in self.scheduler.pending() if job.nodes > 1), None)
        if not (wide and self._has_its_turn_kept(wide)):
            return
        self.reached["a wide job was crowded"] += 1
        # Of different lengths, so that the nodes do not fall free together.
        lengths, crowd = cycle((50, 95, 140)), []

        def has_started():
            while sum(not job.placed_on for job in crowd) < 2:
                crowd.append(self.submit(wide.pool, cpus=wide.cpus, seconds=next(lengths), limit=150))
            return wide.started_at or wide.ended_at

        for _ in range(3):
            if self.wait(HOUR / 3, until=has_started):
                return
            self._answer_alerts()
        # The crowd's jobs come and go, so one moment does not tell.
        if not self.wait(300, until=lambda: has_started() or self._busy_nodes_use_up_max_price(wide)):
            raise BrokenPromise("starved", f"{wide.id} has been overtaken for an hour")

    def _has_its_turn_kept(self, job):
        """nodeops does that only where it chooses all the nodes that the job could use."""
        site = self.site
        modes = {site.mode_of(node) for node in site.nodes if site.fits(node, job.pool, job.cpus)}
        return modes <= set(QUEUE_MODES) and site.could_run(job.pool, job.nodes, job.cpus)

    def _busy_nodes_use_up_max_price(self, job):
        """Even the cheapest nodes that the job lacks would be over the limit. The manual says that it then waits."""
        site = self.site
        busy = {node for each in self.scheduler.jobs for node in each.placed_on}
        fitting = [node for node in site.nodes if site.fits(node, job.pool, job.cpus)]
        fitting.sort(key=lambda node: (node not in busy, site.pool_of(node).price))
        price = sum(site.pool_of(node).price for node in busy.union(fitting[: job.nodes]))
        return site.max_price is not None and price > site.max_price

    def _stop_faults(self):
        self.machines.failure, self.machines.image, self.machines.short_types = None, "good", ()
        self.scheduler.is_down = self.scheduler.next_change_is_late = self._worker_dies_in_next_call = False
        self.service.frozen_worker = None
        self.wait(3 * TICK)

    def _withdraw_requests(self):
        wanted = {"left_out": 0, "min_nodes": 0, "spare_nodes": 0, "schedule": "", "wait_weight": 100}
        self.edit_site(
            keep_alive=0,
            budget=None,
            pools={name: replace(pool, **wanted) for name, pool in self.site.pools.items()},
        )
        for job in self.scheduler.jobs:
            job.seconds = min(job.seconds, 60)
        self.resume()
        for node in self.site.nodes:
            self.reserve(node, False)
            self.reserve_later(node, math.inf)
            if node in self._asked_about:
                self.ask("release", node)
            if node in self._asked_about or self.states.get(node) == "blacklisted":
                self.ask("unblacklist", node)
            if node in self.promises.drained_by_hand:
                self.resume_by_hand(node)

    def _answer_alerts(self):
        """The operator does what the alerts and the manual ask, and nothing that they do not."""
        plan = self.service.plan
        for job in list(self.scheduler.jobs):
            if any(f"job {job.id} cannot start on" in alert.text for alert in plan.summary.alerts):
                self.scheduler.end(job)
        if plan.summary.alerts:
            self.resume()
        for node in self.nodes_in("blacklisted"):
            self.ask("unblacklist", node)
        for node, note in plan.notes.items():
            if "too many look dead" in note:
                self.ask("shut_down", node)
            elif "or destroy the machine" in note:
                self.machine_fails(node, "vanishes")
        for node in self.site.nodes:
            # If Slurm erases our reason while Redis has lost its data, our drain is taken for an administrator's.
            if self.promises.has_lost_data and self.scheduler.has_admins_drain(node):
                self.resume_by_hand(node)

    def _what_is_left(self):
        if machines := self.machines.existing():
            return f"{machines[0]} is still there"
        for job in self.scheduler.jobs:
            if self.site.could_run(job.pool, job.nodes, job.cpus):
                return f"{job.id} has not run"
        for node in self.site.nodes:
            # A scheduler that chooses the nodes keeps asking for those of a job that the limits forbid.
            if self.scheduler.jobs and self.site.mode_of(node) not in QUEUE_MODES:
                continue
            if self.states.get(node) != "off" or not self.scheduler.is_parked(node):
                return f"{node} is not off and parked"
        return ""

    def _is_empty(self):
        return not self._what_is_left()
