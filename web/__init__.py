"""The dashboard and the REST API. They read the store and record requests; they call no adapter."""

from web.app import create_app

__all__ = ["create_app"]
