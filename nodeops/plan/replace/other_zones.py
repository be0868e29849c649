"""Drains the machines of a `one_zone` pool that are outside its zone. See `state.zones`."""

from nodeops.model import NodeRecord
from nodeops.plan.state import zones
from nodeops.plan.state.cluster import Cluster
from nodeops.rules.recycling import is_outdated
from nodeops.rules.zones import must_keep_to_one_zone


def shut_down_machines_in_other_zones(cluster: Cluster) -> None:
    for pool in cluster.settings.pools:
        if not must_keep_to_one_zone(cluster.settings, pool):
            continue
        in_use = zones.machines_in_use(cluster, pool)
        if zone := zones.zone_of_pool(cluster, pool, in_use):
            for record in _machines_to_give_up(cluster, pool, in_use, zone):
                # A drain would requeue the job that waits for a node to power up.
                if record.is_shown_by_read(cluster.read_at) and not cluster.nodes[record.name].is_powering_up:
                    reason = f"it is in zone {zones.zone_of(record)}, and its pool is in {zone}"
                    zones.shut_down(cluster, record, reason)


def _machines_to_give_up(
    cluster: Cluster, pool: str, records: list[NodeRecord], zone: str
) -> list[NodeRecord]:
    settings = cluster.settings.pools[pool]
    # The launch that moves the pool, and so avoids its old zone, may yet come only in part and be given up.
    if any(each.machine and each.machine.zones.avoid and not each.machine.accepted for each in records):
        return []
    elsewhere = [
        each
        for each in records
        if zones.zone_of(each) not in ("", zone) and zones.can_take_other_jobs(cluster, each)
    ]
    # As in any roll-out, a mistake in the new `launch` must not empty the pool.
    if any(each.machine and each.machine.joined and not is_outdated(each, settings) for each in records):
        return elsewhere
    return [each for each in elsewhere if not is_outdated(each, settings)]
