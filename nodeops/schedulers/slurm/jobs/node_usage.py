"""What squeue tells about the use of a node, and the node's own record does not."""

from msgspec.structs import replace

from nodeops.model import Gres, SchedulerNode
from nodeops.schedulers.slurm.cluster.config import Config
from nodeops.schedulers.slurm.jobs.squeue import JobTable, gres_asked_on_nodes, nodes_still_completing
from nodeops.schedulers.slurm.nodes.hardware import GPU_SLICES

# A job that ignores SIGTERM takes KillWait to end, and then its epilog runs. That is no cause to boot a machine.
EPILOG_SECONDS = 10


class AllocatedToNoJob:
    """Finds the nodes that stay allocated although squeue shows no job on them.

    For one read that is usual: the job ended after we read the node. If it lasts, Slurm has the node stuck.
    """

    def __init__(self) -> None:
        self._since: dict[str, float] = {}

    def stuck(self, nodes: dict[str, SchedulerNode], config: Config, now: float) -> dict[str, SchedulerNode]:
        self._since = {
            name: self._since.get(name, now) for name, node in nodes.items() if node.job_has_just_ended
        }
        return {
            name: replace(nodes[name], stuck_completing=True)
            for name, since in self._since.items()
            if now - since > config.kill_wait + EPILOG_SECONDS
        }


def with_usage_from_squeue(
    nodes: dict[str, SchedulerNode], table: JobTable, config: Config, now: float
) -> dict[str, SchedulerNode]:
    nodes = nodes | _stuck_completing(nodes, table, config, now)
    if config.version < (23, 2):
        nodes |= _with_used_shards(nodes, table)
    return nodes


def _stuck_completing(
    nodes: dict[str, SchedulerNode], table: JobTable, config: Config, now: float
) -> dict[str, SchedulerNode]:
    """Slurm starts no job on a node while another is completing there, however much room it has."""
    stuck = nodes_still_completing(table, ended_before=now - config.kill_wait - EPILOG_SECONDS)
    return {name: replace(nodes[name], stuck_completing=True) for name in stuck if name in nodes}


def _with_used_shards(nodes: dict[str, SchedulerNode], table: JobTable) -> dict[str, SchedulerNode]:
    """Where Slurm 22.05 should show how many shards are in use, it shows how many GPUs they are on."""
    sharing = [
        node
        for node in nodes.values()
        if node.used_gres and any(gres.name in GPU_SLICES for gres in node.used_gres)
    ]
    asked = gres_asked_on_nodes(table) if sharing else {}
    changed = {}
    for node in sharing:
        used = tuple(_corrected(gres, asked.get(node.name, [])) for gres in node.used_gres)
        changed[node.name] = replace(node, used_gres=used)
    return changed


def _corrected(used: Gres, asked: list[Gres]) -> Gres:
    if used.name not in GPU_SLICES:
        return used
    count = sum(each.count for each in asked if each.name == used.name)
    return Gres(used.name, max(count, used.count), used.type)
