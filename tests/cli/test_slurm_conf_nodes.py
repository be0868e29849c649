"""Which nodes `nodeops slurm-conf` declares, and how."""

import pytest

from nodeops.sandbox import PrivateSlurm
from nodeops.schedulers.slurm.commands import Commands
from nodeops.schedulers.slurm.config_checks import check_config
from nodeops.schedulers.slurm.slurm_conf.generate import build_conf
from nodeops.schedulers.slurm.slurm_conf.running_config import read_running_config, running_config_if_up
from nodeops.settings.load import settings_from
from tests.slurm_version import slurm_version

pytestmark = [pytest.mark.slow, pytest.mark.slurm]

POWER_SAVING = ["PrivateData=cloud", "ResumeProgram=/bin/true", "SuspendProgram=/bin/true", "SuspendTime=600"]


def settings_of(conf, **pools):
    table = {
        "cluster": "lab",
        "scheduler": {"conf": str(conf)},
        "providers": {"own": {"type": "command", "start": ["true"], "stop": ["true"], "hardware": False}},
        "pools": {name: {"provider": "own"} | pool for name, pool in pools.items()},
    }
    return settings_from(table, conf.parent / "nodeops.toml")


def test_new_machines_without_names_are_cloud_nodes_and_a_queue_pool_needs_no_hooks(tmp_path):
    settings = settings_of(tmp_path / "absent", q={"nodes": "nameless[1-2]", "cpus": 1, "memory": 1000})
    conf = build_conf(settings, None, tmp_path)
    assert conf.nodes == ["NodeName=nameless[1-2] CPUs=1 RealMemory=950 Weight=1 State=CLOUD"]
    assert conf.partitions == ["PartitionName=main Nodes=nameless[1-2] Default=YES SuspendTime=INFINITE"]
    assert (conf.options["ResumeProgram"], conf.options["SlurmctldParameters"]) == (
        "/bin/true",
        "cloud_reg_addrs",
    )
    assert "PrologSlurmctld" not in conf.options


def test_power_save_interval_is_printed_beside_the_parameters_for_addresses(tmp_path):
    pool = {"nodes": "nameless1", "demand": "scheduler", "cpus": 1, "memory": 1000}
    conf = build_conf(settings_of(tmp_path / "absent", p=pool), None, tmp_path)
    assert conf.options["SlurmctldParameters"] == "cloud_reg_addrs,power_save_interval=0"


@pytest.mark.parametrize(
    ("present", "printed"),
    [("idle_on_node_suspend", "idle_on_node_suspend,power_save_interval=0"), ("power_save_interval=5", None)],
)
def test_a_new_slurm_gets_power_save_interval_unless_it_has_one_and_keeps_its_parameters(present, printed):
    with PrivateSlurm(
        ["NodeName=c1 State=CLOUD"], [*POWER_SAVING, f"SlurmctldParameters={present}"]
    ) as slurm:
        settings = settings_of(slurm.conf_path, p={"nodes": "c1", "demand": "scheduler"})
        conf = build_conf(settings, running_config_if_up(settings.scheduler), slurm.dir)
    assert conf.options.get("SlurmctldParameters") == (printed if slurm_version() >= (24, 11) else None)


def test_a_sites_own_power_saving_goes_on_for_the_nodes_outside_the_pools():
    lines = ["PrivateData=cloud", "ResumeProgram=/bin/echo", "SuspendProgram=/bin/echo", "SuspendTime=600"]
    with PrivateSlurm(["NodeName=ours,theirs,kept State=CLOUD"], [*lines, "SuspendExcNodes=kept"]) as slurm:
        settings = settings_of(slurm.conf_path, q={"nodes": "ours"})
        conf = build_conf(settings, running_config_if_up(settings.scheduler), slurm.dir)
    assert [line for line in conf.lines() if "Suspend" in line or "Resume" in line] == [
        "SuspendExcNodes=kept,ours"
    ]


def test_dynamic_nodes_are_left_out_and_stay_in_their_partitions():
    lines = [*POWER_SAVING, "MaxNodeCount=10", "NodeSet=fast Feature=fast"]
    lines += ["PartitionName=every Nodes=ALL Default=YES", "PartitionName=some Nodes=n1,fast"]
    with PrivateSlurm(["NodeName=n[1-2]"], lines) as slurm:
        slurm.run("scontrol", "create", "NodeName=dyn[1-2]", "State=CLOUD", "Features=fast")
        settings = settings_of(slurm.conf_path, a={"nodes": "n[1-2]"}, b={"nodes": "dyn1"})
        live = running_config_if_up(settings.scheduler)
        conf = build_conf(settings, live, slurm.dir)
        assert "dyn" not in "".join(conf.nodes + conf.partitions)
        assert any("dyn[1-2] are left out" in note for note in conf.notes)

        kept = [line for line in slurm.conf_path.read_text().splitlines() if "PartitionName" not in line]
        slurm.stop_controller()
        slurm.conf_path.write_text("\n".join([*kept, *conf.partitions]) + "\n")
        slurm.start_controller()
        assert running_config_if_up(settings.scheduler).members == live.members


@pytest.mark.parametrize(("second_price", "is_mixed"), [(1, False), (9, True)])
def test_check_says_where_an_old_slurm_would_ignore_prices(second_price, is_mixed):
    with PrivateSlurm(["NodeName=a1,b1 State=CLOUD"], POWER_SAVING) as slurm:
        pool = {"demand": "scheduler", "nodes": "a1", "price_per_hour": 1}
        settings = settings_of(
            slurm.conf_path, a=pool, b=pool | {"nodes": "b1", "price_per_hour": second_price}
        )
        findings = check_config(settings, read_running_config(Commands(settings.scheduler)))
        warned = [each for each in findings if "ignores Weight" in each.text]
    assert len(warned) == (is_mixed and slurm_version() < (23, 2))
    assert all("partition main" in each.text and "a, b" in each.text for each in warned)
