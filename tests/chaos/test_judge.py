"""Each of the judge's checks can fail, and the mutations still fit the source."""

import math
from collections import Counter
from datetime import datetime
from unittest.mock import MagicMock, Mock

import pytest

from tests.chaos.faults import KIND_OF, LANES
from tests.chaos.judge import boot_loops, budget, jobs, ledger, machines, tracebacks, workers
from tests.chaos.judge.ledger import Booked, Lost
from tests.chaos.judge.machines import AcceptedCancel
from tests.chaos.judge.records import Allocation, MachineSpan, Run, Violation, expired_fences
from tests.chaos.mutations import MUTATIONS, mutated
from tests.chaos.pools import BUDGET_PRICE, POOLS
from tests.chaos.tally import Tally

MAX_NODES = {name: [(0, pool.max_nodes)] for name, pool in POOLS.items()}
SECOND = BUDGET_PRICE / 3600


def fails(kind, match=""):
    return pytest.raises(Violation, match=f"{kind}: .*{match}")


def preempted(node, started, stopped):
    return MachineSpan(node, started, stopped, "i-1", preempted=True)


@pytest.mark.parametrize("name", MUTATIONS)
def test_each_mutation_still_applies(name):
    compile(mutated(MUTATIONS[name]), name, "exec")


def test_each_fault_is_in_one_lane():
    assert sorted(fault.__name__ for lane in LANES.values() for fault in lane.shares) == sorted(KIND_OF)


# Jobs


@pytest.mark.parametrize(
    ("spans", "runs", "allocations"),
    [
        ([MachineSpan("rack-a", 1, 5)], [Run("7", ["rack-b", "rack-a"], 2, False)], []),
        ([], [], [Allocation("7", "NODE_FAIL", ["rack-a"], 1, 2)]),
        ([], [], [Allocation("7", "FAILED", ["saver-a"], 1, 2)]),
        ([], [Run("7", ["saver-a"], 2, True)], [Allocation("7", "REQUEUED", ["saver-a"], 1, 3)]),
    ],
)
def test_a_job_that_is_cut_short_fails_or_is_requeued_once_begun_was_killed(spans, runs, allocations):
    with fails("job killed"):
        jobs.check_jobs(spans, runs, allocations)


def test_a_job_may_be_running_or_have_been_requeued_before_it_began():
    spans = [MachineSpan("saver-a", 0, 1), MachineSpan("saver-a", 2)]
    requeued = Allocation("7", "NODE_FAIL", ["saver-a"], 0, 1)
    assert jobs.check_jobs(spans, [Run("7", ["saver-a"], 3, False)], [requeued]) == (set(), {"7"})


def test_in_a_queue_pool_that_is_so_only_on_a_node_that_an_administrator_has_just_resumed():
    requeued = [Allocation("7", "NODE_FAIL", ["cloud-a"], 100, 105)]
    jobs.check_jobs([], [], requeued, [("cloud-a", 99)])
    with fails("job killed"):
        jobs.check_jobs([], [], requeued, [("cloud-b", 99), ("cloud-a", 1)])
    never_launched = [Allocation("7", "NODE_FAIL", ["cloud-a"], 100, 100)]
    jobs.check_jobs([], [], never_launched, [("cloud-b", 99)])


def test_only_a_fence_that_was_never_deleted_counts_as_a_resume():
    made = "sched: Created reservation=nodeops-fence-{} users=0 nodes={} cores=2 start=X end=2040-01-01T10:00:10 Max\n"
    log = made.format("0a", "paid-a,paid-b") + made.format("0b", "cloud-c")
    log += "_slurm_rpc_delete_reservation complete for nodeops-fence-0b usec=45\n"
    end = datetime(2040, 1, 1, 10, 0, 10).timestamp()
    assert expired_fences(log) == [("paid-a", end), ("paid-b", end)]


def test_a_job_is_not_killed_by_the_preemption_of_one_of_its_machines():
    nodes = ["cloud-a", "cloud-b"]
    spans = [preempted("cloud-a", 0, 12), MachineSpan("cloud-b", 0, 20)]
    found = jobs.check_jobs(
        spans, [Run("7", nodes, 11, False)], [Allocation("7", "NODE_FAIL", nodes, 10, 15)]
    )
    assert found == ({"7"}, set())


@pytest.mark.parametrize(
    ("spans", "state"),
    [
        ([preempted("cloud-c", 0, 12)], "NODE_FAIL"),
        ([preempted("cloud-a", 0, 5), MachineSpan("cloud-a", 6)], "NODE_FAIL"),
        ([preempted("cloud-a", 0, 17)], "NODE_FAIL"),
        ([preempted("cloud-a", 0, 13), MachineSpan("cloud-b", 0, 12)], "NODE_FAIL"),
        ([preempted("cloud-a", 0, 12)], "CANCELLED"),
    ],
    ids=["of another node", "of an earlier machine", "after the requeue", "after our stop", "not requeued"],
)
def test_a_preemption_excuses_nothing_else(spans, state):
    nodes = ["cloud-a", "cloud-b"]
    with fails("job killed"):
        jobs.check_jobs(spans, [Run("7", nodes, 11, False)], [Allocation("7", state, nodes, 10, 15)])


def test_in_the_end_each_job_has_run_to_its_end_and_twice_only_after_a_preemption():
    first, second = Run("7", ["cloud-a"], 2, True), Run("7", ["cloud-b"], 9, True)
    completed = [Allocation("7", "COMPLETED", ["cloud-b"], 9, 10)]
    jobs.check_each_completed_once({"7"}, [preempted("cloud-a", 0, 3)], [first, second], completed)
    with fails("job killed", "never ran to their end: 8"):
        jobs.check_each_completed_once({"7", "8"}, [], [second], completed)
    for machine in (MachineSpan("cloud-a", 0, 3), preempted("cloud-a", 0, 20)):
        with fails("job killed", "began twice"):
            jobs.check_each_completed_once({"7"}, [machine], [first, second], completed)


# Machines


def test_only_machines_that_were_on_together_were_made_twice():
    machines.check_made_once(
        [MachineSpan("cloud-a", 0, 1), MachineSpan("cloud-a", 2), MachineSpan("cloud-b", 2)]
    )
    with fails("made twice"):
        machines.check_made_once([MachineSpan("cloud-a", 0, 3), MachineSpan("cloud-a", 2)])


def test_a_limit_may_be_reached_but_not_passed_for_an_instant():
    rack = [MachineSpan("rack-a", 0, 5), MachineSpan("rack-b", 1, 6)]
    assert machines.check_limits([*rack, MachineSpan("rack-c", 5.1)], MAX_NODES) == 2
    with fails("limit passed", "rack was 3"):
        machines.check_limits([*rack, MachineSpan("rack-c", 4.9)], MAX_NODES)
    cloud = [MachineSpan(f"cloud-{each}", 2) for each in "abc"]
    with fails("limit passed", "price was 900"):
        machines.check_limits([*rack, *cloud, MachineSpan("saver-a", 3)], MAX_NODES)


def test_a_lowered_limit_holds_once_the_boots_under_way_have_had_their_time():
    lowered = MAX_NODES | {"rack": [(0, 2), (10, 1)]}
    machines.check_limits([MachineSpan("rack-a", 0), MachineSpan("rack-b", 15)], lowered)
    with fails("limit passed", "over 1"):
        machines.check_limits([MachineSpan("rack-a", 0), MachineSpan("rack-b", 75)], lowered)


def test_a_machine_may_go_only_once_its_cancel_hold_is_released():
    machines.check_cancels([MachineSpan("rack-a", 0, 5)], [AcceptedCancel("rack-a", 1, 4)])
    with fails("cancel ignored"):
        machines.check_cancels([MachineSpan("rack-a", 0, 3)], [AcceptedCancel("rack-a", 1, 4)])


def test_a_job_gets_three_unused_machines_and_one_more_for_each_that_redis_forgot():
    spans = [MachineSpan("loop-a", start, start + 10) for start in (0, 20, 40, 60)]
    assert boot_loops.check_boot_loops(spans[:3], []) == 3
    assert boot_loops.check_boot_loops(spans, [(25, 26)]) == 4
    with fails("boot loop"):
        boot_loops.check_boot_loops(spans, [(100, 101)])


# The ledger


def booked(until, seconds, pool="paid", price=SECOND):
    return Booked(until, {pool: seconds}, {pool: seconds * price})


def check_ledger(*readings, stopped=200, lost=()):
    ledger.check_ledger([MachineSpan("paid-a", 100, stopped, "i-1")], [Booked(0, {}, {}), *readings], lost)


def test_a_machine_is_booked_from_its_start_until_about_its_stop():
    check_ledger(booked(120, 20.5), booked(150, 50.5), booked(300, 99))


@pytest.mark.parametrize(
    "readings",
    [
        [booked(120, 20), booked(150, 49.9)],
        [booked(120, 20), booked(150, 50.1)],
        [booked(120, 20), booked(150, 30), booked(160, 60)],
        [booked(250, 100), booked(260, 101)],
        [booked(120, 20, price=2 * SECOND)],
        [booked(50, 5, "rack")],
        [booked(50, 5, "(none)")],
    ],
    ids=["too little", "too much", "late", "after its end", "wrong price", "wrong pool", "no pool"],
)
def test_any_other_booking_is_wrong(readings):
    with fails("ledger wrong"):
        check_ledger(*readings)


def test_a_server_may_be_booked_from_one_start_call_before_the_one_that_switched_it_on():
    server = [MachineSpan("rack-a", 100, math.inf)]
    start, price = Booked(0, {}, {}), POOLS["rack"].price / 3600
    ledger.check_ledger(server, [start, booked(150, 62, "rack", price)], [])
    with fails("ledger wrong"):
        ledger.check_ledger(server, [start, booked(150, 80, "rack", price)], [])


def test_a_loss_of_redis_excuses_only_the_last_part_of_a_machine_that_stopped_in_it():
    readings, lost = [booked(150, 50), booked(210, 50)], [Lost(150, 210)]
    check_ledger(*readings, lost=lost)
    with fails("ledger wrong"):
        check_ledger(*readings)
    with fails("ledger wrong"):
        check_ledger(*readings, stopped=math.inf, lost=lost)


def test_a_loss_reaches_from_the_booking_before_it_to_the_one_after():
    readings = [Booked(until, {}, {}, read_at=until + 3) for until in (10, 20, 30, 40)]
    assert ledger.lost_stretches(readings, [(22, 31), (50, math.inf)]) == [(10, 40), (40, math.inf)]


@pytest.mark.parametrize("seconds", [1500, 2500])
def test_the_room_at_each_stop_may_not_be_used_by_every_machine(seconds):
    spans = [MachineSpan("paid-a", 100 * each, 100 * each + 20) for each in range(100)]
    assert ledger.check_ledger_total(spans, booked(10_000, 1990), []) == (2000, 1990)
    with fails("ledger wrong"):
        ledger.check_ledger_total(spans, booked(10_000, seconds), [])


def test_no_job_pays_for_more_than_it_had():
    had = [Allocation("7", "COMPLETED", ["rack-a", "rack-b"], 10, 13)]
    ledger.check_job_costs({"7": 6}, had)
    with fails("ledger wrong"):
        ledger.check_job_costs({"7": 7}, had)


# The budget


def check_budget(spans, began=None, amounts=((0, 100 * SECOND),), unbooked=0):
    used = sum(min(each.stopped, 1000) - each.started for each in spans)
    spend = budget.Spend(spans, [booked(1000, used - unbooked)])
    runs = [Run("7", ["paid-a"], began, True)] if began else []
    allocations = [Allocation("7", "COMPLETED", ["paid-a"], 0, 0, time_limit=60)]
    return budget.check_budget(spans, runs, allocations, spend, amounts, 1000)


def test_a_job_starts_only_if_its_time_limit_fits_in_what_is_left():
    spans = [MachineSpan("paid-a", 0, 90)]
    check_budget(spans, began=39)
    check_budget(spans, began=41, unbooked=5)
    with fails("budget passed", "may cost"):
        check_budget(spans, began=41)


def test_nothing_boots_once_all_is_spent_unless_the_amount_is_raised():
    spans = [MachineSpan("paid-a", 0, 101), MachineSpan("paid-b", 200, 210)]
    check_budget(spans, amounts=[(0, 100 * SECOND), (190, 200 * SECOND)])
    with fails("budget passed", "booted"):
        check_budget(spans)


def test_the_machines_stop_soon_after_all_is_spent():
    assert check_budget([MachineSpan("paid-a", 0, 130)]) == pytest.approx(30)
    with fails("budget passed", "after all was spent"):
        check_budget([MachineSpan("paid-a", 0)])


# The logs and the shares

_CHAIN = """\
Traceback (most recent call last):
  File "/lib/redis/client.py", line 1, in read
OSError: reset

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "/lib/kombu/transport.py", line 20, in close
    self.sock.close()
AttributeError: no sock at 0x7f0123456789
"""


def test_tracebacks_are_grouped_by_their_last_exception_on_one_line_or_on_many():
    on_one_line = "2026-01-01 error   failed: " + _CHAIN.strip().replace("\n", "\\n")
    found = tracebacks.causes(f"info    hello\n{on_one_line}\n{_CHAIN}info    bye\n")
    assert found == {"AttributeError: no sock at NxN, in kombu/transport.py:close": 2}
    with fails("traceback", "AttributeError"):
        tracebacks.check_tracebacks(found)


def test_a_worker_that_makes_no_call_is_stuck():
    working, stuck = (Mock(role="planner") for _ in range(2))
    stuck.name = "planner-b"
    site = MagicMock(within=lambda seconds, condition: condition() or condition())
    site.service.running.return_value = working, 123
    site.service.having.return_value = [working]
    workers.check_workers(site)
    site.service.having.return_value = [working, stuck]
    with fails("worker stuck", "planner-b"):
        workers.check_workers(site)


def test_no_kind_may_be_over_a_fifth_and_all_kills_are_one_kind():
    others = dict.fromkeys(("preempt", "blank_list", "lose_ledger", "change_policy"), 20)
    tally = Tally(Counter(others, kill_web=10, kill_beat=10))
    tally.check_shares()
    assert not tally.has_room_for("kill_worker") and tally.has_room_for("fill_state_dir")
    with fails("vacuous", "process killed"):
        (tally + Tally(Counter(kill_worker=1))).check_shares()


def test_a_run_in_which_little_happened_proves_nothing():
    with fails("vacuous", "jobs"):
        Tally(Counter(preempt=100)).check_enough_happened()
