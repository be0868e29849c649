"""One cluster's keys in Redis, and the connection to them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

from redis import Redis
from redis.exceptions import AuthenticationError, NoPermissionError, RedisError

from nodeops.errors import StoreError, StoreMisconfigured, StoreUnreachable

FORMAT = 1
# Short enough that a page answers within 3 s when Redis is frozen.
_SOCKET_TIMEOUT = 2.5

Command = Sequence[str | bytes | int | float]


class Keyspace:
    """Runs commands, and turns every failure into StoreError."""

    def __init__(self, url: str, cluster: str) -> None:
        self.client = Redis.from_url(url, socket_timeout=_SOCKET_TIMEOUT, socket_connect_timeout=2)
        self._cluster = cluster
        self._format_key = f"nodeops:{cluster}:format"
        parts = urlsplit(url)
        self._place = unquote(parts.path) if parts.scheme == "unix" else parts.netloc.rpartition("@")[2]

    def key(self, name: str) -> str:
        return f"nodeops:{self._cluster}:v{FORMAT}:{name}"

    def run(self, *command: str | bytes | int | float) -> Any:
        with self.reaching():
            return self.client.execute_command(*command)  # type: ignore[no-untyped-call]

    def transaction(self, *commands: Command) -> list[Any]:
        """Run commands as one atomic step, in one round trip."""
        with self.reaching(), self.client.pipeline() as pipeline:
            for command in commands:
                pipeline.execute_command(*command)  # type: ignore[no-untyped-call]
            return list(pipeline.execute())

    def script(self, source: str, keys: Sequence[str], arguments: Command) -> Any:
        with self.reaching():
            return self.client.register_script(source)([self.key(name) for name in keys], arguments)

    def now(self) -> float:
        """Redis's clock, which every host shares. Every step starts here, so it also checks the format."""
        (seconds, microseconds), stored = self.transaction(("TIME",), ("GET", self._format_key))
        if stored is not None and not (stored.isdigit() and int(stored) <= FORMAT):
            raise StoreError(
                f"Redis holds cluster {self._cluster} in format {stored.decode(errors='replace')}, but this"
                f" nodeops knows only format {FORMAT} and older; upgrade nodeops"
            )
        return float(seconds + microseconds / 1e6)

    def stamp_format(self) -> None:
        self.run("SET", self._format_key, FORMAT, "NX")

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except RedisError as error:
            cause = str(error).rstrip(".")
            if cure := self._cure(error):
                raise StoreMisconfigured(f"cannot use Redis at {self._place}: {cause}; {cure}") from None
            raise StoreUnreachable(
                f"cannot use Redis at {self._place}: {cause}; is it, or `nodeops up`, running?"
            ) from None

    def _cure(self, error: RedisError) -> str | None:
        if isinstance(error, AuthenticationError):
            return "check the user and password in redis_url"
        if isinstance(error, NoPermissionError):
            return f"its user needs the rules ~nodeops:{self._cluster}:* &* +@all -@dangerous"
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return (
                "its certificate must name that host, and come from the CA in redis_url's ?ssl_ca_certs=FILE"
            )
        return None
