"""Reading and changing nodes, on a real Slurm."""

import os
import signal
import time

import pytest

from nodeops.errors import SchedulerError
from nodeops.model import SchedulerNode
from nodeops.schedulers.slurm import Slurm
from nodeops.settings.schedulers import SlurmSettings
from tests.schedulers.slurm.rig import reconfigure, rig_of
from tests.waiting import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def rig():
    """Each test takes nodes of its own."""
    with rig_of(["NodeName=n[01-20]", "NodeName=later State=FUTURE"], ["RebootProgram=/bin/true"]) as rig:
        yield rig


def marks(node):
    return node.down, node.drained, node.our_reason


def test_a_node_that_never_joined_is_neither_up_nor_an_administrators(rig):
    view = rig.adapter.read()
    for node in (view.nodes["n01"], view.nodes["later"]):
        assert (node.up, node.admin_action, node.registration) == (False, "", "")
    assert view.late_message_delay == 6


def test_nodes_are_drained_withheld_and_parked_without_ever_joining(rig):
    for _ in range(2):
        rig.adapter.drain(rig.nodes("n02"), "one")
        assert (rig.node("n02").drained, rig.node("n02").our_reason) == (True, "one")
        rig.adapter.withhold(rig.nodes("n02"), "two")
        assert marks(rig.node("n02")) == (True, True, "two")
        rig.adapter.park(rig.nodes("n02"), "three")
        assert marks(rig.node("n02")) == (True, False, "three")


@pytest.mark.parametrize("reason", ['a|b State=IDLE "c"', "x [root@1]", "$(id); é", "Not responding"])
def test_our_reason_comes_back_as_it_was_given(rig, reason):
    rig.adapter.drain(rig.nodes("n03"), reason)
    assert rig.node("n03").our_reason == reason


def test_an_administrators_drain_survives_everything(rig):
    reason = "a|b State=IDLE\nnodeops: mine\nNodeName=n05 Comment=x"
    rig.update("NodeName=n04", "State=DRAIN", f"Reason={reason}")
    for change in (rig.adapter.drain, rig.adapter.evict, rig.adapter.withhold, rig.adapter.park):
        change(rig.nodes("n04"), "ours")
    rig.adapter.admit(rig.nodes("n04"))
    node = rig.node("n04")
    assert (node.drained, node.admin_action, node.our_reason) == (True, reason, "")


def test_admit_spares_a_drain_that_came_after_our_read(rig):
    rig.adapter.drain(rig.nodes("n05"), "idle")
    stale = rig.nodes("n05")
    rig.update("NodeName=n05", "State=DRAIN", "Reason=fan")
    rig.adapter.admit(stale)
    assert rig.node("n05").admin_action == "fan"
    rig.update("NodeName=n05", "State=DRAIN", "Reason=nodeops: shutdown (spot notice)")
    rig.adapter.admit(stale)
    assert rig.node("n05").has_spot_notice


@pytest.mark.parametrize("field", ["Comment", "Extra"])
def test_a_comment_that_holds_whole_records_changes_nothing(rig, field):
    rig.adapter.park(rig.nodes("n06", "n07", "n08"), "off")
    record = rig.slurm.run("scontrol", "show", "node", "n06").stdout.replace("nodeops: off", "forged")
    records = "".join(record.replace("n06", name) for name in ("n06", "n07", "n08", "ghost"))
    rig.update("NodeName=n07", f"{field}=x\n   Reason=forged\n\n{records}")
    nodes = rig.adapter.read().nodes
    assert sorted(nodes) == sorted(rig.slurm.node_names)
    assert [nodes[name].our_reason for name in ("n06", "n07", "n08")] == ["off"] * 3
    assert rig.node("n07").our_reason == "off"


def test_a_reboot_request_is_an_admin_action_even_under_our_reason(rig):
    rig.adapter.drain(rig.nodes("n09"), "idle")
    rig.slurm.run("scontrol", "reboot", "n09")
    assert (rig.node("n09").our_reason, rig.node("n09").admin_action) == ("", "a reboot was requested")


def test_maintenance_is_an_admin_action_from_its_first_moment(rig):
    rig.reserve("works", "StartTime=now", "Nodes=n10", "Flags=MAINT")
    assert (rig.node("n10").admin_action, rig.node("n10").reservations) == ("under maintenance", ("works",))


def test_an_unknown_name_does_not_stop_the_other_nodes(rig):
    nodes = [*rig.nodes("n11", "n12"), SchedulerNode("a1"), SchedulerNode("n115")]
    with pytest.raises(SchedulerError, match="a1,n115: Slurm knows no such node"):
        rig.adapter.drain(nodes, "idle")
    assert [node.our_reason for node in rig.nodes("n11", "n12", "a1")] == ["idle", "idle"]
    assert rig.nodes("a1") == []


@pytest.mark.parametrize("name", ["ALL", "all", "", "-a", "n[13-14]", "n13 State=DOWN"])
def test_an_unsafe_name_reaches_no_command(rig, name):
    with pytest.raises(SchedulerError, match="cannot name a node"):
        rig.adapter.drain([*rig.nodes("n13"), SchedulerNode(name)], "idle")
    with pytest.raises(SchedulerError, match="cannot name a node"):
        rig.adapter.inspect([name])
    assert not rig.node("n13").drained


def test_no_nodes_means_no_command(tmp_path):
    adapter = Slurm(SlurmSettings(bin_dir=tmp_path))
    for change in (adapter.drain, adapter.evict, adapter.park, adapter.withhold):
        change([], "why")
    adapter.admit([])
    adapter.set_weight([], 3)
    assert (adapter.inspect([]), adapter.answering([])) == ({}, set())


def test_setting_an_address_leaves_an_administrators_drain_as_it_is(rig):
    rig.slurm.run("scontrol", "update", "NodeName=n14", "State=DRAIN", "Reason=bad disk")
    rig.adapter.set_addresses({"n14": "127.0.0.8"})
    node = rig.node("n14")
    assert (node.address, node.drained, node.admin_action) == ("127.0.0.8", True, "bad disk")


def test_weights_and_addresses_are_set(rig):
    rig.adapter.set_weight(["n15", "n16"], 42)
    with pytest.raises(SchedulerError, match=r"n15: .* is not an address"):
        rig.adapter.set_addresses({"n15": "a,b", "n16": "127.0.0.9"})
    assert [node.weight for node in rig.nodes("n14", "n15", "n16")] == [1, 42, 42]
    assert rig.node("n16").address == "127.0.0.9"


@pytest.mark.parametrize("return_to_service", [0, 1, 2])
def test_a_parked_node_joins_with_a_new_registration(return_to_service):
    with rig_of(["NodeName=n1 RealMemory=500"], [f"ReturnToService={return_to_service}"]) as rig:
        rig.slurm.start_node("n1")
        before = rig.node("n1").registration
        assert time.time() - 120 < rig.node("n1").booted_at <= time.time()
        rig.adapter.drain(rig.nodes(), "idle")
        rig.slurm.stop_node("n1")
        rig.adapter.park(rig.nodes(), "off")
        job = rig.slurm.submit("true")
        wait_for(lambda: time.time() > int(before) + 1.1)  # Registrations are told apart by the second.
        rig.slurm.start_node("n1", wait=False)
        wait_for(lambda: rig.node("n1").registration not in ("", before))
        assert marks(rig.node("n1")) == (
            (False, False, "") if return_to_service == 2 else (True, False, "off")
        )
        rig.adapter.admit(rig.nodes())
        wait_for(lambda: rig.slurm.job_state(job) == "COMPLETED")
        assert (rig.node("n1").up, *marks(rig.node("n1"))) == (True, False, False, "")


@pytest.mark.parametrize("parked_first", [False, True])
def test_a_node_whose_machine_was_too_small_is_parked_and_joins_later(parked_first):
    strict = "SlurmdParameters=shutdown_on_reboot"
    with rig_of(["NodeName=n1 RealMemory=99999999"], [strict]) as rig:
        if parked_first:
            rig.adapter.park(rig.nodes(), "off")
        rig.slurm.start_node("n1", wait=False)
        assert "memory" in wait_for(lambda: rig.node("n1").fault).lower()
        assert not rig.node("n1").up
        with pytest.raises(SchedulerError, match="less memory"):
            rig.adapter.admit(rig.nodes())
        rig.adapter.drain(rig.nodes(), "failed")
        rig.slurm.stop_node("n1")
        rig.adapter.withhold(rig.nodes(), "failed")
        assert marks(rig.node("n1")) == (True, True, "failed")
        rig.adapter.park(rig.nodes(), "failed")
        assert marks(rig.node("n1")) == (True, False, "failed")

        conf = rig.slurm.conf_path
        conf.write_text(conf.read_text().replace(strict, "SlurmdParameters=config_overrides"))
        reconfigure(rig.slurm)  # Slurm now believes in the memory.
        assert marks(rig.node("n1")) == (True, False, "failed")
        rig.slurm.start_node("n1", wait=False)
        job = rig.slurm.submit("true")
        wait_for(lambda: rig.slurm.job_state(job) == "COMPLETED")


def test_a_failed_prolog_is_a_fault():
    with rig_of(["NodeName=n1 RealMemory=500"], ["Prolog=/bin/false"]) as rig:
        rig.slurm.start_node("n1")
        rig.slurm.submit("true")
        wait_for(lambda: rig.node("n1").drained)
        assert (rig.node("n1").fault, rig.node("n1").admin_action) == ("Prolog error", "")


def test_whole_node_scheduling_makes_every_job_exclusive():
    with rig_of(conf=["SelectType=select/linear", "SelectTypeParameters=CR_ONE_TASK_PER_CORE"]) as rig:
        rig.adapter.park(rig.nodes(), "off")
        assert rig.wanted(rig.slurm.submit("true"))[0].parts[0].exclusive
        assert rig.node("n1").hardware.memory_mb is None


def test_a_queue_hidden_from_this_user_fails_the_read(monkeypatch):
    with rig_of(conf=["PrivateData=jobs"]) as rig:
        assert rig.adapter.read().nodes
        monkeypatch.setattr(os, "geteuid", lambda: 54321)
        adapter = Slurm(SlurmSettings(conf=rig.slurm.conf_path))
        for read in (adapter.read, lambda: adapter.inspect(["n1"])):
            with pytest.raises(SchedulerError, match="PrivateData hides jobs"):
                read()


def test_nothing_succeeds_while_the_controller_is_down():
    with rig_of(conf=["MessageTimeout=1"]) as rig:
        nodes = rig.nodes()
        rig.slurm.stop_controller()
        for call in (
            rig.adapter.read,
            lambda: rig.adapter.inspect(["n1"]),
            lambda: rig.adapter.drain(nodes, "idle"),
            lambda: rig.adapter.cancel_job("1", "why"),
        ):
            with pytest.raises(SchedulerError, match="Unable to contact slurm controller"):
                call()
        rig.slurm.start_controller()
        assert len(rig.adapter.read().nodes) == 2


def test_a_requeued_job_holds_no_node_although_slurm_still_names_its_old_ones():
    with rig_of(["NodeName=n[1-2] RealMemory=1000"]) as rig:
        slurm = rig.slurm
        slurm.start_node("n1"), slurm.start_node("n2")
        job = rig.running("--nodes=2", "--requeue")
        slurm.power.off("n1"), slurm.power.off("n2")
        rig.update("NodeName=n2", "State=DOWN", "Reason=preempted")
        slurm.stop_controller(), slurm.start_controller()
        rig.update("NodeName=n1", "State=DOWN", "Reason=preempted")
        slurm.wait(lambda: slurm.job_state(job) == "PENDING")
        assert [node.jobs for node in rig.adapter.read().nodes.values()] == [(), ()]


def test_a_launch_that_times_out_on_a_dead_node_does_not_end_the_jobs_next_run():
    conf = ["SchedulerParameters=batch_sched_delay=0,sched_interval=1"]
    with rig_of(
        ["NodeName=n1 RealMemory=1000 Weight=1", "NodeName=n2 RealMemory=1000 Weight=2"], conf
    ) as rig:
        slurm = rig.slurm
        slurm.start_node("n1"), slurm.start_node("n2")
        os.kill(slurm.pid("n1"), signal.SIGSTOP)
        job = slurm.submit("echo began >> runs; sleep 5", "--requeue", f"--chdir={slurm.dir}")
        slurm.wait(lambda: slurm.job_state(job) == "RUNNING")
        rig.adapter.evict(rig.nodes("n1"), "dead")
        slurm.wait(lambda: slurm.job_state(job) == "COMPLETED", 60)
        assert (slurm.dir / "runs").read_text() == "began\n"
