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
            text = re.sub("^(?:scontrol: )+", "", outcome.stdout, flags=re.MULTILINE)
            pieces = _RECORD.split(text)[1:]
            times = Counter(pieces[::2])
            records = dict(zip(pieces[::2], pieces[1::2], strict=True))
            # A name or comment that imitates a record can only make us keep squeue's count.
            known |= {j: times[j] == 1 and _NODES.findall(records[j]) == [""] for j in new if j in records}
        self._known = known
        return {job for job, unlimited in known.items() if unlimited}
