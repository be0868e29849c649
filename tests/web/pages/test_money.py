"""The Cost page, the budgets on the overview, and the currency."""

import re
from datetime import date

import pytest
from playwright.sync_api import expect

from nodeops.model.lifecycle import State
from nodeops.reports.cost.query import CostQuery
from nodeops.reports.cost.reading import read_costs
from nodeops.reports.cost.table import cost_table
from tests.web.chromium import chromium, logged_in
from tests.web.pages.forms import log_in
from tests.web.seeded_budgets import BUDGETS, add_budgets, set_at_top_level
from tests.web.seeded_costs import fill, fill_march, fill_with_name, job, march, used
from tests.web.seeded_forecast import add_forecast
from tests.web.serving import proxied, served
from web import create_app
from web.dashboard import cost_chart

MARCH = "/cost?from=2026-03-01&to=2026-03-31"


def words(page):
    return " ".join(re.sub(r"<[^>]*>", " ", page.text).split())


def chart(lab, by="account", first=date(2026, 3, 1), last=date(2026, 3, 31), spread=False):
    with read_costs(lab.settings, CostQuery(by, first, last, spread)) as reading:
        return cost_chart.draw(reading, cost_table(reading))


def tooltips(chart):
    return {each.column: each.text.split("\n") for each in chart.tooltips}


def test_the_chart_stacks_the_five_most_expensive_items_then_the_others_then_what_is_unallocated(lab):
    jobs = [job(march(2), str(id), "gpu", id) for id in range(1, 8)]
    fill(lab.settings, [used(march(2), "gpu", busy=28, idle=2), used(march(3), "gpu", idle=1)], jobs)
    drawn = chart(lab, "job")
    assert [layer.label for layer in drawn.layers] == ["7", "6", "5", "4", "3", "other jobs", "unallocated"]
    assert tooltips(drawn)[1][:4] == [
        "Mon 2026-03-02: 90.00",
        "unallocated: 6.00",
        "other jobs: 9.00",
        "3: 9.00",
    ]
    assert tooltips(drawn)[2] == ["Tue 2026-03-03: 3.00", "unallocated: 3.00"]
    assert (drawn.top, drawn.height) == (100, 200)
    assert [layer.path for layer in drawn.layers[:2]] == [
        "M1.1 200.0v-42.0h0.8v42.0z",
        "M1.1 158.0v-36.0h0.8v36.0z",
    ]


def test_cost_that_is_spread_is_drawn_on_the_days_of_its_jobs(lab):
    usage = [used(march(1), "gpu", busy=1), used(march(2), "gpu", idle=3), used(march(2), "small", idle=4)]
    fill(lab.settings, usage, [job(march(1), "1", "gpu", 1)])
    assert tooltips(chart(lab, spread=True)) == {
        0: ["Sun 2026-03-01: 12.00", "physics: 12.00"],
        1: ["Mon 2026-03-02: 1.00", "unallocated: 1.00"],
    }


def test_the_chart_is_of_energy_where_the_pools_are_free(lab):
    fill(lab.settings, [used(march(1), "rack", busy=10)], [job(march(1), "1", "rack", 5)])
    assert (chart(lab).title, chart(lab).peak) == ("Energy", "Sun 2026-03-01: 4.00 kWh")


def test_the_chart_of_a_range_of_centuries_has_only_the_days_with_a_cost(lab):
    fill_march(lab.settings)
    assert chart(lab, first=date.min, last=date.max).width == 33


def test_a_bad_range_is_named_beside_the_form(operator):
    for query, cause in (
        ("from=2026-03-02&to=2026-03-01", "after its last day"),
        ("to=soon", "is not a date"),
    ):
        page = operator.get(f"/cost?{query}")
        assert (page.status_code, cause in page.text, 'name="from"' in page.text) == (400, True, True)


def test_names_stay_text_in_the_table_and_the_chart(lab, operator):
    fill_with_name(lab.settings, '"></title><i>{{ 7 * 7 }}')
    for path in (MARCH, f"{MARCH}&by=job", '/cost?from="></title><i>{{ 7 * 7 }}'):
        page = operator.get(path).text
        assert "&#34;&gt;&lt;/title&gt;&lt;i&gt;{{ 7 * 7 }}" in page
        assert "<i>" not in page


def test_the_overview_shows_each_budget(lab, token):
    add_budgets(lab)
    page = words(log_in(create_app(lab.settings), token).get("/"))
    assert (
        "cloud stops holds back 3 jobs pools small, gpu 4,200.50 300.00 6,100.00 5,000.00 a month 20" in page
    )
    assert "group warns account physics in all pools 10.00 0.00 35.00 80.00 a week 20" in page


def test_the_overview_shows_a_budget_with_no_pass_as_unknown(lab, token):
    page = words(log_in(create_app(lab.configure(BUDGETS)), token).get("/"))
    assert "unknown unknown unknown 5,000.00" in page


def test_the_currency_stands_beside_money_on_every_page(lab, token):
    set_at_top_level(lab, 'currency = "<€>"')
    fill_march(lab.settings)
    add_forecast(lab)
    lab.put("gpu1", State.BUSY)
    add_budgets(lab)
    browser = log_in(create_app(lab.settings), token)
    for path, text in (
        ("/", "3.00 of 50.00 € per hour"),
        ("/", "5,000.00 € a month"),
        ("/nodes/gpu1", "3.00 € per hour"),
        ("/usage", "€ spent"),
        ("/forecast", "€ wasted"),
        (MARCH, "41.00 € spent"),
    ):
        assert text.replace("€", "&lt;€&gt;") in words(browser.get(path)), path


@pytest.mark.slow
def test_the_cost_page_works_on_a_phone_by_keyboard_behind_a_prefix(lab):
    add_budgets(lab)
    lab.configure('[web]\npath_prefix = "/ops"')
    jobs = [job(march(1), "7_3", "gpu", 1e6, "Zoë", name="x" * 200)]
    fill(lab.settings, [used(march(1), "gpu", busy=2e6), used(march(1), "rack", idle=1e6)], jobs)
    phone = {"viewport": {"width": 390, "height": 800}, "color_scheme": "dark", "locale": "en-US"}
    with (
        served(create_app(lab.settings)) as backend,
        proxied(backend, "/ops", strips=True, adds={}) as host,
        chromium() as browser,
        logged_in(browser, f"{host}/ops/", lab.settings, **phone) as page,
    ):
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.get_by_role("link", name="Who spent it").press("Enter")
        page.get_by_label("From").press_sequentially("03012026")
        page.get_by_label("To", exact=True).press_sequentially("03312026")
        page.get_by_role("button", name="Show").press("Enter")
        expect(page.get_by_role("row", name="physics")).to_contain_text("3,000,000.00")
        expect(page.get_by_role("img", name="The highest day was Sun 2026-03-01")).to_be_visible()

        page.get_by_label("Spread").press("Space")
        page.get_by_label("Spread").press("Enter")
        expect(page.get_by_role("row", name="physics")).to_contain_text("6,000,000.00")
        page.get_by_role("link", name="Job", exact=True).press("Enter")
        expect(page.get_by_role("row", name="7_3")).to_contain_text("6,000,000.00")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390

        with page.expect_download() as download:
            page.get_by_role("link", name="Export CSV").press("Enter")
        assert f"7_3,Zoë,physics,{'x' * 200},6000000.000000," in download.value.path().read_text("utf-8-sig")
