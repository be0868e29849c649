"""What would keep `srun` from finding a pool's nodes, or nodeops from parking the CLOUD nodes of a queue pool."""

from collections.abc import Iterator

from nodeops.model import SCHEDULER, Finding, Level
from nodeops.schedulers.slurm import scripts
from nodeops.schedulers.slurm.addresses import can_be_found
from nodeops.schedulers.slurm.conf import NEVER_SECONDS, NO_PROGRAM, taking_addresses
from nodeops.schedulers.slurm.live import Live, node_list
from nodeops.schedulers.slurm.power_actions import action_of
from nodeops.schedulers.slurm.power_traps import has_finite_suspend_time
from nodeops.schedulers.slurm.states import standing
from nodeops.settings import Settings

_SRUN_FAILS = "srun and MPI will fail there"
_PRINTED = "`nodeops slurm-conf` prints the lines"


def address_traps(settings: Settings, live: Live) -> Iterator[Finding]:
    cloud = {name for name in settings.pool_of if name in live.nodes and "CLOUD" in live.flags(name)}
    uses_dns = "cloud_dns" in live.words("SlurmctldParameters")
    looked_up = [name for name in settings.pool_of if name in live.nodes and (uses_dns or name not in cloud)]
    found = can_be_found(looked_up, settings.scheduler, live)
    for name, pool in settings.pools.items():
        level, lost = _unresolvable({node: found[node] for node in pool.nodes if node in found}, live)
        unless = "" if level is Level.ERROR else ", unless a name is registered as its machine boots"
        if nodes := node_list(node for node in lost if node in cloud):
            text = f"cloud_dns is set, but the names {nodes} do not resolve, so {_SRUN_FAILS}{unless}"
            yield Finding(f"pool {name}", level, text, f"SlurmctldParameters={taking_addresses(live)}")
        if nodes := node_list(node for node in lost if node not in cloud):
            text = f"the names {nodes} do not resolve, so {_SRUN_FAILS}{unless}"
            cure = f"NodeName={nodes} ... State=CLOUD; {_PRINTED}"
            if settings.provider_of(name).is_hardware:
                cure = f"add them to DNS or to every host's /etc/hosts, or NodeName={nodes} NodeAddr=..."
            yield Finding(f"pool {name}", level, text, cure)
    if in_queue_pools := cloud - settings.scheduler_chosen:
        yield from _parking_traps(node_list(in_queue_pools), settings, live)
    if not uses_dns:
        yield from _registration_traps(cloud, settings, live)


def _unresolvable(found: dict[str, bool], live: Live) -> tuple[Level, list[str]]:
    """Some clouds register a name only while its machine runs, so only a node that is up proves the fault."""
    up = [name for name in found if standing(live.nodes[name].state, "").up]
    lost = [name for name in found if not found[name]]
    if any(not found[name] for name in up):
        return Level.ERROR, lost
    return Level.WARNING, [] if up else lost


def _registration_traps(cloud: set[str], settings: Settings, live: Live) -> Iterator[Finding]:
    """From 23.11 on, Slurm always takes a CLOUD node's address from its registration."""
    if live.config.version >= (23, 11) or "cloud_reg_addrs" in live.words("SlurmctldParameters"):
        return
    found = can_be_found(cloud, settings.scheduler, live)
    if nodes := node_list(name for name in found if not found[name]):
        text = f"without cloud_reg_addrs, a job can start on {nodes} before Slurm has the node's new address"
        yield Finding(SCHEDULER, Level.WARNING, text, f"SlurmctldParameters={taking_addresses(live)}")


def _parking_traps(nodes: str, settings: Settings, live: Live) -> Iterator[Finding]:
    if settings.scheduler_chosen:
        return  # Those pools need more of power saving, and have their own checks.
    programs = {option: live.text(option) for option in ("ResumeProgram", "SuspendProgram")}
    if not (has_finite_suspend_time(live) and all(programs.values())):
        text = f"power saving is off, so the CLOUD nodes {nodes} cannot be powered down and used again"
        cure = (
            f"ResumeProgram={NO_PROGRAM} SuspendProgram={NO_PROGRAM} SuspendTime={NEVER_SECONDS}; {_PRINTED}"
        )
        yield Finding(SCHEDULER, Level.ERROR, text, cure)
    for option, program in programs.items():
        action = action_of(live, program) if program else None
        if action and action.program.name != "true" and not scripts.is_ours(action.program):
            text = f"Slurm may run {option}={program} for {nodes}; it must not start or stop their machines"
            yield Finding(SCHEDULER, Level.WARNING, text, f"{option}={NO_PROGRAM}")
