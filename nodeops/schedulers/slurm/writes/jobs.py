"""The few changes that nodeops makes to jobs."""

import math
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from nodeops.errors import SchedulerError
from nodeops.host.expiry import refuse_if_late
from nodeops.model import OUR_MARK, RunningJob
from nodeops.model.jobs import job_number
from nodeops.model.users import one_sentence
from nodeops.schedulers.slurm.cluster.config import Config
from nodeops.schedulers.slurm.commands import Commands
from nodeops.schedulers.slurm.jobs.comments import Comments, as_comment, is_unset, our_sentence, read_comments
from nodeops.schedulers.slurm.jobs.squeue import read_states
from nodeops.schedulers.slurm.writes.drain import with_our_mark

_JOB_ID = re.compile(r"[0-9]+(?:[_+][0-9]+)?")
_PART_ID = re.compile(r"[0-9]+(?:[_+][0-9]+|_\[[0-9,-]+\])?")
_LONGEST_LIST = 100_000  # Linux takes no argument above 128 KiB
_COMPLETING_WAIT_SECONDS = 3
_MESSAGE_TIMEOUTS_PER_LAUNCH = 3  # one to connect, one for the reply, and one to spare


class JobWriter:
    def __init__(self, commands: Commands, read_config: Callable[[], Config]) -> None:
        self._commands, self._read_config = commands, read_config

    def comment(self, jobs: Sequence[str], sentence: str) -> None:
        self._update(jobs, f"AdminComment={as_comment(sentence)}")

    def tell_terminal(self, job: str, sentence: str) -> None:
        """A failure is ignored, since the srun may have just ended."""
        refuse_if_late()
        self._commands.attempt("scontrol", "notify", job_number(job), as_comment(sentence))

    def leave_reason(self, jobs: Collection[str], reason: str) -> None:
        """A failure is ignored: a lost comment must not keep the jobs from being requeued."""
        with suppress(SchedulerError):
            found = read_comments(self._commands, self._read_config()) if jobs else []
            self._leave_reason([each for each in found if each.id in jobs], reason)

    def _leave_reason(self, jobs: Sequence[Comments], reason: str) -> None:
        """In Comment, or in AdminComment if the user has a comment there."""
        in_comment, in_admin_comment = [], []
        for job in jobs:
            if is_unset(job.comment) or job.comment.startswith(OUR_MARK):
                in_comment.append(job.id)
            elif our_sentence(job.admin_comment) is not None:
                in_admin_comment.append(job.id)
        self._update(in_comment, f"Comment={with_our_mark(reason)}")
        self.comment(in_admin_comment, one_sentence(reason))

    def _update(self, jobs: Sequence[str], setting: str) -> None:
        """scontrol goes on after a job that Slurm refuses, as it does one that has just ended.

        Each job must be as squeue lists it. An array's own number would also change its running tasks. And if only
        some of its pending tasks were named, Slurm would split each of them off as a job of its own.
        """
        # squeue prints an array's throttle, as in `7_[1-9%2]`, but scontrol does not take it.
        ids = [re.sub("%[0-9]+", "", job) for job in jobs]
        for some in _in_lists([job for job in ids if _PART_ID.fullmatch(job)]):
            refuse_if_late()
            self._commands.attempt("scontrol", "update", f"JobId={some}", setting)

    def cancel_if_pending(self, job: str, reason: str) -> None:
        if not _JOB_ID.fullmatch(job):
            raise SchedulerError(f"{job[:60]!r} is not a job id")
        if "PENDING" not in self._states(job).values():
            return
        with suppress(SchedulerError):  # as in `leave_reason`
            parts = read_comments(self._commands, self._read_config(), job)
            pending = [part for part in parts if part.state == "PENDING"]
            self._leave_reason(pending, reason)
            if any(part.is_interactive for part in pending):
                self.tell_terminal(job, one_sentence(f"this job is cancelled, since it {reason}"))
        result = self._commands.attempt("scancel", "--state=PENDING", job)
        if "PENDING" in self._states(job).values():
            raise SchedulerError(f"job {job} is still pending: {result.error_message}")

    def lift_requeue_delay(self, requeued: Iterable[RunningJob]) -> None:
        """Slurm makes a requeued job wait two minutes. If this fails, those minutes are all that is lost."""
        jobs_by_id = {job.id: job for job in requeued}
        jobs = set(jobs_by_id)
        deadline = time.monotonic() + _COMPLETING_WAIT_SECONDS
        while jobs:
            states = {job: state for job, state in self._states().items() if job in jobs}
            if pending := [job for job, state in states.items() if state == "PENDING"]:
                lines = (
                    f"update JobId={job} StartTime={self._next_start(jobs_by_id[job])}\n" for job in pending
                )
                self._commands.attempt("scontrol", stdin="".join(lines))
            # A job that also ran on other nodes is pending only once those have cleaned up.
            jobs = {job for job, state in states.items() if state == "COMPLETING"}
            if not jobs or time.monotonic() > deadline:
                return
            time.sleep(0.2)

    def _next_start(self, job: RunningJob) -> str:
        """Now, unless Slurm may still be trying to launch the job's last run.

        Slurm gives a job a node that has just died, and we requeue the job. It starts again elsewhere. Then the first
        launch times out, and Slurm requeues the job for that, which ends its new run.
        """
        longest_launch = _MESSAGE_TIMEOUTS_PER_LAUNCH * self._read_config().message_timeout
        left = min(math.ceil(job.started_at + longest_launch - time.time()), longest_launch)
        return f"now+{left}" if left > 0 and not job.configuring else "now"

    def _states(self, job: str = "") -> dict[str, str]:
        return read_states(self._commands, self._read_config(), job)


def _in_lists(jobs: Sequence[str]) -> Iterator[str]:
    """As few lists as will do. An array whose tasks alone are too many to name is left out."""
    joined = ",".join(jobs)
    if len(joined) > _LONGEST_LIST and len(jobs) > 1:
        yield from _in_lists(jobs[: len(jobs) // 2])
        yield from _in_lists(jobs[len(jobs) // 2 :])
    elif 0 < len(joined) <= _LONGEST_LIST:
        yield joined
