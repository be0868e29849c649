"""What came of an operator's request."""

from nodeops.lifecycle import State
from nodeops.steps.reports.values import JobReport, Report
from nodeops.steps.requests import Answer


class Outcome(Report):
    """`jobs` are those that a shutdown found on the node; a forced one sorts their ids into the last two."""

    name: str
    state: State
    accepted: bool
    message: str
    jobs: list[JobReport]
    requeued: list[str]
    lost: list[str]

    @property
    def sentence(self) -> str:
        """The message, and the fate of the jobs."""
        waited_for = [] if self.requeued or self.lost else [job.id for job in self.jobs]
        fates = {"waits for": waited_for, "requeues": self.requeued, "loses": self.lost}
        told = (f"{verb} job{'s' * (len(ids) > 1)} {', '.join(ids)}" for verb, ids in fates.items() if ids)
        return "; ".join([self.message, *told])


class Outcomes(Report):
    items: list[Outcome]


class PauseReport(Report):
    pool: str | None
    paused: bool
    message: str


def outcome(answer: Answer) -> Outcome:
    record = answer.record
    forced = answer.jobs if record.shutdown and record.shutdown.force else ()
    return Outcome(
        name=record.name,
        state=record.state,
        accepted=answer.accepted,
        message=answer.message,
        jobs=[JobReport.model_validate(job) for job in answer.jobs],
        requeued=[job.id for job in forced if job.requeueable],
        lost=[job.id for job in forced if not job.requeueable],
    )


def pause_report(pool: str | None, *, paused: bool) -> PauseReport:
    what = f"pool {pool}" if pool else "the cluster"
    told = "is paused: nothing starts or stops, except on request" if paused else "is resumed"
    return PauseReport(pool=pool, paused=paused, message=f"{what} {told}")
