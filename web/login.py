"""Logging in to the dashboard, with the token."""

from flask import Blueprint, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from web.site import site

routes = Blueprint("login", __name__)


def require_login() -> ResponseReturnValue | None:
    return None if session.get("operator") else redirect(url_for("login.form"), 303)


@routes.get("/login")
def form() -> str:
    return render_template("login.html")


@routes.post("/login")
def log_in() -> ResponseReturnValue:
    if not site().admits(request.form.get("token", "")):
        return render_template("login.html", refused=True), 401
    session.clear()
    session["operator"] = "dashboard"
    return redirect(url_for("dashboard.overview"), 303)


@routes.post("/logout")
def log_out() -> ResponseReturnValue:
    session.clear()
    return redirect(url_for("login.form"), 303)
