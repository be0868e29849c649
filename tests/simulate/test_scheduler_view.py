"""What the planner is shown, and what the virtual scheduler does with its reservations."""

from datetime import datetime

import pytest
from msgspec.structs import replace

from nodeops.model import RecentJob, ReservedNodes
from nodeops.plan import plan
from nodeops.simulate import managed
from nodeops.simulate.managed import Managed
from nodeops.simulate.site import requests_of
from nodeops.simulate.trace import Trace, TracedJob
from tests.simulate.sites import settings_of

START = 1_800_000_003


@pytest.fixture
def passes(monkeypatch):
    """The time of each pass, and its view of the scheduler."""
    seen = []

    def watched_plan(snapshot, settings, now, steady):
        seen.append((now, replace(snapshot.scheduler, nodes=dict(snapshot.scheduler.nodes))))
        return plan(snapshot, settings_of({"a": {}}, poll_interval=10), now)

    monkeypatch.setattr(managed, "plan", watched_plan)
    return seen


def replay(jobs, pool=None, starts_at=START, boot_time=100, **others):
    settings = settings_of({"a": pool or {}}, poll_interval=10, **others)
    trace = Trace([TracedJob(line, *job) for line, job in enumerate(jobs)], starts_at=starts_at)
    return Managed(settings, boot_time).run(requests_of(trace, settings))


def test_the_planner_sees_time_limits_and_not_run_times(passes):
    replay([(0, 50, 1, 0, 600), (0, 70.5, 1)])

    (group,) = passes[0][1].queue.groups
    assert [job.time_limit for job in group.jobs] == [600, 71]
    running = {job for _, view in passes for node in view.nodes.values() for job in node.jobs}
    assert {job.id: job.ends_at - START for job in running} == {"0": 700, "1": 171}
    assert not any(view.recent_jobs for _, view in passes)


def test_a_forecast_is_told_of_each_job_as_things_happen_to_it(passes):
    replay([(0, 50, 1), (203, 2, 1)], {"idle_timeout": "auto"})

    told = [(now - START, job) for now, view in passes for each in view.recent_jobs for job in each.jobs]
    assert told == [
        (0, RecentJob("0", START)),
        (100, RecentJob("0", START, START + 100, 0, ("a1",))),
        (150, RecentJob("0", START, START + 100, START + 150, ("a1",))),
        (210, RecentJob("1", START + 203, START + 203, START + 205, ("a1",))),
    ]


def test_a_trace_without_a_start_time_begins_at_the_sites_midnight_on_a_monday(passes):
    replay([(0, 50, 1)], starts_at=None, timezone="Asia/Tokyo")

    zone = settings_of({}, timezone="Asia/Tokyo").zone
    assert f"{datetime.fromtimestamp(passes[0][0], zone):%a %T}" == "Mon 00:00:00"


@pytest.mark.parametrize(("option", "wait"), [(None, 40), (70, 70)])
def test_a_boot_takes_the_pools_boot_time_unless_the_option_is_given(option, wait):
    assert replay([(0, 50, 1)], {"boot_time": 40}, boot_time=option).wait_max_s == wait


def reserve(monkeypatch, nodes, longest_job, until):
    def reserving_plan(snapshot, settings, now, steady):
        decided = plan(snapshot, settings, now)
        if now >= START + until:
            return decided
        summary = replace(decided.summary, next_change_at=min(decided.next_change_at, START + until))
        state = replace(decided.planner_state, reserved=(ReservedNodes(nodes, longest_job),))
        return replace(decided, planner_state=state, summary=summary)

    monkeypatch.setattr(managed, "plan", reserving_plan)


@pytest.mark.parametrize(("longest_job", "wait"), [(0, 200), (59, 200), (60, 100)])
def test_a_reserved_node_takes_only_short_enough_jobs_until_it_is_released(monkeypatch, longest_job, wait):
    reserve(monkeypatch, ("a1",), longest_job, until=200)

    assert replay([(0, 10, 1, 0, 60)], {"size": 1}).wait_max_s == wait


def test_a_job_holds_no_other_back_for_the_sake_of_nodes_that_it_may_not_use(monkeypatch):
    reserve(monkeypatch, ("a1",), 0, until=5000)
    running, too_wide, narrow = (0, 1000, 1), (200, 10, 3), (300, 2000, 1)

    figures = replay([running, too_wide, narrow], {"size": 3, "min_nodes": 3})

    assert figures.wait_mean_s == pytest.approx((100 + 4800 + 0) / 3, abs=0.001)
