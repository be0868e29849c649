"""Pools with `demand = "scheduler"`. nodeops answers a request of Slurm after 1 s, and a boot takes 100 s."""

import random
from collections import Counter

import pytest

from nodeops.model import Work
from nodeops.plan import plan
from nodeops.simulate import managed
from nodeops.simulate.baselines import FixedTimer
from nodeops.simulate.managed import Managed
from nodeops.simulate.site import requests_of
from nodeops.simulate.trace import Trace, TracedJob
from tests.simulate.sites import settings_of

POWER_SAVING = {"demand": "scheduler"}


def requests(jobs, settings):
    return requests_of(Trace([TracedJob(line, *job) for line, job in enumerate(jobs)]), settings)


def replay(jobs, limits=None, **pools):
    settings = settings_of(pools, limits)
    return Managed(settings, 100).run(requests(jobs, settings))


@pytest.fixture
def plans(monkeypatch):
    made = []

    def watched_plan(snapshot, settings, now, steady):
        made.append(plan(snapshot, settings, now))
        return made[-1]

    monkeypatch.setattr(managed, "plan", watched_plan)
    return made


def work_in(plans):
    return Counter(move.new.work for each in plans for move in each.moves if move.new.work)


def most_machines(plans):
    records, most = {}, 0
    for each in plans:
        records |= {move.new.name: move.new for move in each.moves}
        most = max(most, sum(bool(record.machine and not record.shutdown) for record in records.values()))
    return most


@pytest.mark.parametrize(("demand", "wait"), [("queue", (100 + 11) / 2), ("scheduler", 101)])
def test_a_job_that_has_been_given_an_off_node_takes_no_other_that_falls_free(demand, wait):
    figures = replay([(0, 1000, 1), (1089, 10, 1)], a={"demand": demand})
    assert figures.wait_mean_s == wait


def test_nodes_that_are_up_go_before_cheaper_ones_that_are_off():
    pools = {"cheap": POWER_SAVING, "big": POWER_SAVING | {"cpus": 4, "price_per_hour": 9.0}}
    assert replay([(0, 10, 4, 1), (200, 10, 1)], **pools).boots == 1


def test_with_a_fixed_idle_timeout_it_is_close_to_slurms_own_timer():
    chance, settings = random.Random(1), settings_of({"a": POWER_SAVING | {"size": 32, "idle_timeout": 600}})
    jobs = [(chance.randrange(50_000), chance.randrange(900), chance.randint(1, 6)) for _ in range(100)]
    ours = Managed(settings, 100).run(requests(jobs, settings))
    slurms = FixedTimer(settings, 100, 600).run(requests(jobs, settings))
    assert ours.node_hours == pytest.approx(slurms.node_hours, rel=0.02)
    assert ours.wait_mean_s == pytest.approx(slurms.wait_mean_s, rel=0.05)


def test_a_spare_is_woken_before_it_is_booted_and_saves_a_wait(plans):
    figures = replay([(0, 2000, 1), (1000, 10, 1)], a=POWER_SAVING | {"spare_nodes": 1})
    assert work_in(plans)[Work.WAKE] >= 1
    assert figures.wait_mean_s < figures.wait_max_s * 0.51


def test_nodes_beyond_max_nodes_are_withheld(plans):
    figures = replay([(0, 1000, 1)] * 3, a=POWER_SAVING | {"max_nodes": 2})
    assert (figures.boots, figures.wait_max_s) == (2, 1101)
    assert work_in(plans)[Work.WITHHOLD] >= 6 and not work_in(plans)[Work.REQUEUE]


def test_a_job_that_slurm_puts_beyond_an_overall_limit_is_requeued_and_runs_later(plans):
    figures = replay([(0, 1000, 1)] * 4, {"max_nodes": 2}, a=POWER_SAVING, b=POWER_SAVING)
    assert work_in(plans)[Work.REQUEUE] == 2 and most_machines(plans) == 2
    assert (figures.never_started, figures.wait_max_s) == (0, 1101)


def test_a_job_may_span_both_kinds_of_pool():
    figures = replay([(0, 1000, 4)], a={"size": 2}, b=POWER_SAVING | {"size": 2})
    assert (figures.boots, figures.never_started) == (4, 0)
    assert figures.busy_node_hours == pytest.approx(4000 / 3600)


def test_an_exclusive_machine_runs_one_job_and_stops():
    figures = replay(
        [(0, 100, 1), (0, 100, 1), (251, 100, 1)], a=POWER_SAVING | {"cpus": 4, "exclusive": True}
    )
    assert (figures.boots, figures.wait_mean_s) == (3, 101)
    assert figures.waste_node_hours == pytest.approx(3 * 101 / 3600, abs=0.001)
