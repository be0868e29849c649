"""The buttons. Each makes a request, says what came of it, and returns to the page that it was on."""

import re
from collections.abc import Callable
from textwrap import shorten

from flask import flash, redirect, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest

from nodeops import hostlist
from nodeops.errors import Refused
from nodeops.steps import health, reports
from nodeops.steps.reports.bounds import LONGEST_NOTE, hold_seconds
from nodeops.steps.reports.values import JobReport
from nodeops.steps.requests import Answer, Requests
from web.dashboard.frame import routes
from web.dashboard.nodes import matching
from web.inputs import NodeQuery, read_query
from web.login import caller, require_operator
from web.site import site

# Messages travel in the cookie, which has little room.
_MOST_MESSAGES = 4
_LONGEST_MESSAGE = 240

_ACTIONS: dict[str, Callable[[Requests, list[str]], list[Answer]]] = {
    "start": Requests.start,
    "shutdown": Requests.shut_down,
    "force": lambda requests, names: requests.shut_down(names, force=True),
    "cancel": Requests.cancel,
    "hold": lambda requests, names: requests.hold(names, _note(), _hold_seconds()),
    "release": Requests.release,
    "recycle": Requests.recycle,
    "blacklist": lambda requests, names: requests.blacklist(names, _note()),
    "unblacklist": Requests.unblacklist,
}
_ACTION = f"<any({', '.join(_ACTIONS)}):action>"


@routes.post(f"/nodes/<name>/{_ACTION}")
@routes.post(f"/selection/{_ACTION}")
def act(action: str, name: str = "") -> ResponseReturnValue:
    requests = _requests()
    if not (names := [name] if name else _selection()):
        return _nothing_selected()
    _tell(_ACTIONS[action](requests, names))
    return _go_back()


@routes.get("/nodes/<name>/force")
@routes.post("/selection/confirm")
def confirm_force(name: str = "") -> ResponseReturnValue:
    require_operator()
    if not (names := [name] if name else _selection()):
        return _nothing_selected()
    settings, store = site().settings, site().store
    places: dict[JobReport, list[str]] = {}
    for node in reports.node_page(settings, store, names=names).items:
        for job in node.jobs:
            places.setdefault(job, []).append(node.name)
    return render_template(
        "force.html",
        nodes=hostlist.fold(names),
        count=len(names),
        places={job: on[0] if len(on) == 1 else hostlist.fold(on) for job, on in places.items()},
        problems=health.problems(settings, store),
        back=_back(),
    )


@routes.post("/<any(pause, resume):action>")
@routes.post("/pools/<pool>/<any(pause, resume):action>")
def pause_or_resume(action: str, pool: str | None = None) -> ResponseReturnValue:
    requests = _requests()
    try:
        if action == "pause":
            requests.pause(pool, _note())
        else:
            requests.resume(pool)
    except Refused as refusal:
        flash(str(refusal), "refused")
    else:
        flash(reports.pause_report(pool, paused=action == "pause").message, "done")
    return _go_back()


def _requests() -> Requests:
    require_operator()
    return site().requests(caller().name)


def _selection() -> list[str]:
    """The ticked nodes, or all that match the filters in the query."""
    try:
        if request.form.get("all"):
            return [node.name for node in matching(read_query(NodeQuery), None).items]
        return hostlist.expand(",".join(request.form.getlist("nodes")))
    except ValueError as error:
        raise BadRequest(f"nodes: {error}") from None


def _note() -> str:
    if len(note := request.form.get("note", "").strip()) > LONGEST_NOTE:
        raise BadRequest(f"note: must be at most {LONGEST_NOTE} characters")
    return note


def _hold_seconds() -> float | None:
    text = request.form.get("duration", "").strip()
    try:
        return hold_seconds(text) if text else None
    except ValueError as error:
        raise BadRequest(f"duration: {error}") from None


def _tell(answers: list[Answer]) -> None:
    """Refusals first, and one line for all the nodes that got the same answer."""
    groups: dict[tuple[bool, str], list[str]] = {}
    for answer in sorted(answers, key=lambda answer: answer.accepted):
        name, sentence = answer.record.name, reports.outcome(answer).sentence
        if len(answers) > 1:
            sentence = answer.message if answer.accepted else answer.message.replace(f"{name} ", "it ", 1)
        groups.setdefault((answer.accepted, sentence), []).append(name)
    told = list(groups.items())
    for (accepted, sentence), names in told[:_MOST_MESSAGES]:
        if accepted or len(answers) > 1:
            folded = hostlist.fold(names)
            sentence = f"{folded if len(folded) < 80 else f'{len(names):,} nodes'}: {sentence}"
        flash(shorten(sentence, _LONGEST_MESSAGE, placeholder=" …"), "done" if accepted else "refused")
    if rest := sum(len(names) for _, names in told[_MOST_MESSAGES:]):
        flash(f"{rest:,} more nodes got other answers; the event log has every change", "done")


def _nothing_selected() -> ResponseReturnValue:
    flash("no node is selected", "refused")
    return _go_back()


def _back() -> str:
    """A path of ours, whatever the request says."""
    path = request.values.get("back", "")
    return path if re.fullmatch(r"/(?!/)[^\\\x00-\x20\x7f]*", path) else "/"


def _go_back() -> ResponseReturnValue:
    return redirect(request.script_root + _back(), 303)
