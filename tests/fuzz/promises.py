"""The promises, judged by what really happens to machines and jobs, and by what people have really asked for.

Of nodeops it asks only what an operator could see: each node's state, the holds, pauses and blacklist, the
alerts, and why a job waits.
"""

import math
from collections import defaultdict

from tests.fuzz.site import TYPES, pool_name

CANCEL_HOLD_SECONDS = 15 * 60
PASSING_STATES = ("booting", "draining", "stopping")
# Several times any of the timeouts in the settings.
LONGEST_SILENCE = 20 * 60
SERVER_IDLE_SECONDS = 600

VERDICTS = (
    "job killed",
    "made twice",
    "limit passed",
    "acted on stale data",
    "person overruled",
    "operator state lost",
    "not ready",
    "machine shared",
    "kept machine used",
    "too many kept",
    "job cancelled",
    "no reason",
    "stuck in silence",
    "not empty",
    "starved",
    "reserved for nothing",
    "server worn",
)


class BrokenPromise(AssertionError):
    def __init__(self, verdict, detail):
        super().__init__(f"{verdict}: {detail}")
        self.verdict = verdict


def _exceeds(amount, limit):
    return limit is not None and amount > limit


class Promises:
    def __init__(self, world):
        self._world = world
        # What operators have asked for and been granted: ("hold", node), ("pause", pool) and so on -> until when.
        self._operator_state = {}
        self._operator_state_at_last_pass = {}
        self._forced, self._asked_to_stop, self._asked_to_start = set(), set(), set()
        self._shutdown_cancelled = set()  # machines whose last shutdown was cancelled
        self.drained_by_hand = set()  # nodes
        self._resumed_by_hand, self._powered_down, self._once_blacklisted = set(), set(), set()  # machines
        self._exclusive_jobs = set()  # jobs, each with a node on which its prolog has set power_down_asap
        self._kept = set()  # machines that keep_failed has left on, and that nobody has put back since
        self._launches = set()
        self._sites_during_boot = defaultdict(list)  # by node
        self._site_at_last_pass = world.site
        self._silent_since = {}  # by node and state
        self._needless_reservation_ticks = 0
        self.has_lost_data = False
        # If state_dir goes back together with Redis, nothing can notice, and only the jobs are still safe.
        self._is_restore_undetectable = False

    # What people and the scheduler have done

    def note_request(self, verb, subject):
        """An operator's, which nodeops has accepted. `subject` is a node, or a pool or None."""
        machines = self._world.machines.existing(subject)
        if verb in ("shut_down", "force", "blacklist"):
            self._asked_to_stop.update(machines)
            self._shutdown_cancelled.difference_update(machines)
            self._forget(subject, "hold", "cancel")
        if verb in ("hold", "pause", "blacklist"):
            self._operator_state[verb, subject] = math.inf
        elif verb == "force":
            self._forced.update(machines)
        elif verb == "start":
            self._asked_to_start.add(subject)
        elif verb == "release":
            self._forget(subject, "hold", "cancel")
        elif verb == "unblacklist":
            self._forget(subject, "blacklist")
        elif verb == "resume":
            for pool in [subject] if subject else [None, *self._world.site.pools]:
                self._forget(pool, "pause")
        if verb in ("cancel", "hold", "start") and self._world.states.get(subject) == "draining":
            self._note_shutdown_cancelled(verb, subject, machines)
            if verb != "hold" or subject not in self._world.service.kept_nodes():
                self._kept.difference_update(machines)

    def _note_shutdown_cancelled(self, verb, node, machines):
        self._forget(node, "blacklist")
        self._shutdown_cancelled.update(machines)
        if verb == "cancel" and machines:
            self._operator_state["cancel", node] = self._world.now + CANCEL_HOLD_SECONDS

    def note_resume_by_hand(self, node):
        """It cancels a shutdown, and puts a machine in service whether or not it is ready."""
        self.drained_by_hand.discard(node)
        self._resumed_by_hand.add(node)
        self._forget(node, "blacklist")

    def note_power_down(self, node):
        self.drained_by_hand.discard(node)
        self._powered_down.update(self._world.machines.existing(node))

    def note_drain_erased_unread(self, node):
        """Slurm then shows just what it would have shown without that drain. The manual says so."""
        self.drained_by_hand.discard(node)

    def note_late_change(self):
        """It may overwrite a drain that came after nodeops's read. The manual says so."""
        self._world.reached["a change landed late"] += 1
        self.drained_by_hand = set(filter(self._world.scheduler.has_admins_drain, self.drained_by_hand))

    def note_exclusive_job(self, job, node):
        self._exclusive_jobs.add((job, node))

    def note_lost_data(self, is_noticeable=True):
        """The manual says that requests made since the last pass are lost."""
        self.has_lost_data = True
        self._is_restore_undetectable |= not is_noticeable
        # Until a worker has lifted it, our drain in the scheduler is all that is known of a shutdown.
        self._shutdown_cancelled = {
            each
            for each in self._shutdown_cancelled
            if is_noticeable and not self._world.scheduler.is_drained(each.node)
        }
        self._operator_state = dict(self._operator_state.items() & self._operator_state_at_last_pass.items())

    def _forget(self, subject, *verbs):
        for verb in verbs:
            self._operator_state.pop((verb, subject), None)

    def _in_force(self, node, *verbs):
        """The first of these that is in force for a node."""
        for verb in verbs:
            subjects = (None, pool_name(node)) if verb == "pause" else (node,)
            if any(self._operator_state.get((verb, each), 0) > self._world.now for each in subjects):
                return verb
        return None

    # Calls to a provider

    def check_start(self, node, provider, launch):
        is_replay = (node, launch) in self._launches
        self._launches.add((node, launch))
        self._check_reads(f"{node} was started", provider)
        if node not in self._world.site.managed_nodes:
            raise BrokenPromise("person overruled", f"{node} was started, but is in no pool")
        verbs = ["blacklist"] if is_replay or node in self._asked_to_start else ["blacklist", "pause"]
        if (obstacle := self._in_force(node, *verbs)) and not self._is_restore_undetectable:
            raise BrokenPromise("person overruled", f"{node} was started in spite of a {obstacle}")

    def check_new_machine(self, machine):
        self._forget(machine.node, "cancel")
        self._world.reached[f"a machine was made: {self._world.site.providers[machine.provider]}"] += 1
        if self._is_restore_undetectable:
            return
        if len(self._world.machines.existing(machine.node)) > 1:
            raise BrokenPromise("made twice", f"{machine.node} has two machines")
        # A boot goes on if a limit is lowered after it has begun.
        sites = [*self._sites_during_boot[machine.node], self._world.site.at(self._world.now)]
        limits = [self._limit_passed(site, machine) for site in sites]
        if all(limits):
            raise BrokenPromise("limit passed", f"{limits[-1]}, by {machine}")

    def _limit_passed(self, site, new):
        paid = [each for each in self._world.machines.existing() if self._is_known(each)]
        counted = [each.node for each in paid if each not in self._once_blacklisted]
        pool = site.pool_of(new.node)
        in_pool = [node for node in counted if pool_name(node) == pool_name(new.node)]
        if _exceeds(len(in_pool), pool.max_nodes):
            return "the pool's max_nodes"
        if _exceeds(len(counted), site.max_nodes):
            return "max_nodes"
        spend = sum(self._least_price(site, each) for each in paid)
        if self._least_price(site, new) and _exceeds(spend, site.max_price):
            return "max_price_per_hour"
        return None

    def _least_price(self, site, machine):
        """Only Redis tells the limits the price of a type that has left the settings."""
        pool = site.pool_of(machine.node)
        if self.has_lost_data and machine.type in TYPES[1 + pool.fallbacks :]:
            return min(pool.price, pool.price_of(machine.type))
        return pool.price_of(machine.type)

    def _is_known(self, machine):
        """Only Redis remembers the pool and the price of a machine that the settings no longer cover."""
        site = self._world.site
        is_covered = (
            machine.node in site.managed_nodes and site.pool_of(machine.node).provider == machine.provider
        )
        return is_covered or not self.has_lost_data

    def check_stop(self, machine, provider):
        world, node = self._world, machine.node
        world.reached[f"a machine was stopped: {world.site.mode_of(node)}"] += 1
        for job in world.scheduler.jobs_on(node):
            if machine in job.machines:
                self.check_eviction(job, node)
        self._check_reads(f"{machine} was stopped", provider)
        if node not in world.site.managed_nodes:
            raise BrokenPromise("person overruled", f"{machine} was stopped, but is in no pool")
        is_asked_off = machine in self._asked_to_stop and machine not in self._shutdown_cancelled
        is_powered_down = machine in self._powered_down or world.scheduler.has_powered_down(node)
        is_wanted_off = is_asked_off or is_powered_down
        if not (is_wanted_off or self._is_restore_undetectable) and (obstacle := self._why_protected(node)):
            raise BrokenPromise("person overruled", f"{machine} was stopped in spite of a {obstacle}")

    def _why_protected(self, node):
        if node in self.drained_by_hand:
            return "drain"
        if self._world.states.get(node) in ("stopping", "blacklisted"):
            return None  # the point of no return came first
        pool = self._world.site.pools[pool_name(node)]
        if self._world.scheduler.nodes[node].reserved and not pool.stop_when_reserved:
            return "reservation"
        return self._in_force(node, "hold", "cancel", "pause")

    def _check_reads(self, what, provider):
        has_read_failed = provider.last_list_failed or self._world.scheduler.last_read_failed
        if has_read_failed and not self._is_restore_undetectable:
            raise BrokenPromise("acted on stale data", f"{what} although the last read had failed")

    # Changes in the scheduler

    def check_eviction(self, job, node):
        """A job that only waits for its nodes to boot comes to no harm if it can be requeued."""
        world = self._world
        machines = world.machines.existing(node)
        if (self._forced - self._shutdown_cancelled).intersection(machines):
            world.reached["a force ended a job"] += 1
        elif world.scheduler.is_working(job):
            raise BrokenPromise("job killed", f"{job.id} was running on {node}")
        elif not (job.started_at or job.requeueable) and self._could_start(job, node):
            raise BrokenPromise("job killed", f"{job.id} was waiting for {node}, and cannot be requeued")

    def _could_start(self, job, node):
        """Not if it holds a node that Slurm has as up, and whose machine has died."""
        is_forced = self._world.states.get(node) == "draining" and node in self._world.forced_nodes
        has_died = self._world.scheduler.nodes[node].stage == "on" and not self._world.machines.working(node)
        return not (is_forced or has_died)

    def check_drains(self):
        for node in self.drained_by_hand:
            if not self._world.scheduler.has_admins_drain(node):
                raise BrokenPromise("person overruled", f"an administrator's drain of {node} was undone")

    def check_cancel(self, job, reason):
        if self._site_at_last_pass.could_run(job.pool, job.nodes, job.cpus):
            raise BrokenPromise("job cancelled", f"{job.id} could run, but was told that it {reason}")

    def check_job_start(self, job):
        for machine in filter(None, job.machines):
            if self._world.site.pool_of(machine.node).ready:
                self._world.reached["a job started after a readiness check"] += 1
            if machine.node in self._resumed_by_hand or self._is_restore_undetectable:
                continue
            if machine in self._kept:
                raise BrokenPromise("kept machine used", f"{job.id} started on {machine}")
            if any(
                (earlier, machine.node) in self._exclusive_jobs
                for earlier in machine.jobs
                if earlier is not job
            ):
                raise BrokenPromise(
                    "machine shared", f"{job.id} is the second job on the exclusive {machine}"
                )

    def check_readiness(self):
        """Before each scheduling cycle. It is mere luck if no job is waiting for such a node."""
        world = self._world
        if self._is_restore_undetectable:
            return
        for node in world.site.nodes:
            if not world.site.pool_of(node).ready or node in self._resumed_by_hand:
                continue
            machine = world.machines.working(node)
            is_open_to_jobs = machine and world.scheduler.is_in_service(node)
            if is_open_to_jobs and not world.machines.has_passed_check(machine):
                raise BrokenPromise("not ready", f"{machine} is open to jobs, but has passed no check")

    # Passes

    def check_pass(self, plan):
        world = self._world
        self._site_at_last_pass, self._operator_state_at_last_pass = world.site, dict(self._operator_state)
        for node in world.site.nodes:
            self._follow(node, world.states.get(node, "off"))
        if not all(event.reason for move in plan.moves for event in move.events):
            raise BrokenPromise("no reason", "a node was moved without one")
        explained = {job for wait in plan.waiting if wait.reason for job in wait.jobs}
        if unexplained := sorted(world.service.pending_jobs() - explained):
            raise BrokenPromise("no reason", f"{unexplained[0]} waits without one")
        if any(not each.for_budget for each in plan.reserved) and not world.service.knows_of_a_wide_job():
            raise BrokenPromise("reserved for nothing", "a pass reserves nodes, and no wide job waits")
        if not self._is_restore_undetectable:
            self._check_operator_state_stands()
            self._check_passing_states(plan)
            self._check_servers_are_spared(plan)
            self._check_kept_machines()

    def _check_kept_machines(self):
        """A machine counts as kept from when its drain is in the scheduler. Before that, a job may still land."""
        world = self._world
        nodes = world.service.kept_nodes()
        self._kept = {
            each
            for node in nodes
            if world.scheduler.is_drained(node)
            for each in world.machines.existing(node)
        }
        for node in nodes:
            world.reached[f"a failed machine was kept: {world.site.mode_of(node)}"] += 1
        unprotected = [
            pool_name(node) for node in nodes if not (self._why_protected(node) or self.has_lost_data)
        ]
        if len(unprotected) > len(set(unprotected)):
            raise BrokenPromise("too many kept", f"{nodes} are all kept on")

    def check_reservations(self):
        """After each tick. One may go by with a change that timed out, and the next with its landing late."""
        world = self._world
        can_delete = not (world.scheduler.is_down or world.service.frozen_worker)
        has_a_cause = world.service.knows_of_a_wide_job() or world.site.budget is not None
        is_needless = world.scheduler.reserved_by_nodeops() and not has_a_cause
        self._needless_reservation_ticks = (
            self._needless_reservation_ticks + 1 if can_delete and is_needless else 0
        )
        if self._needless_reservation_ticks > 2:
            raise BrokenPromise("reserved for nothing", "nodes stay reserved, and no wide job waits")

    def _check_servers_are_spared(self, plan):
        """ "auto" switches them no more often than a timer of ten minutes would."""
        world = self._world
        site = world.site.at(world.now)
        for event in (event for move in plan.moves for event in move.events):
            node = event.node
            if not (site.has_servers(node) and site.pool_of(node).idle_timeout == "auto"):
                continue
            if event.reason.startswith("booted ahead"):
                raise BrokenPromise("server worn", f"{node} was booted ahead")
            if event.new == "draining" != event.old and event.reason.startswith("idle,"):
                world.reached["auto shut down an idle server"] += 1
                if world.now < self._last_seen_at_work(node) + SERVER_IDLE_SECONDS:
                    raise BrokenPromise("server worn", f"{node} is shut down before ten idle minutes")

    def _last_seen_at_work(self, node):
        """Or when it was switched on."""
        machine = self._world.machines.latest(node)
        ends = [job.ended_at for job in machine.jobs if node in job.placed_on]
        return max([machine.born_at, *(end for end in ends if end < self._world.scheduler.read_at - 1)])

    def _check_operator_state_stands(self):
        shown = self._world.service.operator_state() if self._operator_state else set()
        for (verb, subject), until in self._operator_state.items():
            is_covered = verb == "pause" or subject in self._world.site.managed_nodes
            if until == math.inf and is_covered and (verb, subject) not in shown:
                raise BrokenPromise(
                    "operator state lost", f"the {verb} of {subject or 'the cluster'} is gone"
                )

    def _follow(self, node, state):
        machines = self._world.machines.existing(node)
        if state == "blacklisted":
            self._once_blacklisted.update(machines)
        if state != "booting":
            self._sites_during_boot[node].clear()
        elif (site := self._world.site.at(self._world.now)) not in self._sites_during_boot[node]:
            self._sites_during_boot[node].append(site)
        if state == "off" and not machines and self._world.scheduler.is_parked(node):
            self._resumed_by_hand.discard(node)

    def _check_passing_states(self, plan):
        world = self._world
        alerted = {alert.pool for alert in plan.summary.alerts}
        silent = [
            (node, state)
            for node, state in world.states.items()
            if state in PASSING_STATES
            and not (alerted & {"", pool_name(node)} or self._may_wait(node, state))
        ]
        self._silent_since = {each: self._silent_since.get(each, world.now) for each in silent}
        for (node, state), since in self._silent_since.items():
            if world.now > since + LONGEST_SILENCE:
                raise BrokenPromise("stuck in silence", f"{node} is still {state}, and there is no alert")

    def _may_wait(self, node, state):
        """A drain waits for its jobs, a person may keep a failed boot, and /healthz names a frozen worker."""
        world = self._world
        if state == "draining":
            return world.service.frozen_worker or world.scheduler.jobs_on(node)
        return world.service.frozen_worker or self._why_protected(node) or node in world.service.plan.notes
