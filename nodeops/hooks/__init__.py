"""What a scheduler calls. Hooks start often and as another user, so they load only the standard library."""

HOOKS = {
    "resume": ("NODES", "Slurm's ResumeProgram."),
    "suspend": ("[-d] NODES [JOBID]", "Slurm's SuspendProgram."),
    "resume-fail": ("NODES", "Slurm's ResumeFailProgram."),
    "prolog": ("", "Slurm's PrologSlurmctld: starts a job once its nodes are up."),
    "epilog": ("", "Slurm's EpilogSlurmctld."),
    "wake": ("< NODES", "OAR's wake-up command."),
    "sleep": ("< NODES", "OAR's sleep command."),
}
