"""Keeps the private Slurm on loopback, whatever the host's name resolves to.

Slurm's daemons listen either on every address or on the address of the host's name.
"""

import ipaddress
import socket
import subprocess
from dataclasses import dataclass

_AS_LOCALHOST = ("unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh")


@dataclass(frozen=True)
class Network:
    host: str
    """The short host name that the daemons see."""
    address: str
    """Where clients reach them."""
    loopback_only: bool
    launcher: tuple[str, ...] = ()
    """Goes before the command line of each Slurm program."""


def choose_network() -> Network:
    host = socket.gethostname()
    short = host.partition(".")[0]
    if address := _loopback_address(host):
        return Network(short, address, loopback_only=True)
    if _can_rename_host():
        return Network("localhost", "127.0.0.1", loopback_only=True, launcher=_AS_LOCALHOST)
    # Only the munge key, which is made for this run, keeps other hosts out.
    return Network(short, "127.0.0.1", loopback_only=False)


def _loopback_address(host: str) -> str | None:
    try:
        address = str(socket.getaddrinfo(host, None, socket.AF_INET, socket.SOCK_STREAM)[0][4][0])
    except (OSError, UnicodeError):
        return None
    return address if ipaddress.ip_address(address).is_loopback else None


def _can_rename_host() -> bool:
    """Root can give a process a host name of its own, except in most containers."""
    try:
        return subprocess.run([*_AS_LOCALHOST, "true"], capture_output=True).returncode == 0
    except OSError:
        return False
