import re

import pytest

from nodeops.lifecycle import State
from nodeops.model import Alert, PlacedJob, Wait
from tests.web.seeded import Seeded
from web import create_app


def submit(client, page, action, **fields):
    csrf = re.search(r'name="csrf_token" value="([^"]+)"', client.get(page).text)[1]
    return client.post(action, data={"csrf_token": csrf, **fields})


@pytest.fixture
def operator(app, token):
    client = app.test_client()
    assert submit(client, "/login", "/login", token=token).status_code == 303
    return client


def test_without_the_token_nothing_is_shown_or_done(lab, app):
    lab.put("n1", State.IDLE)
    client = app.test_client()
    assert submit(client, "/login", "/login", token="wrong").status_code == 401
    for reply in (
        client.get("/"),
        client.get("/nodes/n1/force"),
        submit(client, "/login", "/nodes/n1/force"),
    ):
        assert reply.location == "/login"
    assert lab.record("n1").state is State.IDLE


def test_a_button_needs_its_csrf_token_and_the_api_takes_no_cookie(lab, operator):
    lab.put("n1", State.IDLE)
    assert operator.post("/nodes/n1/shutdown").status_code == 400
    assert operator.post("/api/v1/nodes/n1/shutdown").status_code == 401
    assert lab.record("n1").state is State.IDLE


def test_logging_out_ends_the_login(operator):
    submit(operator, "/", "/logout")
    assert operator.get("/").location == "/login"


def test_a_login_outlives_a_restart_but_not_the_token(lab, operator):
    def after_a_restart():
        client = create_app(lab.settings).test_client()
        client.set_cookie("nodeops-lab", operator.get_cookie("nodeops-lab").value)
        return client.get("/").status_code

    assert after_a_restart() == 200
    lab.settings.token_file.write_text("another")
    assert after_a_restart() == 303


def test_a_refused_button_says_why_and_keeps_the_filter(operator):
    reply = submit(operator, "/", "/nodes/n1/cancel?pool=small")
    assert reply.location == "/?pool=small"
    assert "there is no shutdown to cancel" in operator.get(reply.location).text


def test_users_text_stays_text(lab, operator):
    text = '"><i>{{ 7 * 7 }}'
    lab.put("n1", State.BUSY, text, jobs=[PlacedJob("1", text, text)])
    lab.requests.hold(["n1"], text)
    lab.requests.blacklist(["n2"], text)
    lab.requests.pause("gpu", text)
    lab.finish_pass(waiting=[Wait(("2",), text)], alerts=[Alert("stuck", text)])
    for path in ("/", "/nodes/n1/force", f"/?pool={text}"):
        page = operator.get(path).text
        assert "&#34;&gt;&lt;i&gt;{{ 7 * 7 }}" in page
        assert "<i>" not in page


def test_links_keep_a_path_prefix(operator):
    page = operator.get("/", base_url="http://localhost/ops").text
    targets = re.findall(r'(?:href|src|action)="([^"]*)"', page)
    assert targets
    assert [target for target in targets if not target.startswith("/ops/")] == []


def test_a_large_cluster_is_shown_a_page_at_a_time(tmp_path, redis_url):
    lab = Seeded(tmp_path, redis_url, small="n[1-150]")
    client = create_app(lab.settings).test_client()
    submit(client, "/login", "/login", token=lab.settings.token_file.read_text())
    first = client.get("/").text
    second = client.get(re.search(r'href="([^"#]+)#list">Next page', first)[1]).text
    assert [page.count("data-node=") for page in (first, second)] == [100, 52]
