"""What a Redis URL must be. No message quotes it, since any part of a broken one may be the password."""

from urllib.parse import urlsplit

_ESCAPES = "in a password, write / as %2F, ? as %3F, # as %23, [ as %5B, ] as %5D and % as %25"


def checked_redis_url(url: str) -> str:
    """Raises ValueError."""
    from redis import ConnectionPool
    from redis.exceptions import RedisError

    try:
        parts = urlsplit(url)
        is_whole = parts.port != 0
    except ValueError:
        is_whole = False
    # Such a character ends the host early, which leaves the password's @ in what follows.
    if not is_whole or "@" in parts.fragment or _is_cut(parts.scheme, parts.netloc, parts.path, parts.query):
        raise ValueError(f"its host and port cannot be read; {_ESCAPES}")
    pool = ConnectionPool.from_url(url)
    try:
        pool.connection_class(**pool.connection_kwargs)  # which does not yet connect
    except (TypeError, RedisError):
        raise ValueError(
            "an option after its ? is unknown or wrong; ssl_ options need rediss://,"
            " and ssl_cert_reqs is none, optional or required"
        ) from None
    return url


def _is_cut(scheme: str, netloc: str, path: str, query: str) -> bool:
    names = "".join(pair.partition("=")[0] for pair in query.split("&"))
    return "@" in names or ("@" in path and (scheme != "unix" or (":" in netloc and "@" not in netloc)))
