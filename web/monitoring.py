"""The routes that need no token."""

from typing import Any

from flask import Blueprint
from flask.typing import ResponseReturnValue

from nodeops.steps.health import problems
from web.endpoints import openapi
from web.site import site

routes = Blueprint("monitoring", __name__)


@routes.get("/healthz")
def healthz() -> ResponseReturnValue:
    if found := problems(site().settings, site().store):
        return {"ok": False, "problems": found, "error": "; ".join(found)}, 503
    return {"ok": True, "problems": []}


@routes.get("/openapi.json")
def openapi_document() -> dict[str, Any]:
    document: dict[str, Any] = openapi.spec
    return document
