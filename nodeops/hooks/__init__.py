"""The programs that a scheduler calls. A hook only asks the service for an early poll, and the prolog also waits.

Hooks load only the standard library, and the few modules of nodeops that do the same. Slurm starts a prolog and an
epilog for every job, perhaps a thousand at once, on the controller's own host. To import pydantic, msgspec and
redis-py would multiply the time and the memory of each. That is why this package has small versions of its own of
three things that the service has too:

- `settings` reads the few keys that a hook needs, and validates nothing. The service has done that.
- `redis_client` sends one command.
- `slurm_client` runs the three commands that the prolog needs.

Tests check that they have the service's defaults, and read Redis URLs as it does. A hook starts in `dispatch`.
"""

# Each hook's arguments and its help text.
HOOKS = {
    "resume": ("NODES", "Slurm's ResumeProgram."),
    "suspend": ("[-d] NODES [JOBID]", "Slurm's SuspendProgram."),
    "resume-fail": ("NODES", "Slurm's ResumeFailProgram."),
    "prolog": ("", "Slurm's PrologSlurmctld: starts a job once its nodes are up."),
    "epilog": ("", "Slurm's EpilogSlurmctld."),
    "wake": ("< NODES", "OAR's wake-up command."),
    "sleep": ("< NODES", "OAR's sleep command."),
}
