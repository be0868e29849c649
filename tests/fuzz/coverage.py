"""What a run must have reached. Without this, stories in which nothing happens would pass."""

from tests.fuzz.site import POWER_SAVING_MODES, PROVIDERS, QUEUE_MODES
from tests.fuzz.stories import ACTIONS
from tests.fuzz.world import REASONS

_MODES = (*QUEUE_MODES, *POWER_SAVING_MODES, "oar")
_STATES = ("off", "booting", "idle", "busy", "down", "draining", "stopping", "blacklisted")
_REQUESTS = ("shut_down", "force", "cancel", "recycle", "hold", "start", "blacklist")
_SLURM_CHANGES = (
    *("drain", "evict", "admit", "park", "withhold", "wake", "power_down_asap", "requeue"),
    *("set_addresses", "set_weight", "cancel_job"),
)
_OAR_CHANGES = ("drain", "prepare_power_off", "admit", "park", "withhold", "wake")
_STEADY_KINDS = ("", ", with a readiness check", ", CLOUD", ", with power saving")

EXPECTED = (
    *ACTIONS,
    *(f"a job ran: {mode}" for mode in _MODES),
    *(f"a machine was stopped: {mode}" for mode in _MODES),
    *(f"a machine was made: {kind}" for kind in PROVIDERS),
    *(f"a node was {state}" for state in _STATES),
    *(f"accepted: {verb}" for verb in _REQUESTS),
    *(f"slurm: {change}" for change in _SLURM_CHANGES),
    *(f"oar: {change}" for change in _OAR_CHANGES),
    *(f"steady: {state}{kind}" for state in ("off", "idle", "busy") for kind in _STEADY_KINDS),
    *(f"reason: {words}" for words in REASONS),
    "slurm: a reason in place of off",
    "slurm: a reason in place of withheld",
    "nodes were reserved for a wide job",
    "nodes were reserved for a budget",
    "a reserved node was open to short jobs",
    "a wide job was crowded",
    "auto shut down an idle server",
    "a job started after a readiness check",
    "a change landed late",
    "a force ended a job",
    "a worker died in mid-call",
)


def missed(reached):
    return [each for each in EXPECTED if not reached[each]]
