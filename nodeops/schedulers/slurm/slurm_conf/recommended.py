"""The values that nodeops recommends for Slurm's options, both in `nodeops slurm-conf` and in `nodeops check`."""

import math
from collections.abc import Iterable

from nodeops.schedulers.slurm.slurm_conf.running_config import RunningConfig
from nodeops.settings import Pool

# Power saving is off without a finite SuspendTime. Ten years leaves the nodes outside the pools alone too.
NEVER_SECONDS = 315_360_000
# Power saving is off without both programs too, although a queue pool has nothing for them to do.
NO_PROGRAM = "/bin/true"
# Slurm 24.11 and 26.05 overlook a node that is allocated in the same second as their last look for nodes to power up.
# It waits for the next regular look, and by default those are 11 s apart. With 0, Slurm looks every second.
POWER_SAVE_INTERVAL = "power_save_interval=0"
# The most that Slurm's 16-bit options hold.
MAX_16_BIT = 65533
# Slurm's timeouts are this much longer than ours, so that nodeops, which knows the cause, gives up first.
_MARGIN_SECONDS = 60


def resume_timeout(pools: Iterable[Pool]) -> int:
    return _with_margin(max(max(pool.boot_timeout.seconds) for pool in pools))


def suspend_timeout(pools: Iterable[Pool]) -> int:
    return _with_margin(max(pool.stop_timeout for pool in pools))


def private_data_with_cloud(running: RunningConfig | None) -> str:
    """The value of PrivateData that shows powered-down CLOUD nodes, and still hides what it hides now."""
    return ",".join(dict.fromkeys([*(running.words("PrivateData") if running else ()), "cloud"]))


def parameters_for_cloud_addresses(running: RunningConfig | None) -> str:
    """The value of SlurmctldParameters with which Slurm learns each CLOUD node's address, and passes it on."""
    words = [
        word for word in (running.words("SlurmctldParameters") if running else ()) if word != "cloud_dns"
    ]
    # From 23.11 on Slurm always does so, and logs an error for this word.
    if running is None or running.config.version < (23, 11):
        words.append("cloud_reg_addrs")
    return ",".join(dict.fromkeys(words)) or '""'


def _with_margin(seconds: float) -> int:
    return min(math.ceil(seconds) + _MARGIN_SECONDS, MAX_16_BIT)
