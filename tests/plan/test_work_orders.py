import pytest

from nodeops.model import Failure, FailureKind, Hold, InFlightCommand, MachineRecord, Power, Work
from nodeops.model.lifecycle import BootPhase, State, StopPhase
from nodeops.rules.boot_phases import boot_phase
from tests.plan.scene import HOUR, PowerSavingScene, Scene

REFUSED = Failure(FailureKind.REJECTED, "ipmitool exited 1")
# The phase -> the fields of its machine, whether its daemon has registered, and the order.
BOOTS = {
    BootPhase.UNSENT: ({}, False, Work.START),
    BootPhase.SENT: ({"launch": "key"}, False, Work.START),
    BootPhase.START_FAILED: ({"launch": "key", "failure": REFUSED, "replayed": True}, False, None),
    BootPhase.START_FAILED_BUT_LISTED: ({"launch": "key", "failure": REFUSED, "accepted": True}, False, None),
    BootPhase.COMING_UP: ({"launch": "key", "accepted": True}, False, None),
    BootPhase.CHECKING: ({"launch": "key", "accepted": True}, True, Work.CHECK_READY),
    BootPhase.READY: ({"launch": "key", "accepted": True, "ready": True}, True, Work.ADMIT),
}
# The phase -> the state, the fields of its shutdown, and the order once it is due.
STOPS = {
    StopPhase.DRAIN_UNSENT: (State.DRAINING, {"drained": False}, Work.SHUT_DOWN),
    StopPhase.DRAINED: (State.DRAINING, {}, Work.SHUT_DOWN),
    StopPhase.STOP_UNSENT: (State.STOPPING, {}, Work.SHUT_DOWN),
    StopPhase.STOP_FAILED: (State.STOPPING, {"error": "no route"}, Work.SHUT_DOWN),
    StopPhase.STOP_SENT: (State.STOPPING, {"stop_sent_at": 1}, Work.SHUT_DOWN),
    StopPhase.WONT_STOP: (State.BLACKLISTED, {"stop_sent_at": 1}, Work.SHUT_DOWN),
    StopPhase.PARKING: (State.STOPPING, {"stop_sent_at": 1, "gone_at": 2}, Work.PARK),
}


def booting_in(phase):
    """a0 boots under our drain, for its readiness check."""
    fields, has_registered, _ = BOOTS[phase]
    scene = Scene(a={"size": 1, "min_nodes": 1, "ready": ["check"]}).booting("a0").vanish("a0")
    scene.record("a0", machine=MachineRecord(scene.now, 900, **fields))
    if phase is BootPhase.START_FAILED_BUT_LISTED:
        scene.machine("a0")
    if has_registered:
        scene.join("a0")
    return scene.node("a0", drained=True, our_reason="off")


def stopping_in(phase):
    """The last call to the provider for a0 has just returned."""
    state, fields, _ = STOPS[phase]
    scene = Scene(a={"size": 1}).draining("a0")
    scene.record("a0", state=state, called_at=scene.now, deadline=scene.now + HOUR)
    scene.records["a0"] = scene["a0"].with_shutdown(**fields)
    return scene.vanish("a0") if phase is StopPhase.PARKING else scene


@pytest.mark.parametrize("phase", BootPhase)
def test_each_phase_of_a_boot_has_its_order(phase):
    # The hold keeps a node whose start has failed in `booting`.
    scene = booting_in(phase).record("a0", hold=Hold("ann")).run()
    assert scene["a0"].state is State.BOOTING
    assert boot_phase(scene["a0"], scene.nodes["a0"], scene.settings.pools["a"]) is phase
    assert scene["a0"].work is BOOTS[phase][-1]


@pytest.mark.parametrize("phase", [BootPhase.START_FAILED, BootPhase.START_FAILED_BUT_LISTED])
def test_a_failed_start_that_may_have_made_a_machine_is_followed_by_a_shutdown(phase):
    scene = booting_in(phase).run()
    assert (scene.drained, scene["a0"].work) == (["a0"], Work.SHUT_DOWN)


@pytest.mark.parametrize("phase", StopPhase)
def test_each_phase_of_a_shutdown_has_its_order(phase):
    scene = stopping_in(phase).run(after=601)
    assert (scene["a0"].stop_phase, scene["a0"].work) == (phase, STOPS[phase][-1])


@pytest.mark.parametrize(
    ("phase", "seconds"),
    [(StopPhase.STOP_FAILED, 60), (StopPhase.STOP_SENT, 60), (StopPhase.WONT_STOP, 600)],
)
def test_a_stop_is_not_repeated_at_once(phase, seconds):
    scene = stopping_in(phase)
    assert scene.run(after=seconds - 1)["a0"].work is None
    assert scene.run(after=2)["a0"].work is Work.SHUT_DOWN


def test_a_node_is_not_admitted_while_a_command_to_park_it_is_in_flight():
    scene = booting_in(BootPhase.READY)
    scene.record("a0", in_flight=(InFlightCommand(Work.PARK, 0, until=scene.now + 30),))
    assert scene.run()["a0"].work is None
    assert scene.run(after=30)["a0"].work is Work.ADMIT


def test_lost_work_is_sent_again_when_its_lease_ends():
    scene = Scene().idle("a0").run()
    first = scene["a0"].generation
    assert scene.run()["a0"].generation == first
    assert (scene.run(after=20)["a0"].generation, scene["a0"].work) == (first + 1, Work.SHUT_DOWN)


def test_no_poll_is_hurried_ahead_of_the_one_that_resume_program_asks_for():
    scene = PowerSavingScene().wake("a0").node("a0", power=Power.OFF)
    assert not scene.run().plan.polls_to_hurry


def test_the_list_is_not_hurried_for_ever_for_a_stop_that_cannot_end():
    scene = Scene(limits={"max_blacklisted": 0}).stopping("a0")
    assert scene.run().plan.polls_to_hurry and not scene.run(after=HOUR).plan.polls_to_hurry
