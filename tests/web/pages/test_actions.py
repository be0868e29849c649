import re

import pytest

from nodeops.lifecycle import State
from nodeops.model import PlacedJob
from tests.web.pages.forms import log_in, submit
from tests.web.seeded import JOBS, Seeded
from web import create_app


def test_an_action_on_many_says_which_were_refused(lab, operator):
    for name in ("n1", "n2"):
        lab.put(name, State.IDLE)
    lab.requests.shut_down(["n1", "n2"])
    submit(operator, "/", "/selection/cancel", nodes=["n1", "n2", "n3", "n4"])
    page = operator.get("/").text
    assert "n[1-2]: shutdown cancelled" in page
    assert "n[3-4]: it is off; there is no shutdown to cancel" in page


def test_all_means_every_match_on_every_page(tmp_path, redis_url):
    lab = Seeded(tmp_path, redis_url, small="n[1-450]")
    client = log_in(create_app(lab.settings), lab.settings.token_file.read_text())
    submit(client, "/", "/selection/hold?pool=small", all="1", nodes="n1")
    assert {name for name, each in lab.store.records.all().items() if each.hold} == {
        f"n{number}" for number in range(1, 451)
    }


def test_force_on_many_first_names_each_job_once(lab, operator):
    lab.put("n1", State.BUSY, jobs=JOBS)
    lab.put("n2", State.BUSY, jobs=[JOBS[0], PlacedJob("43", "fold", "bio")])
    page = submit(operator, "/", "/selection/confirm", nodes=["n1", "n2"]).text
    lost, requeued = (re.findall(r"job (\d+):.*? on ([^<]+)", part) for part in page.split('id="requeued"'))
    assert (lost, requeued) == ([("42", "n1")], [("41", "n[1-2]"), ("43", "n2")])
    assert lab.record("n1").state is State.BUSY
    submit(operator, "/", "/selection/force", nodes=re.search(r'name="nodes" value="(.*)"', page)[1])
    assert [lab.record(name).shutdown.force for name in ("n1", "n2")] == [True, True]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"nodes": "n1", "duration": "soon"}, "is not a duration"),
        ({"nodes": "n1", "note": "x" * 501}, "at most 500"),
        ({"nodes": "n[1"}, "unmatched brackets"),
        ({"nodes": ["n1", "zed"]}, "no pool has the node"),
    ],
)
def test_a_bad_request_names_its_cause_and_changes_nothing(lab, operator, fields, cause):
    reply = submit(operator, "/", "/selection/hold", **fields)
    assert reply.status_code in (400, 404)
    assert cause in reply.text
    assert not lab.store.records.all()


def test_an_empty_selection_is_refused(operator):
    submit(operator, "/", "/selection/shutdown")
    assert "no node is selected" in operator.get("/").text


@pytest.mark.parametrize("back", ["//example.org", "/\\example.org", "https://example.org", "/\t/x", "/a\n"])
def test_a_button_returns_only_to_the_dashboard(operator, back):
    assert submit(operator, "/", "/nodes/n1/start", back=back).location == "/"


def test_a_refresh_does_not_use_up_a_message(operator):
    submit(operator, "/", "/nodes/n1/start")
    operator.get("/", headers={"X-Refresh": "1"})
    assert 'role="status"' in operator.get("/").text


def test_the_cluster_and_a_pool_are_paused_and_resumed(lab, operator):
    submit(operator, "/", "/pools/gpu/pause")
    assert "pool gpu is paused by dashboard" in operator.get("/").text
    submit(operator, "/", "/pause")
    assert "the cluster is paused by dashboard" in operator.get("/").text
    submit(operator, "/", "/pools/gpu/resume")
    assert "the whole cluster is paused" in operator.get("/").text
    submit(operator, "/", "/resume")
    assert not lab.store.passes.pauses()
