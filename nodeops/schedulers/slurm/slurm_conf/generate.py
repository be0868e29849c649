"""The lines of slurm.conf that suit the settings."""

from collections.abc import Container, Set
from dataclasses import dataclass, field
from pathlib import Path

from nodeops.schedulers.slurm.slurm_conf import hook_scripts
from nodeops.schedulers.slurm.slurm_conf.billing import BillingLines, billing_lines
from nodeops.schedulers.slurm.slurm_conf.name_resolution import unresolvable
from nodeops.schedulers.slurm.slurm_conf.node_lines import gres_types, node_lines
from nodeops.schedulers.slurm.slurm_conf.partition_lines import partition_lines, partition_members
from nodeops.schedulers.slurm.slurm_conf.recommended import (
    MAX_16_BIT,
    NEVER_SECONDS,
    NO_PROGRAM,
    POWER_SAVE_INTERVAL,
    parameters_for_cloud_addresses,
    private_data_with_cloud,
    resume_timeout,
    suspend_timeout,
)
from nodeops.schedulers.slurm.slurm_conf.running_config import RunningConfig, node_list
from nodeops.settings import Pool, Settings


@dataclass
class ConfLines:
    options: dict[str, str] = field(default_factory=dict)
    nodes: list[str] = field(default_factory=list)
    partitions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    billing: BillingLines = field(default_factory=BillingLines)

    def lines(self) -> list[str]:
        """The notes, options, nodes, partitions and billing, with an empty line between them."""
        options = [f"{key}={value}" for key, value in self.options.items()]
        notes = [f"# {note}" for note in self.notes]
        blocks = (notes, options, self.nodes, self.partitions, self.billing.comments(self.partitions))
        return [line for block in blocks if block for line in ("", *block)][1:]


def build_conf(settings: Settings, running: RunningConfig | None, folder: Path) -> ConfLines:
    """`running` is None if no controller answers. `folder` is where the hooks' scripts are."""
    conf = ConfLines(
        notes=["For slurm.conf. These replace your lines for the same options, nodes and partitions."]
    )
    if running:
        conf.notes.append("Carry over what else those say, such as NodeAddr, MaxTime and AllowGroups.")
    conf.options = {"ReturnToService": "2", "TreeWidth": str(MAX_16_BIT)}

    unresolved = _nodes_that_do_not_resolve(settings, running)
    cloud = settings.scheduler_chosen | unresolved | _cloud_nodes(settings, running)
    if cloud:
        _add_power_saving(conf, settings, running, folder, cloud)
    if cloud and (running is None or running.config.version < (23, 2)):
        conf.options["PrivateData"] = private_data_with_cloud(running)
        conf.notes.append("Slurm 22.05 hides powered-down nodes without PrivateData=cloud.")
    if unresolved:
        _add_addresses(conf, running)
    if settings.scheduler_chosen and (running is None or running.config.version >= (24, 11)):
        _add_power_save_interval(conf, running)
    if running is None and "SlurmctldParameters" in conf.options:
        conf.notes.append("Add your other SlurmctldParameters, such as enable_configless.")

    _add_nodes(conf, settings, running, cloud)
    _add_gres_types(conf, running)
    conf.partitions = list(partition_lines(settings, running, never_suspend="SuspendTime" in conf.options))
    conf.billing = billing_lines(settings, running, partition_members(settings, running))
    return conf


def _add_power_saving(
    conf: ConfLines, settings: Settings, running: RunningConfig | None, folder: Path, cloud: Set[str]
) -> None:
    """CLOUD nodes need power saving to be on, even in a queue pool."""
    if running and not settings.scheduler_chosen and _has_own_power_saving(settings, running):
        _add_exemption(conf, settings, running)
        return
    if settings.scheduler_chosen:
        _add_hooks(conf, running, folder)
    else:
        conf.options |= {"ResumeProgram": NO_PROGRAM, "SuspendProgram": NO_PROGRAM}
    _add_timers(conf, [pool for pool in settings.pools.values() if not cloud.isdisjoint(pool.nodes)])


def _nodes_that_do_not_resolve(settings: Settings, running: RunningConfig | None) -> set[str]:
    """Those that must become CLOUD nodes for it. Not servers: a server keeps its address, and belongs in DNS."""
    names = [node for node, pool in settings.pool_of.items() if not settings.provider_of(pool).is_hardware]
    return {node for each in unresolvable(settings, running, names).values() for node in each.nodes}


def _has_own_power_saving(settings: Settings, running: RunningConfig) -> bool:
    """Whether the site's own SuspendProgram may be looking after nodes outside the pools."""
    program = Path(running.text("SuspendProgram"))
    is_foreign = program.name not in ("", "true") and not hook_scripts.is_ours(program)
    outside_pools = running.nodes_in_partitions.union(running.nodes).difference(settings.pool_of)
    return is_foreign and bool(outside_pools)


def _cloud_nodes(settings: Settings, running: RunningConfig | None) -> set[str]:
    """The pools' nodes that are CLOUD now."""
    if running is None:
        return set()
    return settings.pool_of.keys() & (running.cloud_nodes | running.hidden_cloud_nodes)


def _add_addresses(conf: ConfLines, running: RunningConfig | None) -> None:
    present = running.words("SlurmctldParameters") if running else []
    if running is None or running.config.version < (23, 11) or "cloud_dns" in present:
        conf.options["SlurmctldParameters"] = parameters_for_cloud_addresses(running)
    if running is None:
        conf.notes.append("Do not set cloud_dns. From Slurm 23.11 on, leave cloud_reg_addrs out.")
    conf.notes.append(
        "Nodes whose names do not resolve are State=CLOUD, so that srun is told their addresses."
    )


def _add_power_save_interval(conf: ConfLines, running: RunningConfig | None) -> None:
    words = running.words("SlurmctldParameters") if running else []
    if "SlurmctldParameters" in conf.options:
        words = conf.options["SlurmctldParameters"].strip('"').split(",")
    if not any(word.startswith("power_save_interval=") for word in words):
        conf.options["SlurmctldParameters"] = ",".join(filter(None, [*words, POWER_SAVE_INTERVAL]))
        conf.notes.append(f"From Slurm 24.11 on, a boot can begin 11 s late without {POWER_SAVE_INTERVAL}.")


def _add_hooks(conf: ConfLines, running: RunningConfig | None, folder: Path) -> None:
    for hook, option in hook_scripts.OPTIONS.items():
        script = hook_scripts.path_of(folder, hook)
        conf.options[option] = hook_scripts.conf_value(script)
        for program in running.all(option) if running else ():
            still_runs = program in (str(script), hook_scripts.chained_by(script))
            if not still_runs and not hook_scripts.is_ours(Path(program)):
                how_to_keep = f"; to keep it, pass it as --{hook}" if hook in hook_scripts.CHAINED else ""
                conf.notes.append(f"This replaces {option}={program}{how_to_keep}.")


def _add_timers(conf: ConfLines, pools: list[Pool]) -> None:
    conf.options |= {
        "ResumeTimeout": str(resume_timeout(pools)),
        "SuspendTimeout": str(suspend_timeout(pools)),
        "ResumeRate": "0",
        "SuspendRate": "0",
        "SuspendTime": str(NEVER_SECONDS),
    }
    conf.notes.append(
        "SuspendTime is finite only to turn power saving on. nodeops decides when to shut a node down."
    )


def _add_exemption(conf: ConfLines, settings: Settings, running: RunningConfig) -> None:
    """Keeps the site's own power saving away from the pools' nodes."""
    others = [running.text("SuspendExcNodes")] if running.text("SuspendExcNodes") else []
    missing = settings.pool_of.keys() - running.config.suspend_exempt_nodes
    conf.options["SuspendExcNodes"] = ",".join([*others, node_list(missing)] if missing else others)
    conf.notes.append("Your power saving stays as it is for the other nodes. Keep your partitions' timers.")


def _add_nodes(
    conf: ConfLines, settings: Settings, running: RunningConfig | None, cloud: Container[str]
) -> None:
    shown = running.nodes if running else {}
    dynamic = running.dynamic_nodes if running else frozenset()
    if dynamic:
        conf.notes.append(
            f"The dynamic nodes {node_list(dynamic)} are left out: slurm.conf must not name them."
        )
    for name, pool in settings.pools.items():
        nodes = [node for node in pool.nodes if node not in dynamic]
        conf.nodes += node_lines(pool, nodes, cloud, shown, with_weight=settings.policy.set_weights)
        _note_unknown_hardware(conf, name, pool, [node for node in nodes if node not in shown])


def _note_unknown_hardware(conf: ConfLines, name: str, pool: Pool, not_shown: list[str]) -> None:
    missing = [key for key, value in (("cpus", pool.cpus), ("memory", pool.memory)) if value is None]
    if missing and not_shown:
        conf.notes.append(
            f"INCOMPLETE: set {' and '.join(missing)} in [pools.{name}]. No running Slurm shows"
            f" {node_list(not_shown)}, and its defaults are 1 CPU and 1 MB."
        )


def _add_gres_types(conf: ConfLines, running: RunningConfig | None) -> None:
    if needed := gres_types(conf.nodes):
        present = running.words("GresTypes") if running else []
        conf.options["GresTypes"] = ",".join(dict.fromkeys(present + needed))
        conf.notes.append("Machines with GPUs need a gres.conf too, such as AutoDetect=nvml.")
