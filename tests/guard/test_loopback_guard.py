"""The events are raised by hand: nothing here opens a connection."""

import subprocess
import sys

import pytest

OUTSIDE = [
    "192.0.2.77",
    "2001:db8::1",
    "::ffff:192.0.2.77",
    "example.invalid",
    b"example.invalid",
    "127.0.0.1.invalid",
]
LOOPBACK = ["127.0.0.1", "127.0.1.1", "::1", "::ffff:127.0.0.1", "localhost", b"127.0.0.1"]
EVENTS = {
    "socket.connect": lambda host: (None, (host, 80)),
    "socket.sendto": lambda host: (None, (host, 80)),
    "socket.sendmsg": lambda host: (None, (host, 80)),
    "socket.getaddrinfo": lambda host: (host, 80, 0, 0, 0),
    "socket.getnameinfo": lambda host: ((host, 80),),
    "socket.gethostbyname": lambda host: (host,),
    "socket.gethostbyaddr": lambda host: (host,),
}


@pytest.mark.parametrize("event", EVENTS)
def test_only_loopback_is_allowed(event):
    for host in LOOPBACK:
        sys.audit(event, *EVENTS[event](host))
    sys.audit("socket.connect", None, "/a/unix/socket")
    for host in OUTSIDE:
        with pytest.raises(PermissionError, match="only loopback"):
            sys.audit(event, *EVENTS[event](host))


def test_a_python_process_that_a_test_starts_is_guarded_too(tmp_path):
    code = "import sys; sys.audit('socket.connect', None, ('192.0.2.77', 80))"
    child = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert child.returncode == 1
    assert "only loopback" in child.stderr
