"""More upgrades from the last release than `make test` has time for. `make outages` runs them."""

import sysconfig
import traceback

import pytest

from nodeops.sandbox import PrivateRedis
from tests.system.oar.conftest import oar  # noqa: F401 (a fixture)
from tests.system.oar.rig import NODES, STANDBY
from tests.system.oar.service import Service
from tests.system.upgrade.installation import Installation
from tests.system.upgrade.rig import released_site
from tests.system.upgrade.story import upgrade_in_mid_work
from tests.waiting import wait_for

pytestmark = pytest.mark.timeout(1800)

# A mistake in the new release: the file, the right and the wrong text, and the step of the story that must notice.
MISTAKES = {
    "a stored field is renamed": (
        "nodeops/model/machine_records.py",
        'rename={"reported": "machine"}',
        'rename={"reported": "machine", "launch": "launch_key"}',
        "finish_work",
    ),
    "a task is renamed": (
        "tasks/machines.py",
        "@retrying_task(max_retries=None)",
        '@retrying_task(max_retries=None, name="nodeops.await_empty")',
        "check_slurms_and_the_clouds_records",
    ),
    "the old scripts' command is gone": (
        "nodeops/hooks/__init__.py",
        '"prolog":',
        '"before-job":',
        "use_slurm_while_stopped",
    ),
    "the old usage is not read": (
        "nodeops/store/ledger.py",
        'f"ledger:{day.isoformat()}"',
        'f"usage:{day.isoformat()}"',
        "check_costs",
    ),
}


@pytest.fixture
def installation(tmp_path):
    installed = Installation(tmp_path)
    installed.install_release()
    return installed


def test_a_release_that_was_killed_is_upgraded_and_nothing_is_lost(installation):
    with released_site(installation) as cluster:
        upgrade_in_mid_work(cluster, installation, killed=True)


def test_pip_itself_upgrades_a_site_that_has_its_own_redis(tmp_path):
    installation = Installation(tmp_path, with_pip=True)
    installation.install_release()
    with PrivateRedis() as server, released_site(installation, server.url) as cluster:
        upgrade_in_mid_work(cluster, installation)


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_in_the_new_release_is_noticed(installation, mistake):
    name, right, wrong, step = MISTAKES[mistake]

    def make_mistake(source):
        text = (source / name).read_text()
        assert right in text
        (source / name).write_text(text.replace(right, wrong))

    with pytest.raises(AssertionError) as caught, released_site(installation) as cluster:
        upgrade_in_mid_work(cluster, installation, edit=make_mistake)
    assert step in [frame.name for frame in traceback.extract_tb(caught.tb)], caught.value


def test_an_oar_site_is_upgraded_in_mid_work(oar):  # noqa: F811
    installation = Installation(oar.dir)  # where OAR's own user can read it
    installation.install_release()
    oar.call_hooks_from(sysconfig.get_path("purelib", vars={"base": installation.venv}))
    service = Service(oar, installation.program)
    service.configure("database = true", nodes_report=False)
    settings = oar.dir / "nodeops.toml"
    settings.write_text(settings.read_text().replace("boot_time = 10\n", ""))  # newer than the release

    def wait(condition):
        return wait_for(condition, 180, interval=0.5)

    def wakes():
        return (oar.dir / "hooks.log").read_text().count("hook wake exited 0")

    with service.running():
        service.cli("hold", "n2", "--note", "burn-in")
        service.cli("start", "n2")
        draining = oar.submit("n1")
        oar.wait_running(draining)
        service.cli("shutdown", "n1")
        wait(lambda: (oar.node("n1", "state, drain"), oar.node("n2", "state")) == ("Alive|YES", "Alive"))

    installation.install_checkout()
    earlier = wakes()
    waiting = oar.submit("n3")
    wait(lambda: wakes() > earlier)

    with service.running():
        oar.wait_running(waiting)
        assert (oar.job_state(draining), oar.node("n1", "state, drain")) == ("Running", "Alive|YES")
        oar.finish(draining)
        oar.finish(waiting)
        wait(lambda: not service.is_on("n1") and not service.is_on("n3"))
        assert service.is_on("n2") and service.json("nodes", "n2")["items"][0]["hold"]["note"] == "burn-in"
        service.cli("release", "n2")
        wait(
            lambda: all(
                oar.node(node) == f"Absent|NO|{STANDBY}" and not service.is_on(node) for node in NODES
            )
        )
    assert [service.switched(node) for node in NODES] == [["on", "off"]] * 3
