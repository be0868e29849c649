"""An audit hook that refuses every connection, datagram and name lookup that could leave this host."""

import os
import sys

# Names a network namespace that a test has made, and that has no way out. Within it, anything is allowed.
PRIVATE_NETWORK = "NODEOPS_TEST_NETWORK"


class NotLoopbackError(PermissionError):
    pass


def install():
    sys.addaudithook(_audit)


def _audit(event, args):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        # Any other form of address is a Unix socket's, or none at all on a connected socket.
        if isinstance(args[1], tuple):
            _require_loopback(event, args[1][0])
    elif event == "socket.getnameinfo":
        _require_loopback(event, args[0][0])
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        _require_loopback(event, args[0])


def _require_loopback(event, host):
    if isinstance(host, bytes | bytearray):
        host = host.decode(errors="replace")
    if host is None or not isinstance(host, str):
        return
    if not (_is_loopback_address(host) or _is_loopback_name(host.lower()) or _is_in_private_network()):
        raise NotLoopbackError(f"tests may reach only loopback, not {host!r} ({event})")


def _is_in_private_network():
    return os.environ.get(PRIVATE_NETWORK) == os.readlink("/proc/thread-self/ns/net")  # noqa: PTH115


def _is_loopback_address(text):
    import ipaddress

    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _is_loopback_name(name):
    """Only /etc/hosts is believed, since asking DNS would itself leave the host."""
    if name == "localhost":
        return True
    with open("/etc/hosts", errors="replace") as hosts:  # noqa: PTH123 (pathlib would slow every child's start)
        entries = [line.partition("#")[0].lower().split() for line in hosts]
    addresses = [entry[0] for entry in entries if name in entry[1:]]
    return bool(addresses) and all(map(_is_loopback_address, addresses))
