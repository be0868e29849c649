"""What a real Slurm will not do on cue. Here its clients are scripts."""

import signal
import time

import psutil
import pytest

from nodeops.store.triggers import TriggerPipe
from tests.hooks.rig import waiting_prologs
from tests.processes import alive
from tests.waiting import wait_for

BOOTING = "allocated+cloud+not_responding+powering_up"
SINFO = """cut -d " " -f 4 /proc/$PPID/stat >> pollers  # who ran timeout(1)
for word; do case $word in --Format=*) end=${word##*:};; esac; done
sed "s/;/$end/g" nodes"""


@pytest.fixture(autouse=True)
def clients(site):
    site.program("sinfo", SINFO)
    site.program("squeue", "seq 99")
    site.program("scontrol", 'echo "$@" >> updates')
    show(site, f"c1;{BOOTING};none;")


def show(site, *rows):
    (site.folder / "nodes.tmp").write_text("".join(f"{row}\n" for row in rows))
    (site.folder / "nodes.tmp").replace(site.folder / "nodes")


def prolog(site, nodes="c1", job=7):
    return site.start("prolog", SLURM_JOB_ID=str(job), SLURM_JOB_NODELIST=nodes)


def pollers(site):
    file = site.folder / "pollers"
    return [int(pid) for pid in file.read_text().split()] if file.exists() else []


def wait_for_polls(site, count=3):
    before = len(pollers(site))
    wait_for(lambda: len(pollers(site)) >= before + count)


@pytest.mark.parametrize(
    "row", ["", "c2;mixed+cloud+powered_down;none;", f"c2;{BOOTING}+drain+power_down;nodeops: exclusive;"]
)
def test_it_waits_for_a_node_that_is_hidden_or_just_allocated_or_is_to_power_down_asap(site, row):
    up = "c1;allocated+cloud+drain+power_down;nodeops: exclusive;"
    show(site, up, row)
    waiting = prolog(site, "c[1-2]")
    wait_for_polls(site)
    assert waiting.poll() is None
    show(site, up, "c2;mixed+cloud;none;")
    assert waiting.wait(10) == 0


def test_it_triggers_a_poll_once_its_nodes_are_up_and_not_before(site):
    pipe = TriggerPipe(site.folder)
    assert not pipe.take_trigger()
    waiting = prolog(site)
    wait_for_polls(site)
    assert not pipe.take_trigger()
    show(site, "c1;mixed+cloud;none;")
    assert waiting.wait(10) == 0
    wait_for(pipe.take_trigger)


def test_it_gives_up_at_the_longest_boot_timeout(site):
    site.configure(boot_timeout='"1:0.1 5:2s"')
    began = time.monotonic()
    assert prolog(site).wait(20) == 0
    assert time.monotonic() - began >= 2


def test_it_holds_up_no_job_when_it_cannot_ask_slurm(site):
    site.program("sinfo", "echo Unable to contact >&2; exit 1")
    assert prolog(site).wait(20) == 0
    assert "sinfo exited 1: Unable to contact" in site.log()


def test_it_sets_power_down_asap_only_on_exclusive_nodes_and_spares_an_administrators_reason(site):
    show(site, "c1;mixed;none;", "x1;allocated+cloud;none;", "x2;allocated+drain;bad|fan\nnodeops: no;")
    assert prolog(site, "c1,x[1-2]").wait(20) == 0
    updates = (site.folder / "updates").read_text()
    assert updates == "update NodeName=x1 State=POWER_DOWN_ASAP Reason=nodeops: exclusive\n"


def test_one_poller_serves_all_and_exits_with_the_last(site):
    waiting = [prolog(site, job=job) for job in range(1, 13)]
    wait_for(lambda: len(waiting_prologs(site.config)) == len(waiting))
    wait_for_polls(site)
    (poller,) = map(psutil.Process, set(pollers(site)))
    assert all(each.memory_info().rss < 5e6 for each in waiting_prologs(site.config).values())
    show(site, "c1;mixed;none;")
    assert {each.wait(10) for each in waiting} == {0}
    wait_for(lambda: not alive(poller.pid))


def test_a_killed_poller_is_replaced_and_the_node_still_gets_power_down_asap(site):
    show(site, "x1;allocated+cloud+powered_down;none;")
    waiting = prolog(site, "x1")
    first = wait_for(lambda: pollers(site))[0]
    psutil.Process(first).kill()
    wait_for(lambda: pollers(site)[-1] != first)
    assert not (site.folder / "updates").exists()
    show(site, "x1;allocated+cloud;none;")
    assert waiting.wait(10) == 0
    assert "NodeName=x1" in (site.folder / "updates").read_text()


def test_the_deadline_holds_when_the_poller_is_frozen(site):
    site.configure(boot_timeout=2)
    waiting = prolog(site)
    poller = psutil.Process(wait_for(lambda: pollers(site))[0])
    poller.send_signal(signal.SIGSTOP)
    try:
        assert waiting.wait(15) == 0
    finally:
        poller.kill()
