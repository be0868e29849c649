"""The zones in which a boot may get its machine. See `state.zones`."""

from nodeops.model import NodeRecord, ZoneChoice
from nodeops.plan.state import zones
from nodeops.plan.state.cluster import Cluster
from nodeops.rules.modes.slurm_power_saving import jobs_survive_requeue
from nodeops.rules.zones import must_keep_to_one_zone


class ZoneChooser:
    def __init__(self, cluster: Cluster, pool: str) -> None:
        self._cluster = cluster
        self._one_zone = must_keep_to_one_zone(cluster.settings, pool)
        self._full_zones = zones.full_zones(cluster, pool)
        in_use = zones.machines_in_use(cluster, pool) if self._one_zone else []
        self._zone_of_pool = zones.zone_of_pool(cluster, pool, in_use)
        self._commonest_zone = zones.commonest_zone(in_use)

    def for_single_boot(self, record: NodeRecord) -> ZoneChoice:
        if self._one_zone:
            return self._in_one_zone_pool(record, may_move_pool=False)
        # A spare in a zone that a job has just left would be given to that job, and split it.
        is_spare = record.machine is not None and not record.machine.job
        return ZoneChoice(avoid=self._full_zones) if is_spare else ZoneChoice()

    def for_whole_job(self, record: NodeRecord, nodes_of_job: list[NodeRecord]) -> ZoneChoice:
        """`record` is one of its boots."""
        node, zone = self._cluster.nodes[record.name], zones.commonest_zone(nodes_of_job)
        if self._one_zone:
            if zone and node.given_to:
                return ZoneChoice(only=zone)  # the scheduler has chosen its nodes already
            return self._in_one_zone_pool(record, may_move_pool=self._zone_of_pool in self._full_zones)
        is_in_one_zone = len(set(filter(None, map(zones.zone_of, nodes_of_job)))) == 1
        # A job that cannot give up the machines that it has is split, rather than kept waiting.
        can_give_them_up = zone not in self._full_zones and jobs_survive_requeue(node, self._cluster.settings)
        if is_in_one_zone and can_give_them_up:
            return ZoneChoice(only=zone)
        return ZoneChoice(first=zone, avoid=self._full_zones)

    def decides_zone_of_pool(self, record: NodeRecord, choice: ZoneChoice) -> bool:
        """Whether the pool's zone will be wherever this boot lands, which is not known yet."""
        if not self._one_zone or choice.only or zones.zone_of(record):
            return False
        return zones.can_take_other_jobs(self._cluster, record)

    def _in_one_zone_pool(self, record: NodeRecord, may_move_pool: bool) -> ZoneChoice:
        if not zones.can_take_other_jobs(self._cluster, record):
            return ZoneChoice(avoid=self._full_zones)
        if self._zone_of_pool and not may_move_pool:
            return ZoneChoice(only=self._zone_of_pool)
        return ZoneChoice(first=self._commonest_zone, avoid=self._full_zones)
