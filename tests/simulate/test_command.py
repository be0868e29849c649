import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from nodeops.cli.root import root

SWF, SACCT = (Path(__file__).with_name(f"small.{kind}") for kind in ("swf", "sacct"))
SETTINGS = """
cluster = "lab"
[providers.rack]
type = "command"
start = ["false"]
stop = ["false"]
[pools.small]
provider = "rack"
nodes = "n[1-2]"
price_per_hour = 0.5
"""


@pytest.fixture
def nodeops(tmp_path, monkeypatch):
    monkeypatch.setattr("nodeops.cli.simulate.DEFAULT_PATH", str(tmp_path / "nodeops.toml"))
    return lambda *words: CliRunner(catch_exceptions=False).invoke(root, list(map(str, words)))


def test_without_settings_the_pool_comes_from_the_header(nodeops):
    found = json.loads(nodeops("simulate", SWF, "--json").stdout)
    assert found["pools"] == {"trace": {"nodes": 4, "cpus": 1, "price_per_hour": 1}}
    assert (found["jobs"], found["skipped"], found["boots"]) == (4, 1, 8)
    assert found["busy_node_hours"] == pytest.approx(23400.5 / 3600)
    assert found["cost"] == found["node_hours"] > found["busy_node_hours"]
    assert 120 <= found["wait_mean_s"] < found["wait_p95_s"]


def test_without_a_header_the_pool_is_as_large_as_the_busiest_moment(nodeops):
    found = json.loads(nodeops("simulate", SACCT, "--json").stdout)
    assert found["pools"] == {"trace": {"nodes": 3, "cpus": 4, "price_per_hour": 1}}


def test_the_settings_give_cpus_and_prices(nodeops, tmp_path):
    (tmp_path / "nodeops.toml").write_text(SETTINGS + "cpus = 4")
    found = json.loads(nodeops("simulate", SWF, "--json").stdout)
    assert found["pools"] == {"small": {"nodes": 2, "cpus": 4, "price_per_hour": 0.5}}
    assert found["cost"] == pytest.approx(found["node_hours"] / 2, abs=1e-5)


@pytest.mark.parametrize(
    ("more", "options", "cause"),
    [
        ("", [], "pools.small.cpus: is missing"),
        ("cpus = 4", ["--boot-time", "1h"], "longer than the boot_timeout of pool small"),
        ("cpus = 4", ["--sweep", "1m,soon"], "'soon' is not a duration"),
        ("cpus = 4", ["--svg", "no/such/chart.svg"], "there is no folder no/such"),
    ],
)
def test_bad_settings_and_options_are_named(nodeops, tmp_path, more, options, cause):
    (tmp_path / "mine.toml").write_text(SETTINGS + more)
    result = nodeops("--config", tmp_path / "mine.toml", "simulate", SWF, *options)
    assert result.exit_code == 2 and cause in result.stderr


def test_the_chart_does_not_replace_the_trace(nodeops, tmp_path):
    (trace := tmp_path / "jobs").write_text(SWF.read_text())
    assert nodeops("simulate", trace, "--svg", trace).exit_code == 2
    assert trace.read_text() == SWF.read_text()


def test_both_charts_show_every_policy_with_always_on_at_the_top_left(nodeops, tmp_path):
    shown = nodeops("simulate", SWF, "--sweep", "1m,1h", "--svg", tmp_path / "chart.svg").stdout
    assert "1 skipped: it has no run time (line 7)" in shown and "E nodeops 1h" in shown
    plot = [line.partition("|")[2] for line in shown.splitlines() if "|" in line]
    assert sorted("".join(plot).replace(" ", "")) == list("ABCDE") and plot[0].startswith("A")
    circles = ElementTree.parse(tmp_path / "chart.svg").findall("{*}circle")[::2]
    xs, ys = ([float(each.get(key)) for each in circles] for key in ("cx", "cy"))
    assert len(circles) == 5 and xs[0] == min(xs) < max(xs) and ys[0] == min(ys) < max(ys)
