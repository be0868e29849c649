"""The runs that a read shows, on a real Slurm without slurmdbd."""

import getpass
import math
import os
import time

import pytest

from nodeops.model import NO_TIME_LIMIT, JobRun
from nodeops.sandbox import PrivateSlurm
from nodeops.schedulers.slurm import Slurm
from nodeops.schedulers.slurm.jobs.squeue import Placement
from nodeops.schedulers.slurm.runs import from_squeue
from nodeops.settings.schedulers import SlurmSettings
from tests.schedulers.slurm.runs.rig import CONF, FILES, RunsRig, after_seconds
from tests.slurm_version import slurm_version
from tests.waiting import wait_for

pytestmark = pytest.mark.slow

NODES = [
    "NodeName=n[1-2] CPUs=4 RealMemory=1000",
    "NodeName=threads Sockets=1 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=8000",
    "NodeName=gpus Sockets=2 CoresPerSocket=16 RealMemory=16000 Gres=gpu:a100:2,gpu:t4:2,shard:16",
    "NodeName=cloud CPUs=4 RealMemory=1000 State=CLOUD",
]
OWN_CONF = [
    "GresTypes=gpu,shard",
    "MinJobAge=120",
    *("ResumeProgram=/bin/true", "SuspendProgram=/bin/true", "SuspendTime=3000", "ResumeTimeout=3000"),
    "PrivateData=cloud",
    "PartitionName=main Nodes=ALL Default=YES",
    "PartitionName=hour Nodes=ALL MaxTime=60 DefaultTime=10",
]
GRES = """NodeName=gpus Name=gpu Type=a100 File=/dev/null,/dev/zero
NodeName=gpus Name=gpu Type=t4 File=/dev/full,/dev/random
NodeName=gpus Name=shard Count=16
"""


@pytest.fixture(scope="module")
def shared():
    with PrivateSlurm(NODES, [*CONF, *OWN_CONF], files={**FILES, "gres.conf": GRES}) as slurm:
        rig = RunsRig(slurm)
        rig.adapter = Slurm(SlurmSettings(conf=slurm.conf_path), power_saving=["cloud"])
        for name in ("n1", "n2", "threads", "gpus"):
            slurm.start_node(name)
        yield rig


@pytest.fixture
def rig(shared):
    yield shared
    shared.cancel_all()


def ends_at(rig, node):
    (job,) = rig.node(node).jobs
    return job.ends_at


def test_a_run_keeps_its_id_and_start_until_it_is_cancelled(rig):
    before = int(time.time())
    job = rig.running("-wn1", "-c2", "-Jfold", "--account=lab")
    run = rig.run_of(job)
    assert run == JobRun(job, run.started_at, 0, ("n1",), 0.5, getpass.getuser(), "lab", "main", "fold")
    assert before <= run.started_at <= time.time()

    rig.cancel_all()
    ended = rig.run_of(job)
    assert run.started_at == ended.started_at <= ended.ended_at <= time.time()
    assert (ended.nodes, ended.share) == (("n1",), 0.5)


def test_a_job_that_came_and_went_between_two_reads_is_shown_for_min_job_age(rig):
    run = rig.run_of(rig.completed("-wn[1-2]", script="sleep 1"))
    assert (run.nodes, run.share, run.account) == (("n1", "n2"), 0.25, "")
    assert run.ended_at >= run.started_at + 1
    assert rig.adapter.read().job_runs.remembered_seconds == 120


def test_a_job_that_never_started_has_no_run(rig):
    job = rig.slurm.submit("true", "--hold", "--array=1-3")
    assert rig.runs(job) == []
    rig.cancel_all()
    assert rig.runs(job) == []


def test_each_task_of_an_array_is_a_run_even_the_one_that_keeps_the_arrays_number(rig):
    job = rig.completed("--array=1-3", "-wn1")
    assert [run.id for run in rig.runs(job)] == [f"{job}_1", f"{job}_2", f"{job}_3"]


def test_each_component_of_a_heterogeneous_job_has_its_own_nodes_and_share(rig):
    job = rig.completed("-wn1", ":", "-wn2", "-c3")
    found = [(run.id, run.nodes, run.share) for run in rig.runs(job)]
    assert found == [(f"{job}+0", ("n1",), 0.25), (f"{job}+1", ("n2",), 0.75)]


@pytest.mark.parametrize("limit", ["10", "0"])
def test_a_requeue_ends_a_run_and_the_next_has_another_start(rig, limit):
    job = rig.running("-wn1", f"--time={limit}")
    first = rig.run_of(job)
    wait_for(lambda: time.time() > first.started_at + 1)
    before = int(time.time())
    with rig.marked("slow-n1"):
        rig.slurm.run("scontrol", "requeue", job)
        assert rig.slurm.job_state(job) == "COMPLETING"
        assert rig.runs(job) == []
        assert before <= rig.adapter.read().job_runs.requeued_at[job] <= time.time()
        assert before <= ends_at(rig, "n1") <= time.time()
    rig.wait_for_state(job, "PENDING")
    requeued_at = rig.adapter.read().job_runs.requeued_at[job]
    assert before <= requeued_at <= time.time()

    rig.run_again(job)
    assert rig.run_of(job).started_at >= requeued_at
    assert rig.adapter.read().job_runs.requeued_at[job] == requeued_at


def test_a_failed_node_requeues_its_jobs_and_they_say_when(rig):
    job = rig.running("-wn2")
    array = rig.slurm.submit("sleep 600", "--array=1-5", "-wn2")
    wait_for(lambda: len(rig.runs(array)) == 3)
    # Later releases fold the requeued tasks into their array's row.
    tasks = [run.id for run in rig.runs(array)] if slurm_version() <= (22, 5) else []
    before = after_seconds(1)
    rig.update("NodeName=n2", "State=DRAIN", "Reason=test")
    rig.update("NodeName=n2", "State=DOWN", "Reason=test")
    try:
        wait_for(lambda: {job, *tasks} <= set(rig.adapter.read().job_runs.requeued_at))
        requeued_at = rig.adapter.read().job_runs.requeued_at
        assert all(before <= requeued_at[each] <= time.time() for each in (job, *tasks))
        assert rig.runs(job) == rig.runs(array) == []
    finally:
        rig.cancel_all()
        rig.update("NodeName=n2", "State=RESUME")


def test_a_completing_job_has_its_last_end_and_share_and_later_all_its_nodes(rig):
    job = rig.running("-wn[1-2]", "-N2", "-c2")
    with rig.marked("slow-n2"):
        rig.slurm.run("scancel", job)
        wait_for(lambda: rig.run_of(job).nodes == ("n2",))
        completing = rig.run_of(job)
        assert ends_at(rig, "n2") == completing.ended_at
        wait_for(lambda: time.time() > completing.ended_at + 1)
    rig.wait_for_state(job, "CANCELLED")
    ended = rig.run_of(job)
    assert (ended.nodes, ended.ended_at) == (("n1", "n2"), completing.ended_at)
    assert ended.share == completing.share == 0.5


def test_a_completing_job_that_has_lost_its_times_shows_no_run():
    placement = Placement(hosts="n1", first_host="n1", restarts="1", start="10", end="20", time_used="0:10")
    assert from_squeue._shows_a_run("COMPLETING", placement)
    assert not from_squeue._shows_a_run("COMPLETING", placement._replace(start="N/A", end="N/A"))


def test_a_job_that_waits_only_for_the_controllers_epilog_still_has_its_node_and_share(rig):
    job = rig.running("-wn2", "-c3")
    with rig.marked("slow-"):
        rig.slurm.run("scancel", job)
        wait_for(lambda: rig.slurm.run("squeue", "-hj", job, "-o", "%T,%N").stdout == "COMPLETING,\n")
        completing = rig.run_of(job)
    rig.wait_for_state(job, "CANCELLED")
    assert completing == rig.run_of(job)


def test_a_suspended_job_goes_on_paying_and_its_end_moves(rig):
    job = rig.running("-wn1", "--time=10")
    run = rig.run_of(job)
    first_end = ends_at(rig, "n1")
    assert run.started_at + 600 <= first_end <= time.time() + 600  # Slurm adds the time that the prolog took
    rig.slurm.run("scontrol", "suspend", job)
    suspended_at = math.ceil(time.time())
    wait_for(lambda: time.time() > suspended_at + 1)
    assert rig.run_of(job) == run
    left = 600 - (suspended_at - run.started_at)
    assert time.time() + left <= ends_at(rig, "n1") <= time.time() + 660

    rig.slurm.run("scontrol", "resume", job)
    assert rig.run_of(job) == run
    assert ends_at(rig, "n1") > first_end


def test_a_job_that_shrinks_stays_the_same_run_on_fewer_nodes(rig):
    job = rig.running("-wn[1-2]", "-N2")
    before = rig.run_of(job)
    rig.update(f"JobId={job}", "NodeList=n1")
    after = rig.run_of(job)
    assert (after.started_at, after.nodes, after.share) == (before.started_at, ("n1",), 0.25)


def test_a_job_runs_only_once_its_node_has_booted_and_never_if_it_is_cancelled_before(rig):
    with rig.marked("hold-cloud"):
        cancelled, job = (rig.slurm.submit("sleep 600", "-wcloud", "--time=10") for _ in range(2))
        rig.wait_for_state(job, "CONFIGURING")
        wait_for(lambda: "POWERING_UP" in rig.slurm.node_state("cloud"))
        rig.slurm.run("scancel", cancelled)
        assert rig.runs(job) == rig.runs(cancelled) == []
        before = time.time()
        waiting = next(each for each in rig.node("cloud").jobs if each.id == job)
        assert before + 600 <= waiting.ends_at <= time.time() + 660
        rig.slurm.start_node("cloud")
        booted_at = int(rig.node("cloud").registration)
    rig.wait_for_state(job, "RUNNING")
    assert rig.run_of(job).started_at >= booted_at > waiting.started_at
    rig.cancel_all()
    assert rig.run_of(job).ended_at
    assert rig.runs(cancelled) == []


def test_a_job_with_no_time_limit_has_no_end_even_if_slurm_shows_one_a_year_ahead(rig):
    rig.running("-wn1")
    rig.running("-wn2", "--time=365-0")  # what the backfill scheduler makes of no limit
    assert ends_at(rig, "n1") == ends_at(rig, "n2") == 0


@pytest.mark.parametrize(
    ("options", "shortest", "longest"),
    [
        ("", NO_TIME_LIMIT, 0),
        ("--time=30", 1800, 1800),
        ("--time=30 --time-min=5", 300, 1800),
        ("--time-min=5", 300, 0),
        ("-phour", 600, 600),
        ("-phour --time-min=5", 300, 600),
    ],
)
def test_a_pending_job_has_the_shortest_and_the_longest_that_it_could_run(rig, options, shortest, longest):
    rig.running("-wn1", "--exclusive")
    _, job = rig.wanted(rig.slurm.submit("true", "-wn1", *options.split()))
    assert (job.time_limit, job.longest_run) == (shortest, longest)


SHARES = {
    "-wn1 --mem=750": 0.75,
    "-wn1 --mem=0": 1,
    "-wn1 --exclusive": 1,
    "-wthreads": 2 / 8,
    "-wthreads -n2 --hint=nomultithread": 4 / 8,
    "-wn1,threads -N2 --mem=900": 3 / 12,  # of their CPUs together, which is more than 1800 of 9000 MB
    "-wgpus": 1 / 32,
    "-wgpus --gres=gpu:a100:1": 1 / 4,
    "-wgpus --gres=gpu:a100:1,gpu:t4:1": 2 / 4,
    "-wgpus --gpus=3": 3 / 4,
    "-wgpus -n2 --gpus-per-task=1": 2 / 4,
    "-wgpus --sockets-per-node=2 --gpus-per-socket=1": 2 / 4,
    "-wgpus --gpus=1 --mem-per-gpu=12000": 3 / 4,
    "-wgpus --gres=shard:3": 3 / 16,
}


def test_a_share_is_the_largest_of_cpus_memory_and_gpus(rig):
    jobs = {options: rig.slurm.submit("true", *options.split()) for options in SHARES}
    wait_for(lambda: not rig.slurm.run("squeue", "-h").stdout, timeout=90)
    assert {options: rig.run_of(job).share for options, job in jobs.items()} == pytest.approx(SHARES)


def test_a_name_may_hold_any_text_and_is_cut(rig):
    name = os.fsdecode(b"a|b\n=1+1 \xff" + b"x" * 500)
    run = rig.run_of(rig.completed("-wn1", f"--job-name={name}"))
    assert run.name == "a|b\n=1+1 \ufffd" + "x" * 90


def test_there_are_no_past_runs_without_accounting(rig):
    assert rig.adapter.past_runs(0, time.time()) is None


@pytest.mark.parametrize(
    ("conf", "share"),
    [
        (["SelectType=select/linear", "SelectTypeParameters=CR_Memory"], 1),
        # The memory is not shared out, and the other thread of the core goes to no job.
        (["SelectTypeParameters=CR_CPU"], 2 / 8),
    ],
)
def test_a_share_is_what_slurm_keeps_from_other_jobs(conf, share):
    with PrivateSlurm([NODES[1]], conf) as slurm:
        rig = RunsRig(slurm)
        slurm.start_node("threads")
        assert rig.run_of(rig.completed("--mem=6000")).share == share
