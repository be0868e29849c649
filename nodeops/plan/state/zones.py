"""Which zones a pool's machines are in, and which have lately had no room for a job.

The scheduler knows nothing of zones, and gives a job whichever nodes are free. So `one_zone` is kept by having only one
zone's machines in service. Three rules share the work:

- `resize.zone_choice` sends each launch to the pool's zone, or to any zone if the pool has none or is leaving it.
- `observe.refusals` notes a zone that had no room for a job, and gives up the machines that the job had there.
- `replace.other_zones` drains the machines that are left in the old zone, once the job has got another.
"""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from nodeops.model import Cause, NodeRecord
from nodeops.model.lifecycle import ON
from nodeops.plan.state.cluster import Cluster
from nodeops.rules.recycling import is_outdated

# Well over the two minutes for which Slurm holds back a requeued job, by default.
_REQUEUE_SECONDS = 5 * 60
_NO_ZONE_SECONDS = 3600


def zone_of(record: NodeRecord) -> str:
    """Empty until the provider has said."""
    return record.machine.reported.zone if record.machine and record.machine.reported else ""


def commonest_zone(records: Iterable[NodeRecord]) -> str:
    zones = Counter(filter(None, map(zone_of, records)))
    return zones.most_common(1)[0][0] if zones else ""


def machines_in_use(cluster: Cluster, pool: str) -> list[NodeRecord]:
    """Those that are on or on their way, and not being shut down for good."""
    steady = cluster.steady.pools[pool]
    names = [*steady.idle, *steady.busy]
    for record, _, _ in cluster.managed_nodes_except_steady():
        if record.pool == pool and (record.state in ON or record.is_draining_for(Cause.IDLE)):
            names.append(record.name)
    cluster.settings.sort_nodes(names)
    return [cluster.records[name] for name in names]


def can_take_other_jobs(cluster: Cluster, record: NodeRecord) -> bool:
    """In an `exclusive` pool, a machine that has its job gets no other. So each job there may have its own zone."""
    return not (cluster.settings.pools[record.pool].exclusive and cluster.nodes[record.name].busy)


def zone_of_pool(cluster: Cluster, pool: str, in_use: list[NodeRecord]) -> str:
    """The zone whose machines take new jobs, or empty if there is none yet. `in_use` is from `machines_in_use`.

    Outdated machines do not count, since the new `launch` may not allow their zone.
    """
    settings = cluster.settings.pools[pool]
    placed = [
        (record, record.machine)
        for record in in_use
        if record.machine
        and zone_of(record)
        and can_take_other_jobs(cluster, record)
        and not is_outdated(record, settings)
    ]
    # A machine that avoided a zone was launched in order to move the pool, however many are still in the old zone.
    if moves := [(machine.started_at, zone_of(record)) for record, machine in placed if machine.zones.avoid]:
        return max(moves)[1]
    return commonest_zone(record for record, _ in placed)


def shut_down(cluster: Cluster, record: NodeRecord, reason: str) -> None:
    """It takes no new job, and stops once it is empty. For one of `machines_in_use`."""
    if why := cluster.why_protected(record):
        cluster.messages.note(record.name, f"{reason}, but it is {why}")
    elif record.shutdown:
        # A pending job could cancel the shutdown of an idle node.
        cluster.put(record.with_shutdown(cause=Cause.ZONE, by_idle_timer=False).but(reason=reason))
    else:
        cluster.shut_down(record, Cause.ZONE, reason)


# Zones without room


def full_zones(cluster: Cluster, pool: str) -> tuple[str, ...]:
    health = cluster.health[pool]
    return health.full_zones if cluster.now < health.full_until else ()


def note_full_zone(cluster: Cluster, pool: str, zone: str, job: str) -> None:
    """It is avoided for long enough that the job can be requeued, and its old machines can stop."""
    full = tuple(dict.fromkeys((*full_zones(cluster, pool), zone)))
    until = cluster.now + cluster.settings.pools[pool].stop_timeout + _REQUEUE_SECONDS
    cluster.health[pool] = replace(cluster.health[pool], full_zones=full, full_until=until)
    cluster.messages.event(f"zone {zone} has no room for all of job {job}; trying another", pool)


def forget_full_zones(cluster: Cluster, pool: str) -> None:
    cluster.health[pool] = replace(cluster.health[pool], full_zones=(), full_until=0)


def note_no_zone(cluster: Cluster, pool: str) -> None:
    """A job has tried them all in vain."""
    cluster.health[pool] = replace(cluster.health[pool], no_zone_at=cluster.now)


def has_lately_found_no_zone(cluster: Cluster, pool: str) -> bool:
    no_zone_at = cluster.health[pool].no_zone_at
    return no_zone_at > 0 and cluster.now < no_zone_at + _NO_ZONE_SECONDS
