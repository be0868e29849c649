"""Serving behind a reverse proxy: under a path prefix, and over TLS that ends at the proxy."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, request
from flask.sessions import SecureCookieSessionInterface

from nodeops.settings.web import PATH_PREFIX


@dataclass(frozen=True)
class BehindProxy:
    """Needs no list of trusted proxies: a forged header changes only the forger's own links and cookie."""

    app: WSGIApplication
    prefix: str

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if prefix := self.prefix or _forwarded_prefix(environ):
            path = environ.get("PATH_INFO", "")
            if f"{path}/".startswith(f"{prefix}/"):  # the proxy left it on
                environ["PATH_INFO"] = path.removeprefix(prefix) or "/"
            environ["SCRIPT_NAME"] = prefix
        if environ.get("HTTP_X_FORWARDED_PROTO", "").partition(",")[0].strip().lower() == "https":
            environ["wsgi.url_scheme"] = "https"
        return self.app(environ, start_response)


def _forwarded_prefix(environ: WSGIEnvironment) -> str:
    # Only a plain path will do: `//host` would send a redirect to another site.
    prefix: str = environ.get("HTTP_X_FORWARDED_PREFIX", "")
    return prefix.rstrip("/") if re.fullmatch(PATH_PREFIX, prefix) else ""


class ScopedCookies(SecureCookieSessionInterface):
    """Keeps the login from the proxy's other sites, and off plain HTTP if it began over TLS."""

    def get_cookie_path(self, app: Flask) -> str:
        return request.script_root or "/"

    def get_cookie_secure(self, app: Flask) -> bool:
        return request.is_secure
