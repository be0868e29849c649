"""The dashboard's pages and buttons. They work without JavaScript, which only refreshes them."""

from collections.abc import Callable
from textwrap import shorten
from typing import Any

from flask import Blueprint, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from nodeops.durations import duration
from nodeops.lifecycle import State
from nodeops.steps import reports
from nodeops.steps.requests import Answer, Requests
from web.inputs import NodeQuery, read_query
from web.login import require_login
from web.site import site

_NODES_SHOWN = 100
_ROWS_SHOWN = 20  # in each of the lesser tables
_FILTERS = ("nodes", "pool", "state", "cursor")

_ACTIONS: dict[str, Callable[[Requests, list[str]], list[Answer]]] = {
    "start": Requests.start,
    "shutdown": Requests.shut_down,
    "force": lambda requests, names: requests.shut_down(names, force=True),
    "cancel": Requests.cancel,
    "unblacklist": Requests.unblacklist,
}

routes = Blueprint("dashboard", __name__)
routes.before_request(require_login)
routes.add_app_template_filter(duration)


@routes.app_context_processor
def _page_values() -> dict[str, Any]:
    # Links and buttons carry the filters along, so an action returns to the same view.
    filters = {name: request.args[name] for name in _FILTERS if request.args.get(name)}
    return {"cluster": site().settings.cluster, "filters": filters}


@routes.get("/")
def overview() -> str:
    settings, store = site().settings, site().store
    query = read_query(NodeQuery)
    status = reports.status_report(settings, store)
    leaving = None
    if status.nodes[State.DRAINING] or status.nodes[State.STOPPING]:
        leaving = reports.node_page(
            settings, store, states=(State.DRAINING, State.STOPPING), limit=_ROWS_SHOWN
        )
    nodes = reports.node_page(
        settings,
        store,
        names=query.names,
        pool=query.pool or None,
        states=query.state,
        limit=_NODES_SHOWN,
        cursor=query.cursor,
    )
    return render_template(
        "overview.html",
        status=status,
        leaving=leaving,
        nodes=nodes,
        waits=store.passes.waiting(),
        blacklist=reports.blacklist_page(settings, store, limit=_ROWS_SHOWN),
        events=reports.event_page(store, 10).items,
        most_rows=_ROWS_SHOWN,
    )


@routes.get("/nodes/<name>/force")
def confirm_force(name: str) -> str:
    return render_template("force.html", node=reports.node_report(site().settings, site().store, name))


@routes.post(f"/nodes/<name>/<any({', '.join(_ACTIONS)}):action>")
def act(name: str, action: str) -> ResponseReturnValue:
    (answer,) = _ACTIONS[action](site().requests(session["operator"]), [name])
    if answer.accepted:
        # A message travels in the cookie, which has little room.
        flash(shorten(f"{name}: {reports.outcome(answer).sentence}", 500, placeholder=" …"), "done")
    else:
        flash(answer.message, "refused")
    return redirect(url_for(".overview", **_page_values()["filters"]), 303)
