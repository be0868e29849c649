"""Watches jobs that have room and still do not start, so that they cannot grow the cluster for ever."""

from functools import cached_property

from msgspec.structs import replace

from nodeops.durations import duration
from nodeops.model import Event, JobWatch, Wait
from nodeops.plan.cover import Cover, Exceptions
from nodeops.plan.draft import Draft

# A job that no node was booted for may only have been held back for a bigger one, so it gets another try.
TIMEOUTS_UNTIL_RETRY = 12


class Watches:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._timeout = draft.settings.policy.job_start_timeout
        snapshot = draft.snapshot
        earlier = snapshot.memory.jobs if snapshot.resets == snapshot.memory.resets else {}
        groups = snapshot.scheduler.queue.groups if earlier else ()
        pending = {job.id: job.pending for group in groups for job in group.jobs if job.id in earlier}
        self.jobs = {
            job: watch
            for job, watch in earlier.items()
            if pending.get(job) == watch.pending and not self._gets_another_try(watch)
        }

    @cached_property
    def _array_sizes(self) -> dict[str, int]:
        groups = self._draft.snapshot.scheduler.queue.groups
        return {job.id: job.pending for group in groups for job in group.jobs if job.pending != 1}

    def exceptions(self) -> Exceptions:
        return Exceptions(
            alone={job for job, watch in self.jobs.items() if watch.alone},
            barred={job for job, watch in self.jobs.items() if watch.stuck},
        )

    def update(self, answer: Cover) -> tuple[Wait, ...]:
        """Take in a pass's placement. Returns the waits of the jobs that it left out."""
        now, earlier = self._draft.now, self.jobs
        barred = tuple(job for job, watch in earlier.items() if watch.stuck)
        self.jobs = {
            job: w if w.stuck else JobWatch(now, w.pending, alone=True)
            for job, w in earlier.items()
            if w.stuck or w.alone
        }
        for job, empty in answer.has_room.items():
            watch = earlier.get(job) or JobWatch(now, self._array_sizes.get(job, 1), empty)
            if watch.empty != empty:
                watch = replace(watch, since=now, empty=empty)
            elif now - watch.since > self._timeout:
                watch = replace(watch, since=now, alone=True, stuck=empty)
            self.jobs[job] = watch
        self._note_newly_stuck({job for job in answer.has_room if self.jobs[job].stuck})
        if not barred:
            return ()
        reason = (
            f"it did not start in {duration(self._timeout)} on empty nodes that fit it, so none are booted for it;"
            " see the scheduler's own reason, then `nodeops resume`"
        )
        self._draft.alert(
            "stuck", f"job {barred[0]}{f' and {len(barred) - 1} more' * (len(barred) > 1)}: {reason}"
        )
        return (Wait(barred, reason),)

    def _note_newly_stuck(self, jobs: set[str]) -> None:
        if not jobs:
            return
        draft = self._draft
        booted_for = {record.life.job for record in draft.records.values() if record.life}
        for job in sorted(jobs):
            self.jobs[job] = replace(self.jobs[job], booted=job in booted_for)
            draft.events.append(
                Event(draft.now, f"job {job} has nodes but does not start; no more are booted for it")
            )

    def _gets_another_try(self, watch: JobWatch) -> bool:
        expired = self._draft.now - watch.since > TIMEOUTS_UNTIL_RETRY * self._timeout
        return watch.stuck and not watch.booted and expired
