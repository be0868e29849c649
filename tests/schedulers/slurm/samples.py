"""Where the output of other releases of Slurm is kept."""

from pathlib import Path

import pytest

CAPTURED = Path(__file__).parent / "captured"
SHARED = Path(__file__).parents[4] / "shared/data/slurm"
LINE_STARTS = (
    "CPUAlloc|AvailableFeatures|ActiveFeatures|Gres|NodeAddr|OS|RealMemory|Partitions|BootTime|LastBusyTime"
    "|CfgTRES|AllocTRES|CurrentWatts|Reason"
)
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(),
    reason="needs other projects' samples of Slurm's output, which are optional and not in this repository;"
    " see docs/testing.md",
)
