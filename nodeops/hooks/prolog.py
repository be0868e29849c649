"""The PrologSlurmctld hook, which makes a job start as soon as its nodes are up.

Slurm checks only every 30 s whether the nodes of a CONFIGURING job have come up. But it also checks at the moment
that the job's prolog ends. So our prolog waits until the nodes are up, and the job starts at once.

A thousand prologs may wait at once. Each must use little memory, and they must not each poll Slurm. So:

1. The prolog connects to the one `NodePoller` that all share, and starts it if there is none.
2. It sends its job, nodes and deadline: a `WaitingJob`, as one line of JSON.
3. It replaces itself with a small shell, which blocks on reading a line from the poller.
4. The poller sends that line once the wait is over, and the shell exits 0.
5. The poller asks the service for a poll.

A poll at the prolog's start would come just before Slurm begins to power the nodes up, and so could boot none. Polls
are spaced to spare slurmctld, so it would also delay the one that ResumeProgram asks for.

If the poller dies, the shell reads the end of the file instead. It then runs the prolog again, from step 1.
"""

import json
import math
import os
import signal
import socket
import struct
import sys
import time
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress

from nodeops.hooks.process import detach
from nodeops.hooks.settings import HookPool, HookSettings
from nodeops.hooks.slurm_bin_dir import controllers_bin_dir
from nodeops.hooks.trigger import request_poll

# When the prolog runs again, this variable gives it its deadline and the number of its tries so far.
_RETRY_VARIABLE = "NODEOPS_PROLOG"
_MAX_TRIES = 5
# "$@" is the command that runs the prolog again.
_SHELL_SCRIPT = 'trap "exit 0" ALRM TERM; read -r word || "$@"; exit 0'
_GRACE_SECONDS = 2
_LONGEST_WAIT_SECONDS = 7 * 86400


def wait_for_nodes(settings: HookSettings, nodes: Sequence[str], pools: Mapping[str, HookPool]) -> None:
    """Replaces this process, or raises."""
    deadline, tries = _deadline_and_tries(pools)
    if tries >= _MAX_TRIES:
        raise OSError("the process that polls Slurm keeps dying; the job may start up to 30 s late")
    if not (job := os.environ.get("SLURM_JOB_ID")):
        raise ValueError("SLURM_JOB_ID is not set; this hook is for PrologSlurmctld")
    exclusive = [node for node, pool in pools.items() if pool.exclusive]
    waiting_job = {"job": job, "nodes": nodes, "exclusive": exclusive, "deadline": deadline}
    # An alarm outlives exec, and ends the wait even if the poller is frozen.
    signal.signal(signal.SIGALRM, lambda *_: os._exit(0))
    signal.alarm(math.ceil(max(deadline - time.monotonic(), 0)) + _GRACE_SECONDS)
    connection = _connect_to_poller(settings)
    with suppress(ConnectionError):
        connection.sendall(json.dumps(waiting_job).encode() + b"\n")
    os.dup2(connection.fileno(), 0)  # the shell's standard input
    prolog_again = [sys.executable, "-P", "-m", "nodeops", "--config", str(settings.path), "hook", "prolog"]
    environment = {**os.environ, _RETRY_VARIABLE: json.dumps([deadline, tries + 1])}
    os.execve(
        "/bin/sh", ["nodeops-prolog", "-c", _SHELL_SCRIPT, "nodeops-prolog", *prolog_again], environment
    )


def _deadline_and_tries(pools: Mapping[str, HookPool]) -> tuple[float, int]:
    if from_last_try := json.loads(os.environ.get(_RETRY_VARIABLE, "null")):
        deadline, tries = from_last_try
        return deadline, tries
    longest_boot = max(pool.longest_boot for pool in pools.values())
    return time.monotonic() + min(longest_boot, _LONGEST_WAIT_SECONDS), 0


def _pollers_address(settings: HookSettings) -> str:
    """An abstract socket has no file, so a poller that dies leaves nothing behind to clean up."""
    return f"\0nodeops-prolog-{os.geteuid()}-{zlib.crc32(os.fsencode(settings.path)):x}-{settings.cluster}"


def _is_same_user(connection: socket.socket) -> bool:
    """An abstract socket has no permissions, so each end checks who is at the other."""
    _, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.geteuid())


def _connect_to_poller(settings: HookSettings) -> socket.socket:
    address = _pollers_address(settings)
    for _ in range(_MAX_TRIES):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(_GRACE_SECONDS)
        if connection.connect_ex(address) == 0 and _is_same_user(connection):
            connection.settimeout(None)
            return connection
        connection.close()
        # Of several prologs that try this at once, only one can bind. The others connect in their next try.
        with suppress(OSError):
            return _start_poller(settings, address)
        time.sleep(0.01)
    # Another user holds the address, so this prolog gets a poller of its own. For "" the kernel picks an address.
    return _start_poller(settings, "")


def _start_poller(settings: HookSettings, address: str) -> socket.socket:
    """Returns a connection to it. That is made first, since a poller with no connection exits."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(listener.getsockname())
        bin_dir = controllers_bin_dir()

        def poll() -> None:
            from nodeops.hooks.node_poller import NodePoller
            from nodeops.hooks.slurm_client import SlurmClient

            slurm = SlurmClient(settings, bin_dir)
            NodePoller(slurm, listener, _is_same_user, on_release=lambda: request_poll(settings)).run()

        detach(poll, keep=listener.fileno())
    return connection
