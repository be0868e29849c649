"""The lines of slurm.conf that suit the settings."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from nodeops.errors import SchedulerError
from nodeops.schedulers.slurm import scripts, values
from nodeops.schedulers.slurm.commands import Commands
from nodeops.schedulers.slurm.live import Live, node_list, read_live
from nodeops.schedulers.slurm.nodes import NodeText
from nodeops.settings import Pool, Settings
from nodeops.settings.schedulers import SlurmSettings

# Power saving is off without a finite SuspendTime. Ten years leaves the nodes outside the pools alone too.
NEVER_SECONDS = 315_360_000
# The most that Slurm's 16-bit options hold.
WIDEST = 65533
# So that nodeops, which knows the cause, gives up before Slurm does.
_MARGIN_SECONDS = 60
_PATIENCE_SECONDS = 5


@dataclass
class Conf:
    options: dict[str, str] = field(default_factory=dict)
    nodes: list[str] = field(default_factory=list)
    partitions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        options = [f"{key}={value}" for key, value in self.options.items()]
        blocks = ([f"# {note}" for note in self.notes], options, self.nodes, self.partitions)
        return [line for block in blocks if block for line in ("", *block)][1:]


def live_if_running(settings: SlurmSettings) -> Live | None:
    impatient = settings.model_copy(update={"timeout": min(settings.timeout, _PATIENCE_SECONDS)})
    with suppress(SchedulerError):
        # Any other command would try a stopped controller for ten seconds.
        Commands(impatient).output("scontrol", "ping")
        return read_live(Commands(settings))
    return None


def resume_timeout(pools: Iterable[Pool]) -> int:
    return _above(max(max(pool.boot_timeout.seconds) for pool in pools))


def suspend_timeout(pools: Iterable[Pool]) -> int:
    return _above(max(pool.stop_timeout for pool in pools))


def showing_cloud_nodes(live: Live | None) -> str:
    """The value of PrivateData that shows them, and hides what it hides now."""
    return ",".join(dict.fromkeys([*(live.words("PrivateData") if live else ()), "cloud"]))


def build_conf(settings: Settings, live: Live | None, folder: Path) -> Conf:
    """`folder` is where the hooks' scripts are."""
    conf = Conf(
        notes=["For slurm.conf. These replace your lines for the same options, nodes and partitions."]
    )
    if live:
        conf.notes.append("Carry over what else those say, such as NodeAddr, MaxTime and AllowGroups.")
    conf.options = {"ReturnToService": "2", "TreeWidth": str(WIDEST)}
    if chosen := [pool for pool in settings.pools.values() if pool.demand == "scheduler"]:
        _add_power_saving(conf, chosen, live, folder)
    for name in settings.pools:
        _add_nodes(conf, settings, name, live.nodes if live else {})
    lists = [found for line in conf.nodes for found in re.findall(r" Gres=(\S+)", line)]
    if kinds := [term.partition(":")[0] for found in lists for term in found.split(",")]:
        known = live.words("GresTypes") if live else []
        conf.options["GresTypes"] = ",".join(dict.fromkeys(known + kinds))
        conf.notes.append("Machines with GPUs need a gres.conf too, such as AutoDetect=nvml.")
    conf.partitions = list(_partition_lines(settings, live))
    return conf


def _above(seconds: float) -> int:
    return min(math.ceil(seconds) + _MARGIN_SECONDS, WIDEST)


def _add_power_saving(conf: Conf, pools: list[Pool], live: Live | None, folder: Path) -> None:
    for hook, option in scripts.OPTIONS.items():
        path = scripts.path_of(folder, hook)
        conf.options[option] = scripts.conf_value(path)
        for program in live.all(option) if live else ():
            if program not in (str(path), scripts.chained_by(path)) and not scripts.is_ours(Path(program)):
                cure = f"; to keep it, pass it as --{hook}" if hook in scripts.CHAINED else ""
                conf.notes.append(f"This replaces {option}={program}{cure}.")
    conf.options |= {
        "ResumeTimeout": str(resume_timeout(pools)),
        "SuspendTimeout": str(suspend_timeout(pools)),
        "ResumeRate": "0",
        "SuspendRate": "0",
        "SuspendTime": str(NEVER_SECONDS),
    }
    conf.notes.append("SuspendTime is finite only to turn power saving on. nodeops decides when a node goes.")
    if live is None or live.config.version < (23, 2):
        conf.options["PrivateData"] = showing_cloud_nodes(live)
        conf.notes.append("Slurm 22.05 hides powered-down nodes without PrivateData=cloud.")


def _add_nodes(conf: Conf, settings: Settings, name: str, known: Mapping[str, NodeText]) -> None:
    pool = settings.pools[name]
    alike: dict[str, list[str]] = defaultdict(list)
    for node in pool.nodes:
        options = _hardware(pool, known.get(node))
        if settings.policy.set_weights:
            options["Weight"] = str(pool.weight)
        options["State"] = "CLOUD" if pool.demand == "scheduler" else ""
        alike["".join(f" {key}={value}" for key, value in options.items() if value)].append(node)
    conf.nodes += [f"NodeName={node_list(nodes)}{options}" for options, nodes in alike.items()]
    missing = [key for key, value in (("cpus", pool.cpus), ("memory", pool.memory)) if value is None]
    if missing and (unknown := [node for node in pool.nodes if node not in known]):
        conf.notes.append(
            f"INCOMPLETE: set {' and '.join(missing)} in [pools.{name}]. No running Slurm shows"
            f" {node_list(unknown)}, and its defaults are 1 CPU and 1 MB."
        )


def _hardware(pool: Pool, node: NodeText | None) -> dict[str, str]:
    options = dict.fromkeys(("CPUs", "Sockets", "CoresPerSocket", "ThreadsPerCore", "RealMemory"), "")
    devices: list[str] = []
    if node:
        cpus, sockets, cores = int(node.cpus), int(node.sockets), int(node.cores_per_socket)
        if pool.cpus in (None, cpus) and sockets != cpus:
            threads = max(cpus // max(sockets * cores, 1), 1)
            options |= {"Sockets": node.sockets, "CoresPerSocket": str(cores), "ThreadsPerCore": str(threads)}
        # Slurm's figure has been scaled already.
        options |= {"CPUs": node.cpus, "RealMemory": node.memory, "MemSpecLimit": node.system_memory}
        options |= {"TmpDisk": node.tmp.lstrip("0"), "Features": values.given(node.features.strip())}
        options["Weight"] = node.weight
        devices = list(values.words(re.sub(r"\([^)]*\)", "", values.given(node.gres))))
    if pool.cpus is not None:
        options["CPUs"] = str(pool.cpus)
    if pool.memory is not None:
        options["RealMemory"] = str(max(int(pool.memory * pool.memory_scaling), 1))
    if pool.features is not None:
        options["Features"] = ",".join(pool.features)
    if pool.gpus is not None:
        devices = [device for device in devices if device.partition(":")[0] != "gpu"]
        devices += [f"gpu:{pool.gpus}"] if int(pool.gpus.rpartition(":")[2]) else []
    return options | {"Gres": ",".join(devices)}


def _partition_lines(settings: Settings, live: Live | None) -> Iterator[str]:
    now = live.members if live else {}
    options = live.partition_options if live else {}
    exclusive = {node for pool in settings.pools.values() if pool.exclusive for node in pool.nodes}
    whole = {name for name, each in live.partitions.items() if each.exclusive} if live else set()
    members: dict[str, set[str]] = defaultdict(set)
    for pool in settings.pools.values():
        # Making a shared partition exclusive would change the jobs of its other nodes.
        kept = [name for name in now if not pool.exclusive or name in whole or now[name] <= exclusive]
        usual = [name for name in kept if not now[name].isdisjoint(pool.nodes)]
        for node in pool.nodes:
            its = [name for name in usual if node in now[name]] or usual
            fallback = "exclusive" if pool.exclusive else "main"
            for name in [pool.partition] if pool.partition else its or [fallback]:
                members[name].add(node)
    for name, nodes in now.items():
        if not nodes.isdisjoint(settings.pool_of) or name in members:
            members[name] |= nodes - settings.pool_of.keys()
    default = next((name for name, found in options.items() if found.get("Default") == "YES"), None)
    shared_first = sorted(members, key=lambda name: not exclusive.isdisjoint(members[name]))
    if default is None or members.get(default) == set():
        default = next((name for name in shared_first if members[name]), None)
    for name, its_nodes in members.items():
        words = [f"PartitionName={name}", "Nodes=" + (node_list(its_nodes) if its_nodes else '""')]
        if name == default:
            words.append("Default=YES")
        if name in whole or not exclusive.isdisjoint(its_nodes):
            words.append("OverSubscribe=EXCLUSIVE")
        if settings.scheduler_chosen:
            words.append("SuspendTime=INFINITE")
        yield " ".join(words)
