"""Plays the faults against a site, a few at a time, with the judge looking on."""

import random
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

from tests.chaos import people, workload
from tests.chaos.faults import KIND_OF, LANES
from tests.chaos.faults.settings import LETTING_GO
from tests.chaos.judge import Judge
from tests.chaos.judge.machines import leftovers
from tests.chaos.judge.records import Violation
from tests.chaos.judge.tracebacks import check_tracebacks
from tests.chaos.judge.workers import check_workers
from tests.chaos.pools import POOL_OF, STREAM_POOLS
from tests.chaos.settings import ALLOWANCE, BUDGET
from tests.chaos.site import Ended, chaos_site
from tests.chaos.tally import Tally

_FIRST_ROUND_PAUSE = 2
_PAUSE_AFTER_A_MISS = 1
_SECONDS_FOR_A_FIRST_HIT = 900
_EMPTYING_SECONDS = 240
_PROGRESS_SECONDS = 60


class Runner:
    def __init__(self, site, seed, wanted, names, say):
        """It plays the faults with these names, until each has struck and `wanted` have in all."""
        self._site, self._seed, self._wanted, self._names, self._say = site, seed, wanted, names, say
        self.judge, self.tally = Judge(site), Tally(faults=Counter(dict.fromkeys(names, 0)))
        self._began = self._said = time.monotonic()
        self._enough, self._errors, self._threads, self._acts = threading.Event(), [], [], Counter()

    def run(self):
        site = self._site
        try:
            # Until nodeops has parked a new CLOUD node, Slurm gives it jobs by itself.
            assert site.within(_EMPTYING_SECONDS, lambda: not leftovers(site), 0.5), leftovers(site)
            workload.submit_tempting_jobs(site)
            for pool in STREAM_POOLS:
                self._start(
                    f"{pool} jobs", partial(workload.stream_jobs, site, pool=pool, enough=self._enough)
                )
            for act in people.ACTS:
                self._start(act.__name__, partial(self._act, act))
            lanes = [self._start(f"{name} lane", partial(self._play, lane)) for name, lane in LANES.items()]
            self._watch(lambda: not any(lane.is_alive() for lane in lanes))
            self._enough.set()
            self._wait_until_empty()
            self.tally.facts.update(self.judge.check_at_the_end())
            check_workers(site)
            check_tracebacks(self.judge.tracebacks())
            if self._names == KIND_OF.keys():
                self.tally.check_shares()
                self.tally.check_enough_happened()
        finally:
            self._enough.set()
            site.ended.set()
            for thread in self._threads:
                thread.join()
            self.tally.tracebacks, self.tally.exits = self.judge.tracebacks(), Counter(site.service.exits)

    def _start(self, name, work):
        def guarded():
            try:
                with suppress(Ended):
                    work(rng=random.Random(f"{self._seed} {name}"))
            except Exception as error:
                self._errors.append(error)

        self._threads.append(threading.Thread(target=guarded, name=name))
        self._threads[-1].start()
        return self._threads[-1]

    def _play(self, lane, rng):
        """Until there have been enough faults, and each of this lane's has struck."""
        shares = {fault: share for fault, share in lane.shares.items() if fault.__name__ in self._names}
        pause = _FIRST_ROUND_PAUSE
        while shares:
            self._site.pause(rng.uniform(0.3, 1.7) * pause)
            if unplayed := [fault for fault in shares if not self.tally.faults[fault.__name__]]:
                if time.monotonic() > self._began + _SECONDS_FOR_A_FIRST_HIT and self._has_enough():
                    raise Violation("vacuous", f"{unplayed[0].__name__} never hit anything")
            elif self._has_enough():
                return
            # A fault that keeps missing must not keep the lane's others from being played.
            if unplayed and (self._has_enough() or rng.random() < 0.7):
                self._strike(rng.choice(unplayed), rng)
                continue
            fault = rng.choices(list(shares), shares.values())[0]
            has_room = self._names != KIND_OF.keys() or self.tally.has_room_for(fault.__name__)
            pause = lane.mean_pause if has_room and self._strike(fault, rng) else _PAUSE_AFTER_A_MISS

    def _strike(self, fault, rng):
        began = time.time()
        struck = bool(fault(self._site, random.Random(rng.random())))
        self.tally.faults[fault.__name__] += struck
        with (self._site.cluster.dir / "faults.log").open("a") as log:
            print(f"{began:.2f} to {time.time():.2f}", fault.__name__, "" if struck else "missed", file=log)
        return struck

    def _has_enough(self):
        return self.tally.faults.total() >= self._wanted

    def _act(self, act, rng):
        while not self._enough.wait(rng.uniform(1, 6)):
            if done := act(self._site, rng, self.judge):
                self._acts[done] += 1

    def _watch(self, is_done, seconds=float("inf")):
        deadline = time.monotonic() + seconds
        while True:
            done, began = is_done(), time.thread_time()
            self.tally.facts = Counter(self.judge.check() | self._acts)
            self.tally.seconds = time.monotonic() - self._began
            if self._errors:
                raise self._errors[0]
            if done or time.monotonic() > deadline:
                return done
            self._site.service.supervise()
            if time.monotonic() > self._said + _PROGRESS_SECONDS:
                self._said = time.monotonic()
                self._say(self.tally.summary())
            time.sleep(2 + 20 * (time.thread_time() - began))  # so the judge takes a twentieth of a core

    def _wait_until_empty(self):
        """With no more faults or jobs, and money for the last ones, the cluster must empty without help."""
        site = self._site
        workload.cancel_tempting_jobs(site)
        site.settings.change(LETTING_GO | {BUDGET: self.judge.spent + 10 * ALLOWANCE})
        self._watch(lambda: not any(thread.is_alive() for thread in self._threads), _EMPTYING_SECONDS)
        # A mirror may have brought back a cancel that had been released just before Redis lost its data.
        for node in POOL_OF:
            site.insist("DELETE", f"/nodes/{node}/hold")
        if not self._watch(lambda: not leftovers(site), _EMPTYING_SECONDS):
            raise Violation("not empty", f"{_EMPTYING_SECONDS} s after the last job: {leftovers(site)}")
        if not self._watch(self.judge.is_all_booked, _EMPTYING_SECONDS):
            raise Violation("ledger wrong", f"it is not up to date {_EMPTYING_SECONDS} s after the last stop")


def run(seed, wanted, *, only=(), env=None, say=print, logs=None):
    """Returns the tally, and the violation or None. After a violation the logs are kept, as they are with `logs`."""
    say(f"seed {seed}: each fault, and at least {wanted} in all")
    with chaos_site(env or {}) as site:
        runner, violation = Runner(site, seed, wanted, set(only or KIND_OF), say), None
        is_clean = False
        try:
            runner.run()
            is_clean = True
        except Violation as found:
            violation = found
        finally:
            if logs or not is_clean:
                folder = logs / f"seed-{seed}" if logs else Path(tempfile.mkdtemp(prefix=f"chaos-{seed}-"))
                site.keep_logs(folder)
                runner.judge.keep_records(folder)
                say(f"the logs are kept in {folder}")
    say(f"seed {seed}: {runner.tally.summary()}")
    say(f"seed {seed}: the budget was passed by at most {runner.judge.overshoot:.0f} s of one machine")
    return runner.tally, violation
