"""Greta's ZeroMQ socket, on which OAR 3 asks for nodes to be woken and halted. It has no replies or authentication."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Literal, NamedTuple

import msgspec
import zmq

from nodeops.errors import NodeopsError

LARGEST_MESSAGE = 4 << 20
# Above this, ZeroMQ cuts the connection rather than buffer the frame, and does not tell us.
_LARGEST_FRAME = 64 << 20
_MOST_QUEUED = 16


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class Message(msgspec.Struct, frozen=True):
    cmd: Literal["CHECK", "HALT", "WAKEUP"]
    nodes: tuple[str, ...] | None = None


def parse_address(text: str) -> Address:
    host, _, port = text.rpartition(":")
    if not (host and ":" not in host and port.isdecimal() and 0 < int(port) < 65536):
        raise ValueError(f"{text!r} is not a host name or IPv4 address and a port, such as 127.0.0.1:6672")
    return Address(host, int(port))


def address_in(conf: Mapping[str, str]) -> Address:
    return parse_address(f"{conf.get('GRETA_SERVER') or '127.0.0.1'}:{conf.get('GRETA_PORT') or 6672}")


def parse_message(frames: list[bytes]) -> Message:
    """Raises ValueError."""
    if len(frames) != 1:
        raise ValueError(f"it has {len(frames)} frames, not one")
    if len(frames[0]) > LARGEST_MESSAGE:
        raise ValueError(f"it has {len(frames[0])} bytes, and the limit is {LARGEST_MESSAGE}")
    try:
        message = msgspec.json.decode(frames[0], type=Message)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    if message.cmd != "CHECK" and message.nodes is None:
        raise ValueError(f"{message.cmd} needs a list in `nodes`")
    return message


@contextmanager
def bound(address: Address) -> Iterator["zmq.Socket[bytes]"]:
    with zmq.Context() as context, context.socket(zmq.PULL) as inbox:
        inbox.linger, inbox.maxmsgsize, inbox.rcvhwm = 0, _LARGEST_FRAME, _MOST_QUEUED
        try:
            # ZeroMQ binds to numbers, not to host names.
            inbox.bind(f"tcp://{socket.gethostbyname(address.host)}:{address.port}")
        except (OSError, UnicodeError, zmq.ZMQError) as error:
            in_use = isinstance(error, zmq.ZMQError) and error.errno == zmq.EADDRINUSE
            cause = "the port is in use; is OAR's own Greta running?" if in_use else error
            raise NodeopsError(f"cannot listen on {address}: {cause}") from None
        yield inbox
