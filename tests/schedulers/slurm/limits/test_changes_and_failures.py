"""Reading shared limits on a real Slurm: while jobs end, after a limit has changed, and when a read fails."""

import itertools
import os
import shutil

import pytest

from nodeops.errors import SchedulerError
from nodeops.host.programs import find_program
from nodeops.packing import place_jobs
from nodeops.packing.headroom import Headroom
from nodeops.packing.interface import JobOverrides, Offer, Tier
from nodeops.schedulers.slurm import Slurm, reader
from nodeops.schedulers.slurm.jobs import node_usage
from nodeops.schedulers.slurm.limits import assoc_mgr
from nodeops.settings.schedulers import SlurmSettings
from tests.accounting import USER, AccountedSlurm
from tests.deploy.test_slurm_rights import ORDINARY_USER, as_user
from tests.packing.cluster import reasons
from tests.schedulers.slurm.limits.test_checker import allowed_by
from tests.waiting import wait_for

pytestmark = pytest.mark.slow

NAMES = (f"joint{number}" for number in itertools.count())
EPILOG = "#!/bin/sh\nwhile [ -e {dir}/slow-epilog ]; do /bin/sleep 0.1; done\n"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
SHARED_LIMITS = {
    "throttle": ("", "-a1-9%1"),
    "licence": ("", "-a1-9 -Lsolver"),
    "jobs": ("MaxJobs=1", "-a1-9"),
    "CPUs": ("GrpTRES=cpu=1", "-a1-9"),
    "nodes": ("GrpTRES=node=1", "-a1-9 --exclusive"),
}


@pytest.fixture(scope="module")
def shared_slurm():
    nodes = ["NodeName=n1 Sockets=1 CoresPerSocket=4 ThreadsPerCore=1 RealMemory=1000"]
    nodes += ["NodeName=threads Sockets=1 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=1000"]
    conf = ["Licenses=solver:1", "Epilog={dir}/epilog", "PrivateData=usage"]
    conf += ["PartitionName=main Nodes=n1 Default=YES", "PartitionName=threads Nodes=threads"]
    with AccountedSlurm(nodes, conf, files={"epilog": EPILOG}) as slurm:
        slurm.dir.chmod(0o755)  # for the tests with a second user
        slurm.conf_path.chmod(0o644)
        # slurmdbd adds many accounts as quickly as one.
        slurm.unused_accounts = [f"lab{number}" for number in range(40)]
        names = ",".join(slurm.unused_accounts)
        slurm.sacctmgr_many([f"add account {names}", f"add user {USER} Account={names}"])
        slurm.start_node("n1")
        slurm.start_node("threads")
        yield slurm


@pytest.fixture
def slurm(shared_slurm):
    yield shared_slurm
    (shared_slurm.dir / "slow-epilog").unlink(missing_ok=True)
    shared_slurm.run("scancel", "--state=PENDING", "--partition=main")
    shared_slurm.run("scancel", f"--user={USER}")
    shared_slurm.wait(lambda: not shared_slurm.run("squeue", "-h").stdout)
    shared_slurm.run("scontrol", "update", "NodeName=ALL", "State=UNDRAIN")


def adapter_of(slurm, **settings):
    return Slurm(SlurmSettings(conf=slurm.conf_path, **settings))


def submit(slurm, limits, options=""):
    """Returns the job, and the account that it has to itself."""
    account = slurm.unused_accounts.pop()
    if limits:
        slurm.sacctmgr_many([f"modify account {account} set {limits}"])
    return slurm.submit("sleep 600", "-A", account, *options.split()), account


def drain(slurm):
    """So that Slurm does not start the next task before the test has looked."""
    slurm.run("scontrol", "update", "NodeName=ALL", "State=DRAIN", "Reason=test")


def reason(slurm, job):
    return slurm.run("squeue", "-h", "-tPD", "-j", job, "-o%r").stdout.strip()


def startable(adapter, job):
    queue = adapter.read().queue
    allowed = allowed_by(queue, job).allowed
    return min(allowed, queue.free_licences.get("solver", allowed))


def first_task_running(slurm, limit):
    job, _ = submit(slurm, *SHARED_LIMITS[limit])
    slurm.wait(lambda: slurm.job_state(f"{job}_1") == "RUNNING")
    drain(slurm)
    return job


@pytest.mark.parametrize("limit", SHARED_LIMITS)
def test_a_task_that_ends_just_after_the_nodes_are_read_still_counts_for_that_read(slurm, limit, monkeypatch):
    job, adapter = first_task_running(slurm, limit), adapter_of(slurm)
    assert startable(adapter, job) == 0
    view = read_while_the_task_ends(slurm, adapter, job, monkeypatch)
    assert view.nodes["n1"].used_cpus > 0
    assert allowed_by(view.queue, job).allowed == 0
    wait_for(lambda: startable(adapter, job) == 1)


def test_the_first_read_to_find_a_throttled_array_is_made_again(slurm, monkeypatch):
    job = first_task_running(slurm, "throttle")
    view = read_while_the_task_ends(slurm, adapter_of(slurm), job, monkeypatch)
    assert view.nodes["n1"].used_cpus == 0
    assert allowed_by(view.queue, job).allowed == 1


def test_a_node_whose_job_ends_during_a_read_is_stuck_only_if_it_stays_allocated(slurm, monkeypatch):
    job, adapter = first_task_running(slurm, "throttle"), adapter_of(slurm)
    adapter.read()
    while_allocated = reader.read_nodes(adapter._reader._commands)
    assert read_while_the_task_ends(slurm, adapter, job, monkeypatch).nodes["n1"].job_has_just_ended

    slurm.run("scancel", job)
    slurm.wait(lambda: not slurm.run("squeue", "-h", "-w", "n1").stdout)
    monkeypatch.setattr(reader, "read_nodes", lambda _: while_allocated)
    assert not adapter.read().nodes["n1"].stuck_completing
    monkeypatch.setattr(node_usage, "EPILOG_SECONDS", -60)
    assert adapter.read().nodes["n1"].stuck_completing


def read_while_the_task_ends(slurm, adapter, job, monkeypatch):
    read_nodes = reader.read_nodes

    def read_and_end_the_task(*arguments):
        texts = read_nodes(*arguments)
        slurm.run("scancel", f"{job}_1", check=False)
        slurm.wait(lambda: slurm.job_state(f"{job}_1") == "CANCELLED")
        return texts

    with monkeypatch.context() as patch:
        patch.setattr(reader, "read_nodes", read_and_end_the_task)
        return adapter.read()


@pytest.mark.parametrize("limit", ["throttle", "jobs"])
def test_a_completing_task_still_counts_unless_it_is_stuck(slurm, limit, monkeypatch):
    job, adapter = first_task_running(slurm, limit), adapter_of(slurm)
    (slurm.dir / "slow-epilog").touch()
    slurm.run("scancel", f"{job}_1")
    slurm.wait(lambda: slurm.job_state(f"{job}_1") == "COMPLETING")
    assert startable(adapter, job) == 0
    monkeypatch.setattr(node_usage, "EPILOG_SECONDS", -60)
    assert startable(adapter, job) == 1


@pytest.mark.parametrize(
    ("limit", "raised"), [("MaxJobs=0", "MaxJobs=5"), ("GrpTRES=cpu=0", "GrpTRES=cpu=5")]
)
def test_a_reason_that_names_a_limit_which_has_been_raised_is_ignored(slurm, limit, raised):
    # Slurm leaves a job's reason alone while a job ahead of it lacks nodes, unless backfill reaches it.
    job, account = submit(slurm, limit)
    slurm.wait(lambda: reason(slurm, job).startswith("Assoc"))
    stale, adapter = reason(slurm, job), adapter_of(slurm)
    drain(slurm)
    assert limit in allowed_by(adapter.read().queue, job).why
    slurm.sacctmgr_many([f"modify account {account} set {raised}"])
    slurm.wait(lambda: reason(slurm, job).startswith(("Nodes required", "ReqNodeNotAvail", "Resources")))
    assert startable(with_reason(slurm, stale), job) == 1


def with_reason(slurm, text):
    """An adapter whose squeue still gives this reason, where Slurm's own would now say that nodes are down."""
    script = f'"$REAL" "$@" | sed -E "s/(Nodes required for|ReqNodeNotAvail|Resources)[^|]*/{text}/"'
    return with_program(slurm, "squeue", script)


def with_program(slurm, program, script):
    """An adapter that runs a script in place of one program, which the script can run as $REAL."""
    folder = slurm.dir / "bin"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name in ("scontrol", "squeue", "sacctmgr"):
        body = script if name == program else 'exec "$REAL" "$@"'
        (folder / name).write_text(f"#!/bin/sh\nREAL={find_program(name)}\n{body}\n")
        (folder / name).chmod(0o700)
    return adapter_of(slurm, bin_dir=folder)


def test_slurm_is_believed_where_it_counts_a_job_as_larger_than_it_asked(slurm):
    # It gets a whole core, and is counted for both threads.
    job, _ = submit(slurm, "GrpTRES=cpu=1", "-p threads")
    slurm.wait(lambda: reason(slurm, job) == "AssocGrpCpuLimit")
    assert allowed_by(adapter_of(slurm).read().queue, job).why == "Slurm says: AssocGrpCpuLimit"


@pytest.mark.parametrize(
    "fault",
    [
        "echo refused >&2; exit 1",
        "echo something else",
        '"$REAL" "$@" | sed "s/=0(/=none(/g"',
    ],
)
def test_limits_that_cannot_be_read_block_only_the_jobs_that_slurm_says_they_block(slurm, fault, caplog):
    named, _ = submit(slurm, "MaxJobs=0")
    slurm.wait(lambda: reason(slurm, named) == "AssocMaxJobsLimit")
    script = f'case "$*" in *assoc_mgr*) {fault};; *) exec "$REAL" "$@";; esac'
    adapter = with_program(slurm, "scontrol", script)
    assert allowed_by(adapter.read().queue, named).why == "Slurm says: AssocMaxJobsLimit"

    drain(slurm)
    unnamed, _ = submit(slurm, "GrpTRES=cpu=0")
    assert startable(adapter, unnamed) == 1
    assert len([line for line in caplog.messages if "Slurm's accounting limits" in line]) == 1


def test_one_lost_answer_fails_the_read_but_a_lasting_failure_does_not(slurm, monkeypatch):
    drain(slurm)
    job, _ = submit(slurm, "GrpTRES=cpu=0")
    script = f'case "$*" in *assoc_mgr*) [ -e {slurm.dir}/bin/lost ] && exit 1;; esac; exec "$REAL" "$@"'
    adapter = with_program(slurm, "scontrol", script)
    assert startable(adapter, job) == 0
    (slurm.dir / "bin/lost").touch()
    with pytest.raises(SchedulerError, match="cannot read Slurm's accounting limits"):
        adapter.read()
    monkeypatch.setattr(assoc_mgr, "_TRANSIENT_FAILURE_SECONDS", 0)
    assert startable(adapter, job) == 1


def test_without_slurmdbd_only_the_limits_that_no_factor_could_change_are_counted(slurm, caplog):
    drain(slurm)
    jobs, _ = submit(slurm, "MaxJobs=2", "-a1-5")
    cpus, _ = submit(slurm, "GrpTRES=cpu=2", "-a1-5")
    adapter = with_program(slurm, "sacctmgr", "echo no slurmdbd >&2; exit 1")
    assert (startable(adapter, jobs), startable(adapter, cpus)) == (2, 5)
    assert "no slurmdbd" in caplog.text


def test_a_limit_with_room_for_all_does_not_split_similar_jobs(slurm):
    drain(slurm)
    jobs = [submit(slurm, f"MaxJobs={most}")[0] for most in (1, 2)]
    queue = adapter_of(slurm).read().queue
    assert [[job.id for job in group.jobs] for group in queue.groups] == [jobs]
    assert queue.left_under_limits == {}


def test_a_job_is_kept_to_the_partitions_and_nodes_that_its_limits_allow(slurm):
    drain(slurm)
    job, account = submit(slurm, "MaxTRESPerJob=node=1", "-n4")
    slurm.sacctmgr_many(["add qos closed GrpJobs=0"])
    slurm.run("scontrol", "create", "PartitionName=closed", "Nodes=threads", "QOS=closed")
    other = slurm.submit("true", "-A", account, "-p", "closed,main")
    shapes = {group.jobs[0].id: group.parts[0] for group in adapter_of(slurm).read().queue.groups}
    assert shapes[job].max_nodes == 1
    assert shapes[job].narrowed_by == "MaxTRESPerJob=node=1 allows it no more nodes"
    assert shapes[other].partitions == ("main",)


def test_a_job_that_fits_only_a_partition_whose_limit_is_full_is_not_impossible(slurm):
    drain(slurm)
    slurm.sacctmgr_many(["add qos full GrpJobs=0"])
    slurm.run("scontrol", "create", "PartitionName=full", "Nodes=threads", "QOS=full")
    job = slurm.submit("true", "-c8", "-p", "full,main")
    view = adapter_of(slurm).read()
    offers = [Offer(node, None, Tier.ON) for node in view.nodes.values()]
    answer = place_jobs(view.queue, offers, Headroom({}, None, None), JobOverrides())
    assert answer.impossible == []
    assert reasons(answer.waiting)[job] == (
        "needs 8 CPUs on a node; the most in partition main is 4;"
        " in partition full it would exceed GrpJobs=0 of QOS full"
    )


@needs_root
@pytest.mark.parametrize(
    ("limit", "others_task_may_start"),
    [
        ("MaxJobsPerUser=1", 1),
        ("MaxTRESRunMinsPerUser=cpu=15", 1),
        ("MaxJobsPerAccount=1", 0),
        ("GrpJobs=1", 0),
    ],
)
def test_one_users_job_counts_against_another_only_under_a_joint_limit(slurm, limit, others_task_may_start):
    if "RunMins" in limit and "MaxTRESRunMinsPU" not in slurm.show_accounting("qos"):
        pytest.skip("this Slurm does not enforce it")
    name = next(NAMES)
    slurm.sacctmgr_many(
        [
            f"add qos {name} {limit}",
            f"add account {name} QOS={name} DefaultQOS={name}",
            f"add user {USER},{ORDINARY_USER} Account={name}",
        ]
    )
    own = slurm.submit("sleep 600", "-A", name, "-a1-3", "-t10")
    slurm.wait(lambda: slurm.job_state(f"{own}_1") == "RUNNING")
    drain(slurm)
    others = slurm.submit("true", "-A", name, "-a1-3", "-t10", f"--uid={ORDINARY_USER}")
    adapter = adapter_of(slurm)
    assert (startable(adapter, own), startable(adapter, others)) == (0, others_task_may_start)


@needs_root
def test_users_whom_this_host_does_not_know_are_told_apart(slurm):
    name = next(NAMES)
    slurm.sacctmgr_many(
        [
            f"add qos {name} MaxJobsPerUser=1",
            f"add account {name} QOS={name} DefaultQOS={name} GrpTRES=cpu=3",
            f"add user {USER},{ORDINARY_USER} Account={name}",
        ]
    )
    own = slurm.submit("sleep 600", "-A", name, "-a1-3")
    slurm.wait(lambda: slurm.job_state(f"{own}_1") == "RUNNING")
    drain(slurm)
    small, large = (slurm.submit("true", "-A", name, f"-c{n}", f"--uid={ORDINARY_USER}") for n in (1, 3))
    # As squeue 22.05 prints users who are not in this host's passwd.
    script = f'"$REAL" "$@" | sed -E "s/\\+({USER}|{ORDINARY_USER})\\|/+nobody|/g"'
    view = with_program(slurm, "squeue", script).read()
    assert [job.user for job in view.nodes["n1"].jobs] == ["nobody"]
    assert allowed_by(view.queue, own).why.endswith(f"MaxJobsPerUser=1 of QOS {name} for user {USER}")
    assert allowed_by(view.queue, small).allowed == 1
    assert allowed_by(view.queue, large).why == f"it would exceed GrpTRES=cpu=3 of account {name}"


def test_an_association_for_one_partition_counts_only_there(slurm):
    drain(slurm)
    elsewhere, account = submit(slurm, "", "-a1-3")
    slurm.sacctmgr_many([f"add user {USER} Account={account} Partition=threads MaxJobs=1"])
    there = slurm.submit("true", "-A", account, "-a1-3", "-p", "threads")
    adapter = adapter_of(slurm)
    assert (startable(adapter, elsewhere), startable(adapter, there)) == (3, 1)


def read_queue(conf):
    return Slurm(SlurmSettings(conf=conf)).read().queue


@needs_root
def test_a_user_from_whom_associations_are_hidden_believes_slurm_and_blocks_nothing_more(slurm):
    named, _ = submit(slurm, "MaxJobs=0")
    slurm.wait(lambda: reason(slurm, named) == "AssocMaxJobsLimit")
    drain(slurm)
    unnamed, account = submit(slurm, "GrpTRES=cpu=0")
    slurm.sacctmgr_many([f"add user {ORDINARY_USER} Account={account}"])
    assert allowed_by(read_queue(slurm.conf_path), unnamed).allowed == 0
    queue = as_user(ORDINARY_USER, read_queue, slurm.conf_path)
    assert allowed_by(queue, named).why == "Slurm says: AssocMaxJobsLimit"
    assert allowed_by(queue, unnamed).allowed == 1


def test_a_comment_that_imitates_an_association_blocks_nobody(slurm):
    drain(slurm)
    job, account = submit(slurm, "")
    [true] = [
        line for line in slurm.show_accounting("assoc").splitlines() if f"={account} UserName={USER}(" in line
    ]
    forged = slurm.dir / "forged"
    forged.write_text(true.replace("MaxJobs= ", "MaxJobs=0(0) ") + "\n")
    script = f'"$REAL" "$@" | sed "/Account={account} UserName={USER}(/r {forged}"'
    assert startable(with_program(slurm, "scontrol", script), job) == 1


def test_a_job_that_an_administrator_gave_more_time_is_told_how_to_get_nodes(slurm):
    drain(slurm)
    job, _ = submit(slurm, "MaxWall=10", "-t5")
    slurm.run("scontrol", "update", f"JobId={job}", "TimeLimit=20")
    why = allowed_by(adapter_of(slurm).read().queue, job).why
    assert "MaxWall=00:10:00" in why and "`nodeops start`" in why
    slurm.run("scontrol", "update", "NodeName=ALL", "State=UNDRAIN")
    slurm.wait(lambda: slurm.job_state(job) == "RUNNING")
