"""The service that `nodeops check --launch` starts if none is running: `python -m` this, with SETTINGS and PID.

It has no dashboard, and touches only the nodes of launch checks. It outlives the command, whose id is PID, so that it
can clean up after a kill. It then stops by itself. It also stops once a full service has made a pass.
"""

import os
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from supervisor import events

from nodeops.errors import NodeopsError, StoreError
from nodeops.model import NodeRecord
from nodeops.service import processes
from nodeops.service.supervise import supervise
from nodeops.settings import Settings, load_settings
from nodeops.settings.only_launch_checks import VARIABLE
from nodeops.store import Store


def has_launch_checks(records: Iterable[NodeRecord]) -> bool:
    """Only those count that a pass could carry on."""
    return any(record.launch_check and not record.launch_check.unmanaged for record in records)


def _serve(settings: Settings, command_pid: int) -> None:
    store = Store(settings)
    # The private Redis has this host's clock, and is not running yet.
    started_at = store.now() if settings.redis_url else time.time()

    def stop_if_done(_: object) -> None:
        with suppress(StoreError):
            is_done = os.getppid() != command_pid and not has_launch_checks(store.records.all().values())
            if is_done or store.passes.has_full_pass_since(started_at):
                signal.raise_signal(signal.SIGTERM)

    os.environ[VARIABLE] = str(started_at)
    roles = (*processes.WORKERS, "beat")
    supervise(settings, lambda: events.subscribe(events.Tick5Event, stop_if_done), roles)


if __name__ == "__main__":
    try:
        _serve(load_settings(Path(sys.argv[1])), int(sys.argv[2]))
    except NodeopsError as error:
        sys.exit(str(error))
