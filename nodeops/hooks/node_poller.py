"""One process that polls Slurm for all waiting prologs, and exits when none is left. `prolog` has the whole picture."""

import json
import resource
import selectors
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from nodeops.hooks.process import log_error
from nodeops.hooks.slurm_client import NodeState, SlurmClient

_NODE_POLL_SECONDS = 0.25
_JOB_POLL_SECONDS = 1
# A new prolog gets an early poll of the nodes, but no sooner than this after the last.
_MIN_INTERVAL_SECONDS = 0.05
# A slow controller is asked less often: after a command, we wait this many times as long as it took.
_NODE_POLL_BACKOFF = 3
_JOB_POLL_BACKOFF = 9
_MAX_FAILURES = 3


class WaitingJob(NamedTuple):
    """What a prolog sends. After an upgrade it may reach an older release's poller, so the names must not change."""

    job: str
    nodes: list[str]
    exclusive: list[str]  # those of its nodes that must get no other job
    deadline: float  # by time.monotonic()


class NodePoller:
    """Releases a prolog when its nodes are up, one of them has failed, its job has gone, or its deadline has passed."""

    def __init__(
        self,
        slurm: SlurmClient,
        listener: socket.socket,
        is_trusted: Callable[[socket.socket], bool],
        on_release: Callable[[], None],
    ) -> None:
        """`on_release` is called once after each poll that has released any prolog."""
        self._on_release = on_release
        self._slurm, self._listener, self._is_trusted = slurm, listener, is_trusted
        self._selector = selectors.DefaultSelector()
        # Each prolog's connection is in the first of these until its whole line has come, and then in the second.
        self._partial_lines: dict[socket.socket, bytes] = {}
        self._waiting: dict[socket.socket, WaitingJob] = {}
        self._next_node_poll = self._earliest_node_poll = self._next_job_poll = 0.0
        self._failures = 0

    def run(self) -> None:
        # Each prolog takes a descriptor.
        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
        self._listener.setblocking(False)
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._accept_connections()
        while self._partial_lines or self._waiting:
            timeout = max(self._next_node_poll - time.monotonic(), 0) if self._waiting else None
            for key, _ in self._selector.select(timeout):
                if key.fileobj is not self._listener:
                    self._receive(key.data)
            if self._waiting and time.monotonic() >= self._next_node_poll:
                self._poll()
            self._accept_connections()

    def _accept_connections(self) -> None:
        with suppress(BlockingIOError):
            while True:
                connection, _ = self._listener.accept()
                if self._is_trusted(connection):
                    self._partial_lines[connection] = b""
                    self._selector.register(connection, selectors.EVENT_READ, connection)
                else:
                    connection.close()

    def _receive(self, connection: socket.socket) -> None:
        data = b""
        with suppress(ConnectionError):
            data = connection.recv(1 << 20)
        # A prolog sends one line and no more. Anything else means that it has ended.
        if not data or connection not in self._partial_lines:
            self._release(connection)
            return
        self._partial_lines[connection] += data
        if data.endswith(b"\n"):
            self._waiting[connection] = WaitingJob(**json.loads(self._partial_lines.pop(connection)))
            self._next_node_poll = min(self._next_node_poll, self._earliest_node_poll)

    def _poll(self) -> None:
        waiting_before = len(self._waiting)
        try:
            self._poll_nodes()
            if self._waiting and time.monotonic() >= self._next_job_poll:
                self._poll_jobs()
            self._failures = 0
        except OSError as error:
            self._failures += 1
            self._next_node_poll = self._earliest_node_poll = time.monotonic() + _NODE_POLL_SECONDS
            # No job starts while its prolog runs. If we cannot read Slurm, we would delay one whose nodes are up.
            if self._failures >= _MAX_FAILURES:
                log_error(f"prolog: {error}; {len(self._waiting)} jobs may start up to 30 s late")
                self._release_if(lambda _: True)
        self._release_if(lambda waiting: time.monotonic() >= waiting.deadline)
        if len(self._waiting) < waiting_before:
            self._on_release()

    def _poll_nodes(self) -> None:
        began = time.monotonic()
        nodes = self._slurm.nodes({name for waiting in self._waiting.values() for name in waiting.nodes})
        now = time.monotonic()
        self._earliest_node_poll = now + max(_MIN_INTERVAL_SECONDS, _NODE_POLL_BACKOFF * (now - began))
        self._next_node_poll = max(self._earliest_node_poll, now + _NODE_POLL_SECONDS)
        # Before any prolog is released, or a short job could end and its node get another.
        exclusive = {name for waiting in self._waiting.values() for name in waiting.exclusive}
        self._slurm.power_down_asap(
            [name for name in exclusive & nodes.keys() if nodes[name].needs_power_down_asap]
        )
        self._release_if(lambda waiting: _is_wait_over([nodes.get(name) for name in waiting.nodes]))

    def _poll_jobs(self) -> None:
        began = time.monotonic()
        configuring = self._slurm.configuring_jobs()
        now = time.monotonic()
        self._next_job_poll = now + max(_JOB_POLL_SECONDS, _JOB_POLL_BACKOFF * (now - began))
        self._release_if(lambda waiting: waiting.job not in configuring)

    def _release_if(self, is_over: Callable[[WaitingJob], bool]) -> None:
        for connection, waiting in list(self._waiting.items()):
            if is_over(waiting):
                self._release(connection)

    def _release(self, connection: socket.socket) -> None:
        """Let a prolog end."""
        self._partial_lines.pop(connection, None)
        self._waiting.pop(connection, None)
        self._selector.unregister(connection)
        with connection, suppress(OSError):
            connection.sendall(b"go\n")


def _is_wait_over(nodes: list[NodeState | None]) -> bool:
    """None is a node that is still powered down: Slurm 22.05 hides it, unless PrivateData has `cloud`."""
    all_are_up = all(node and not node.is_booting for node in nodes)
    return all_are_up or any(node and node.will_not_come_up for node in nodes)
