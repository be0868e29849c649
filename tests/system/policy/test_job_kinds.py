"""For each kind of job, the plan boots the cheapest nodes, and a real Slurm then starts the job on them."""

import getpass
from collections import Counter

import pytest

from nodeops.admin.preview import preview
from nodeops.formats import hostlist
from nodeops.model import Wait
from nodeops.model.lifecycle import State
from nodeops.settings import load_settings
from tests.schedulers.slurm.rig import rig_of

# Pool -> how many nodes, their price, their hardware.
POOLS = {
    "own": (1, 0, "CPUs=1 RealMemory=500"),
    "small": (4, 1, "CPUs=2 RealMemory=1000 Features=intel"),
    "disk": (1, 2.5, "CPUs=2 RealMemory=1000 TmpDisk=5000 Features=amd,ssd"),
    "wide": (2, 3, "CPUs=8 RealMemory=4000 Features=amd"),
    "fat": (1, 4, "CPUs=2 RealMemory=16000 Features=intel,ssd"),
    "tesla": (2, 5, "CPUs=2 RealMemory=1000 Gres=gpu:t4:1"),
    "ampere": (1, 9, "CPUs=2 RealMemory=1000 Gres=gpu:a100:2"),
    "lab": (1, 6, "CPUs=2 RealMemory=1000"),
}
NODES = {pool: f"{pool}[1-{count}]" for pool, (count, _, _) in POOLS.items()}
CONF = [
    f"PartitionName=main Default=YES Nodes={','.join(NODES[pool] for pool in POOLS if pool != 'lab')}",
    "PartitionName=lab Nodes=lab1",
    "PartitionName=smalls Nodes=small[1-4]",
    "PartitionName=whole Nodes=small[1-4] OverSubscribe=EXCLUSIVE",
    "GresTypes=gpu",
    "Licenses=solver:2",
    # So that no late word from one test's machine brings its node back during the next.
    "ReturnToService=0",
    "SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1,sched_min_interval=0",
]
GRES = """\
NodeName=tesla[1-2] Name=gpu Type=t4 File=/dev/null
NodeName=ampere1 Name=gpu Type=a100 File=/dev/null,/dev/zero
"""


class Site:
    """A Slurm whose nodes are all parked, and settings for it. No service runs."""

    def __init__(self, rig):
        self.rig, self.slurm = rig, rig.slurm
        power, file = self.slurm.power, self.slurm.dir / "nodeops.toml"
        lines = [
            "cluster = 'lab'\nstate_dir = 'nodeops'",
            f"[scheduler]\nconf = '{self.slurm.conf_path}'",
            "[providers.switch]\ntype = 'command'",
            f"start = {power.start}\nstop = {power.stop}\nlist = {power.list}",
        ]
        for pool, (_, price, _) in POOLS.items():
            lines.append(f"[pools.{pool}]\nprovider = 'switch'\nnodes = '{NODES[pool]}'")
            lines.append(f"price_per_hour = {price}")
        file.write_text("\n".join(lines))
        self.settings = load_settings(file)
        rig.adapter.park(rig.nodes(), "off")

    def submit(self, options=""):
        return self.slurm.submit("sleep 600", *options.split())

    def reserve(self, name, nodes, start="now"):
        terms = f"ReservationName={name} Nodes={nodes} StartTime={start} Duration=60"
        self.slurm.run("scontrol", "create", "reservation", *terms.split(), f"Users={getpass.getuser()}")

    def boots(self):
        return {move.new.name for move in preview(self.settings).moves if move.new.state is State.BOOTING}

    def running(self):
        """The nodes of each running job, array task or heterogeneous part."""
        lists = self.slurm.run("squeue", "-h", "-t", "running", "-o", "%N").stdout.split()
        return [hostlist.expand(nodes) for nodes in lists]

    def check(self, expected, running):
        """`expected` has a node's name, or its pool's if any of those will do, for each boot."""
        boots, wanted = self.boots(), Counter(expected.split())
        assert Counter(node if node in wanted else self.settings.pool_of[node] for node in boots) == wanted
        for node in boots:
            self.slurm.start_node(node)

        def have_started():
            # The sandbox's slurmd reports a fresh boot each time that it registers. If it registers again just after
            # it was admitted, Slurm sets it DOWN as "unexpectedly rebooted", so one admission may not be enough.
            self.rig.adapter.admit(list(self.rig.adapter.inspect(boots).values()))
            self._release_requeued_jobs()
            return len(self.running()) == running

        self.slurm.wait(have_started)
        assert {node for nodes in self.running() for node in nodes} == self.slurm.power.machines()
        assert not self.boots()

    def _release_requeued_jobs(self):
        """A job that had already started on a node that "rebooted" would be held back for two minutes."""
        rows = self.slurm.run("squeue", "-h", "-t", "pending", "-O", "JobID,RestartCnt,Reason").stdout
        for job, restarts, reason, *_ in map(str.split, rows.splitlines()):
            if restarts != "0" and reason == "BeginTime":
                self.slurm.run("scontrol", "update", f"JobId={job}", "StartTime=now")

    def reset(self):
        self.slurm.run("scancel", "--user", getpass.getuser())
        self.slurm.wait(lambda: not self.slurm.run("squeue", "-h").stdout)
        for line in self.slurm.run("scontrol", "-o", "show", "reservation").stdout.splitlines():
            if line.startswith("ReservationName="):
                self.slurm.run("scontrol", "delete", line.split()[0])
        if machines := self.slurm.power.machines():
            self.rig.adapter.park(self.rig.nodes(*machines), "off")
        for node in machines:
            self.slurm.power.off(node)


@pytest.fixture(scope="module")
def shared_site():
    nodes = [f"NodeName={NODES[pool]} {hardware}" for pool, (_, _, hardware) in POOLS.items()]
    with rig_of(nodes, CONF, files={"gres.conf": GRES}) as rig:
        yield Site(rig)


@pytest.fixture
def site(shared_site):
    yield shared_site
    shared_site.reset()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "own"),
        ("-p lab", "lab"),
        ("-p lab,smalls", "small"),
        ("-c2", "small"),
        ("-c3", "wide"),
        ("--mincpus=4", "wide"),
        ("-n5", "own small small"),
        ("-n9", "own wide"),
        ("-N1 -n5", "wide"),
        ("-n4 --ntasks-per-node=2", "small small"),
        ("--mem=2000", "wide"),
        ("--mem=8G", "fat"),
        ("-c2 --mem=600", "small"),
        ("-c2 --mem-per-cpu=600", "wide"),
        ("-n3 --mem-per-cpu=600", "wide"),
        ("-n4 --mem=900", "small small"),
        ("--tmp=2G", "disk"),
        ("--gres=gpu:1", "tesla"),
        ("--gres=gpu:2", "ampere"),
        ("--gres=gpu:a100:1", "ampere"),
        ("--gpus=t4:2", "tesla tesla"),
        ("-n2 --gpus-per-task=1", "ampere"),
        ("--gres=gpu:1 --cpus-per-gpu=2 --mem-per-gpu=900", "tesla"),
        ("-N2 -C [intel|amd] -x small[2-4],fat1", "disk wide"),
        ("-C intel&ssd", "fat"),
        ("-C amd|ssd", "disk"),
        ("-N2 -C [intel*1&amd*1]", "small disk"),
        ("-w wide2", "wide2"),
        ("-N2 -w fat1", "fat1 own"),
        ("-x own1,small[1-3]", "small4"),
        ("-N3", "own small small"),
        ("-N2-4 -c2", "small small"),
    ],
)
def test_a_job_starts_on_the_cheapest_nodes_that_fit_it(site, options, expected):
    site.submit(options)
    site.check(expected, running=1)


def test_a_heterogeneous_job_gets_nodes_for_every_part(site):
    site.slurm.run("sbatch", "--wrap", "sleep 600", "-c4", ":", "--gres=gpu:1")
    site.check("wide tesla", running=2)


@pytest.mark.parametrize(
    ("options", "expected", "running"),
    [
        ("-p smalls", "small small", 4),
        ("-p smalls --mem=600", "small small small small", 4),
        ("-p smalls --exclusive", "small small small small", 4),
        ("-p smalls --mem=0", "small small small small", 4),
        ("-p smalls -N2", "small small small small", 4),
        ("--gres=gpu:1", "tesla tesla ampere", 4),
        ("-p whole", "small small small small", 4),
        ("-c2", "wide", 4),
        ("-p smalls -c2 -L solver", "small small", 2),
    ],
)
def test_four_jobs_share_nodes_where_they_may(site, options, expected, running):
    for _ in range(4):
        site.submit(options)
    site.check(expected, running)


@pytest.mark.parametrize(("options", "boots"), [("", 0), ("--mem=950", 1), ("--exclusive", 1)])
def test_room_on_a_busy_node_is_used_only_by_a_job_that_fits_there(site, options, boots):
    site.submit("-p smalls")
    site.check("small", running=1)
    site.submit(f"-p smalls {options}")
    site.check("small " * boots, running=2)


def test_an_array_gets_nodes_only_for_the_tasks_that_its_throttle_lets_run(site):
    site.submit("-c2 --array=1-50%2")
    site.check("small small", running=2)


def test_a_job_in_a_reservation_gets_a_reserved_node(site):
    site.reserve("course", "wide2")
    site.submit("--reservation=course --time=5")
    site.check("wide2", running=1)


@pytest.mark.parametrize(
    ("start", "options"), [("now", "--time=30"), ("now+10minutes", "--time=30"), ("now+2days", "")]
)
def test_a_job_gets_no_node_that_is_reserved_for_others_while_it_would_run(site, start, options):
    site.reserve("course", "own1,small[1-3]", start)
    site.submit(options)
    site.check("small4", running=1)


@pytest.mark.parametrize("options", ["--time=5", "--time=30 --time-min=5"])
def test_a_job_that_ends_before_a_reservation_begins_may_have_its_node(site, options):
    site.reserve("course", "own1", "now+10minutes")
    site.submit(options)
    site.check("own", running=1)


def test_a_job_that_a_coming_reservation_keeps_from_every_node_waits_and_is_not_impossible(site):
    site.reserve("course", "lab1", "now+10minutes")
    job = site.submit("-p lab --time=30")
    assert not site.boots()
    assert preview(site.settings).waiting == (Wait((job,), "every node that fits it is reserved"),)


def test_held_dependent_and_later_jobs_boot_nothing(site):
    site.reserve("course", "wide2", "now+10minutes")
    held = site.submit("--hold")
    words = {
        held: "held",
        site.submit(f"--dependency=afterok:{held}"): "another job",
        site.submit("--begin=now+1hour"): "begin time",
        site.submit("--reservation=course --time=5"): "reservation",
    }
    assert not site.boots()
    reasons = {job: wait.reason for wait in preview(site.settings).waiting for job in wait.jobs}
    for job, word in words.items():
        assert word in reasons[job]

    site.slurm.run("scontrol", "release", held)
    site.check("own", running=1)
