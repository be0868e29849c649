"""Judges a run from the records of Slurm, the cloud and the power switch.

Of nodeops's own it reads only the ledger and the logs.

records                     what those have recorded
machines, jobs              the promises about each
ledger, budget, boot_loops  the promises about money
tracebacks, workers         the state of the service itself
"""

import math
import time
from collections import Counter

from tests.chaos.judge import boot_loops, budget, jobs, ledger, machines, records, tracebacks
from tests.chaos.pools import CALL_SPAN, POOLS
from tests.chaos.settings import BUDGET


class Judge:
    def __init__(self, site):
        self._site = site
        self._readings = [ledger.Booked(0, {}, {})]
        self._checked = 0  # the readings before this one have passed
        self._preempted = set()
        self.cancels, self.resumes = [], []
        self.overwritten = 0  # an administrator's drains that came between our read and our write
        self.spent = 0  # under the budget
        self.overshoot = 0  # of the budget, in seconds of one machine

    def check(self):
        """Raises Violation, or returns what has happened so far."""
        site, history = self._site, self._site.settings.history
        # In this order: a job that ends meanwhile must not look cut short, nor a new machine unknown.
        self._read_ledger()
        allocations = records.read_allocations(site)
        now, spans, runs = time.time(), records.read_machines(site), records.read_runs(site)

        machines.check_made_once(spans)
        resumes = [*self.resumes, *records.read_expired_fences(site)]
        preempted, requeued = jobs.check_jobs(spans, runs, allocations, resumes)
        self._preempted |= preempted  # since Slurm writes a job's next run over that of a failed launch
        machines.check_cancels(spans, list(self.cancels))
        reached = machines.check_limits(spans, {name: history[f"pools.{name}.max_nodes"] for name in POOLS})
        unused_boots = boot_loops.check_boot_loops(spans, site.losses)
        self._check_new_readings(spans, now)
        spend = budget.Spend(spans, self._readings)
        self.spent = spend.at(now)
        self.overshoot = budget.check_budget(spans, runs, allocations, spend, history[BUDGET], now)

        return {
            "jobs": sum(each.state == "COMPLETED" for each in allocations),
            "jobs preempted": len(self._preempted),
            "jobs requeued before they began": len(requeued),
            "boots": len(spans),
            "stops": sum(each.stopped < math.inf for each in spans),
            "limits reached": reached,
            "boots for jobs that tempt a loop": unused_boots,
            "drains overwritten in a race": self.overwritten,
        }

    def is_all_booked(self):
        stops = [each.stopped for each in records.read_machines(self._site)]
        return self._readings[-1].until > max(stops, default=0)

    def check_at_the_end(self):
        """Once the cluster is empty, and all is booked."""
        site = self._site
        spans, allocations = records.read_machines(site), records.read_allocations(site)
        jobs.check_each_completed_once(site.submitted, spans, records.read_runs(site), allocations)
        self._check_new_readings(spans, math.inf)
        used, booked = ledger.check_ledger_total(spans, self._readings[-1], self._lost())
        ledger.check_job_costs(ledger.read_job_seconds(site), allocations)
        return {"machine-seconds used": round(used), "machine-seconds booked": round(booked)}

    def tracebacks(self):
        logs = (log.read_text(errors="replace") for log in self._site.service.logs())
        return sum(map(tracebacks.causes, logs), Counter())

    def keep_records(self, folder):
        site = self._site
        lines = [*records.read_machines(site), *records.read_runs(site), *self._readings, *self._lost()]
        lines += [*site.settings.history.items()]
        (folder / "records.txt").write_text("".join(f"{each}\n" for each in lines))

    def _read_ledger(self):
        """One that has been lost or put back says nothing until it has passed the last reading."""
        if (reading := ledger.read_booked(self._site)) and reading.until > self._readings[-1].until:
            self._readings.append(reading)

    def _lost(self):
        return ledger.lost_stretches(self._readings, self._site.losses)

    def _check_new_readings(self, spans, now):
        """A stop call counts before its machine has gone, so a reading waits until any such call has had its effect."""
        ready = [each for each in self._readings[self._checked :] if each.until < now - CALL_SPAN]
        ledger.check_ledger(spans, ready, self._lost())
        self._checked += max(len(ready) - 1, 0)
