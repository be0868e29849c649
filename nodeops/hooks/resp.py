"""Sends one command to Redis, at a URL as redis-py reads it."""

import socket
from collections.abc import Mapping, Sequence
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

_TIMEOUT_SECONDS = 1


def send(url: str, command: Sequence[str]) -> None:
    """For a command whose reply is one line. Raises OSError or ValueError, which never hold the password."""
    try:
        parts = urlsplit(url)
        port = parts.port or 6379
    except ValueError:
        raise ValueError("it is not a URL") from None
    options = dict(parse_qsl(parts.query))
    user = unquote(parts.username or "") or options.get("username")
    password = unquote(parts.password or "") or options.get("password")
    database = options.get("db") or (parts.path.replace("/", "") if parts.scheme != "unix" else "")
    commands = [command]
    if database.isdecimal() and int(database):
        commands.insert(0, ("SELECT", str(int(database))))
    if user or password:
        commands.insert(0, ("AUTH", *([user] if user else []), password or ""))
    with _connect(parts, port, options) as connection, connection.makefile("rb") as replies:
        # One at a time: after a refused SELECT, the command would land in another database.
        for each in commands:
            words = [word.encode() for word in each]
            connection.sendall(
                b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words)
            )
            reply = replies.readline(300).decode(errors="replace").strip()
            if not reply.startswith(("+", ":")):
                raise OSError(f"{each[0]} got {reply.replace(password, '...') if password else reply!r}")


def _connect(parts: SplitResult, port: int, options: Mapping[str, str]) -> socket.socket:
    if parts.scheme == "unix":
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(_TIMEOUT_SECONDS)
        connection.connect(unquote(parts.path))
        return connection
    if parts.scheme not in ("redis", "rediss"):
        raise ValueError("it must begin with redis://, rediss:// or unix://")
    host = unquote(parts.hostname or "localhost")
    connection = socket.create_connection((host, port), _TIMEOUT_SECONDS)
    return _encrypted(connection, host, options) if parts.scheme == "rediss" else connection


def _encrypted(connection: socket.socket, host: str, options: Mapping[str, str]) -> socket.socket:
    import ssl

    context = ssl.create_default_context(
        cafile=options.get("ssl_ca_certs"),
        capath=options.get("ssl_ca_path"),
        cadata=options.get("ssl_ca_data"),
    )
    if options.get("ssl_check_hostname", "").lower() in ("0", "f", "false", "n", "no"):
        context.check_hostname = False
    if options.get("ssl_cert_reqs", "").lower() in ("none", "cert_none"):
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if "ssl_certfile" in options:
        context.load_cert_chain(
            options["ssl_certfile"], options.get("ssl_keyfile"), options.get("ssl_password")
        )
    return context.wrap_socket(connection, server_hostname=host)
