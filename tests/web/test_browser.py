import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from nodeops.lifecycle import State
from nodeops.programs import find_program
from nodeops.sandbox import PrivateRedis
from tests.web.seeded import JOBS, Seeded
from web import create_app

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    # Chromium is outside the loopback guard, so it is given no name to look up.
    arguments = ["--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=find_program("chromium", "chromium-browser", "google-chrome"), args=arguments
        )


@contextmanager
def logged_in(browser, lab):
    server = make_server("127.0.0.1", 0, create_app(lab.settings), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        with browser.new_context() as context:
            page = context.new_page()
            page.goto(f"http://127.0.0.1:{server.port}/")
            page.get_by_label("Token").fill(lab.settings.token_file.read_text().strip())
            page.get_by_role("button", name="Log in").click()
            expect(page.locator("#list")).to_be_visible()
            yield page
    finally:
        server.shutdown()
        server.server_close()


def test_one_click_cancels_a_shutdown_that_appears_by_itself(browser, lab):
    lab.put("n1", State.IDLE)
    with logged_in(browser, lab) as page:
        lab.requests.shut_down(["n1"])
        page.locator("#leaving").get_by_role("button", name="Cancel n1").click()
        expect(page.get_by_role("status")).to_contain_text("n1: shutdown cancelled")
    assert (lab.record("n1").state, lab.record("n1").reprieve.by) == (State.IDLE, "dashboard")


def test_force_first_names_the_jobs(browser, lab):
    lab.put("n1", State.BUSY, jobs=JOBS)
    with logged_in(browser, lab) as page:
        page.get_by_role("button", name="Force n1").click()
        expect(page.locator("#requeued li")).to_have_text(["job 41: align (bio)"])
        expect(page.locator("#lost li")).to_have_text(["job 42: shell (ops)"])
        assert lab.record("n1").state is State.BUSY
        page.get_by_role("button", name="Force shutdown").click()
        expect(page.get_by_role("status")).to_contain_text("requeues job 41; loses job 42")
    assert lab.record("n1").shutdown.force


def test_a_refresh_keeps_the_focus_and_the_scroll(browser, lab):
    with logged_in(browser, lab) as page:
        button = page.get_by_role("button", name="Start n12")
        button.focus()
        top = button.bounding_box()["y"]
        assert page.evaluate("scrollY") > 0
        lab.put("n11", State.BOOTING)
        expect(page.locator("[data-node=n11] .state")).to_have_text("booting")
        expect(button).to_be_focused()
        assert button.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_the_page_says_that_it_is_stale_until_redis_is_back(browser, tmp_path):
    with PrivateRedis() as redis, logged_in(browser, Seeded(tmp_path, redis.url)) as page:
        redis.kill()
        expect(page.locator("#stale")).to_contain_text("cannot use Redis")
        expect(page.locator("#stale")).to_be_visible()
        redis.start()
        expect(page.locator("#stale")).to_be_hidden()
