"""A private network with no way out and no DNS. The calling thread becomes the host `head` on it."""

import ctypes
import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import pytest

from tests.guard.loopback_guard import PRIVATE_NETWORK

HEAD, HEAD_ADDRESS, BRIDGE = "head", "10.77.0.1", "site0"

_NAMESPACES = {"net": 0x40000000, "uts": 0x04000000, "mnt": 0x00020000}
_CLONE_FS = 0x00000200
_libc = ctypes.CDLL(None, use_errno=True)


def new_addresses():
    """Machines' addresses, each once. Those that begin 10.77.0 are left for tests to give out by hand."""
    return (f"10.77.{third}.{fourth}" for third in range(1, 255) for fourth in range(1, 255))


@contextmanager
def private_network():
    """Yields the file that stands for /etc/hosts on every host. It begins with the head's name alone.

    Threads and processes that are started within the block stay on that network.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="site-")))
        stack.enter_context(_new_namespaces())
        socket.sethostname(HEAD)
        (folder / "hosts").write_text(f"127.0.0.1 localhost\n{HEAD_ADDRESS} {HEAD}\n")
        (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        commands = [
            "mount --make-rprivate /",
            f"mount --bind {folder}/hosts /etc/hosts",
            f"mount --bind {folder}/nsswitch.conf /etc/nsswitch.conf",
            "mount -t tmpfs run /run",
            "ip link set lo up",
            # Without an address of its own, a bridge takes the lowest of its ports', which changes as they come and go.
            f"ip link add name {BRIDGE} address 02:00:00:00:00:01 type bridge",
            f"ip address add {HEAD_ADDRESS}/16 dev {BRIDGE}",
            f"ip link set {BRIDGE} up",
        ]
        for command in commands:
            subprocess.run(command.split(), check=True)
        here = str(Path("/proc/thread-self/ns/net").readlink())
        stack.enter_context(mock.patch.dict(os.environ, {PRIVATE_NETWORK: here}))
        yield folder / "hosts"


@contextmanager
def _new_namespaces():
    folder = Path.cwd()
    with ExitStack() as stack:
        earlier = [stack.enter_context(Path("/proc/thread-self/ns", name).open()) for name in _NAMESPACES]
        try:
            _call(_libc.unshare, sum(_NAMESPACES.values()))
        except PermissionError:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("network namespaces need root")
        try:
            yield
        finally:
            # A thread may change its mount namespace only while no other shares its working folder.
            _call(_libc.unshare, _CLONE_FS)
            for namespace in earlier:
                _call(_libc.setns, namespace.fileno(), 0)
            os.chdir(folder)


def _call(function, *arguments):
    if function(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
