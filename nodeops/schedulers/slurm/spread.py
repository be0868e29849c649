"""Tells `-n8`, which may take any number of nodes, from `-N1 -n8`. squeue prints the two alike."""

import re
from collections import Counter
from collections.abc import Sequence

from nodeops.schedulers.slurm.commands import Commands

# Each costs the controller a request. A job not yet asked about keeps squeue's count, on which it can run.
_MOST_A_READ = 100
_RECORD = re.compile(r"^JobId=([0-9]+) ", re.MULTILINE)
_NODES = re.compile(r"^   NumNodes=[0-9]+(-?)", re.MULTILINE)


class SpreadFinder:
    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._known: dict[str, bool] = {}

    def unlimited(self, jobs: Sequence[str]) -> set[str]:
        """Those of these jobs that are known to have no most nodes. The first ones are asked about first."""
        known = {job: self._known[job] for job in jobs if job in self._known}
        if new := [job for job in jobs if job not in known and job.isdecimal()][:_MOST_A_READ]:
            # A job that has just ended makes scontrol fail, but it still shows the others.
            outcome = self._commands.attempt(
                "scontrol", "--all", stdin="".join(f"show job {j}\n" for j in new)
            )
            known |= _parse(outcome.stdout, set(new))
        self._known = known
        return {job for job, unlimited in known.items() if unlimited}


def _parse(text: str, asked: set[str]) -> dict[str, bool]:
    pieces = _RECORD.split(re.sub("^(?:scontrol: )+", "", text, flags=re.MULTILINE))[1:]
    jobs, records = pieces[::2], pieces[1::2]
    # A name or comment may imitate a record, and cut its own short. Both then keep squeue's count.
    false = {job for job, times in Counter(jobs).items() if times > 1 or job not in asked}
    return {
        job: false.isdisjoint(jobs[place : place + 2]) and _NODES.findall(record) == [""]
        for place, (job, record) in enumerate(zip(jobs, records, strict=True))
        if job in asked
    }
