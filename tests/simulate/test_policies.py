from pathlib import Path

import pytest

from nodeops.simulate.reading import read_trace
from nodeops.simulate.study import study
from nodeops.simulate.trace import Trace, TracedJob
from tests.simulate.sites import settings_of

KTH = Path(__file__).parents[3] / "shared/data/traces/KTH-SP2-1996-2.1-cln.swf.gz"


def replay(jobs, limits=None, sweep=(), **pools):
    """Each job is: submitted, seconds, CPUs, and perhaps nodes and a time limit. A boot takes 100 s."""
    trace = Trace([TracedJob(line, *job) for line, job in enumerate(jobs)])
    return study(trace, settings_of(pools or {"a": {}}, limits), 100, 600, sweep, sweep_weight=())


def hours(seconds):
    return pytest.approx(seconds / 3600, abs=1e-5)


def test_a_machine_is_paid_for_while_it_boots_runs_and_idles():
    found = replay([(0, 1000, 2), (10000, 1000, 1)], a={"price_per_hour": 2.0})
    assert (found.boots, found.wait_mean_s, found.busy_node_hours) == (3, 100, hours(3000))
    assert (found.node_hours, found.cost) == (hours(3 * 1400), hours(2 * 3 * 1400))
    assert (found.fixed_timer.node_hours, found.fixed_timer.wait_mean_s) == (hours(3 * 1700), 100)
    assert (found.always_on.node_hours, found.always_on.wait_max_s) == (hours(8 * 11000), 0)


def test_waste_is_the_time_and_cost_of_machines_that_run_no_job():
    found = replay([(0, 1000, 1), (0, 500, 4, 1)], a={}, big={"cpus": 4, "price_per_hour": 10.0})
    # Both jobs wait 100 s for a boot, and each machine then idles for 300 s.
    assert (found.waste_node_hours, found.waste_cost) == (hours(800), hours(400 + 4000))


def test_waits_are_reported_by_the_jobs_widths():
    found = replay([(0, 10, 1), (200, 10, 1), (5000, 10, 3), (5200, 10, 4), (9000, 10, 5)])
    assert [
        (each.min_nodes, each.max_nodes, each.jobs, each.wait_mean_s) for each in found.waits_by_width
    ] == [
        (1, 1, 2, 50),
        (3, 4, 2, 100),
        (5, 8, 1, 100),
    ]


def test_a_schedule_is_replayed_by_the_sites_clock_and_the_baselines_take_its_highest_max_nodes():
    daytime = {"when": "08:00-18:00", "max_nodes": 4}
    settings = settings_of({"a": {"max_nodes": 1, "schedule": [daytime]}}, timezone="Asia/Tokyo")
    at_seven = TracedJob(1, 7 * 3600, 10, 4)

    found = study(Trace([at_seven]), settings, 100, 600, sweep_weight=())

    assert (found.pools["a"].nodes, found.fixed_timer.wait_max_s, found.wait_max_s) == (4, 100, 3700)
    assert any("highest max_nodes" in note for note in found.notes)


def test_a_longer_idle_timeout_saves_a_boot_and_its_wait():
    short, long = replay([(0, 100, 1), (1000, 100, 1)], sweep=[3600, 60]).sweep
    assert (short.idle_timeout_s, short.boots, short.wait_mean_s, short.node_hours) == (
        60,
        2,
        100,
        hours(520),
    )
    assert (long.boots, long.wait_mean_s, long.node_hours) == (1, 50, hours(4700))


def test_even_a_timer_of_zero_leaves_a_freed_node_on_for_a_waiting_job():
    shortest = replay([(0, 1000, 8), (0, 1000, 8)]).timer_curve[0]
    assert (shortest.idle_timeout_s, shortest.boots, shortest.wait_max_s) == (0, 8, 1100)


def test_small_jobs_share_a_node():
    found = replay([(0, 1000, 1)] * 4, a={"cpus": 4})
    assert (found.boots, found.busy_node_hours) == (1, hours(1000))


def test_the_cheaper_pool_is_used_and_the_expensive_one_only_for_what_needs_it():
    pools = {"expensive": {"cpus": 8, "price_per_hour": 10.0}, "cheap": {"cpus": 2}}
    assert replay([(0, 3200, 2, 1), (9000, 3200, 8, 1)], **pools).cost == 11


def test_a_machine_stays_until_its_shutdown_window_opens():
    assert replay([(0, 10, 1)], a={"shutdown_windows": [54, 5, 1]}).node_hours == hours(54 * 60 + 5)


def test_limits_bind_every_policy_and_a_job_beyond_them_is_skipped():
    found = replay([(0, 1000, 2), (0, 1000, 2), (0, 1000, 3)], limits={"max_nodes": 2})
    assert (found.jobs, found.skipped, found.boots) == (2, 1, 2)
    assert [each.wait_max_s for each in found.outcomes] == [1000, 1100, 1100]


@pytest.mark.parametrize(("limit", "waits"), [(900, 999), (2000, 999 + 1098)])
def test_a_job_is_backfilled_only_if_its_time_limit_cannot_delay_the_first(limit, waits):
    found = replay([(0, 1000, 6), (1, 100, 8), (2, 500, 2, 0, limit)])
    assert found.always_on.wait_mean_s == pytest.approx(waits / 3, abs=0.001)


def test_progress_is_told_for_each_policy():
    told = []
    study(Trace([TracedJob(1, 0, 10, 1)]), None, 3600, 600, [60], lambda *step: told.append(step), ())
    assert told[:4] == [
        (name, 1, 1) for name in ("nodeops as set (5m)", "nodeops 1m", "always on", "fixed timer 10m")
    ]
    assert len(set(told)) == len(told)  # the 10m timer is on the curve too, and is replayed only once


@pytest.mark.skipif(
    not KTH.exists(),
    reason="needs a public history of jobs, which is optional and not in this repository; see docs/testing.md",
)
def test_the_busy_hours_of_real_jobs_are_the_traces_own_sum():
    trace = read_trace(KTH)
    assert (len(trace.jobs), trace.nodes, list(trace.skipped)) == (28475, 100, ["it has no CPU count"])
    del trace.jobs[500:]
    own_sum = hours(sum(job.seconds * job.cpus for job in trace.jobs))
    found = study(trace, None, 120, 600, sweep_weight=())
    assert [(each.busy_node_hours, each.never_started) for each in found.outcomes] == [(own_sum, 0)] * 3
    assert found.busy_node_hours < found.node_hours < found.always_on.node_hours
