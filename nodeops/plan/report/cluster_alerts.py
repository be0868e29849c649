"""Alerts on how the cluster stands after a pass: stale data, the health of the pools, and the blacklist."""

from nodeops.formats import hostlist
from nodeops.model import PASSWORD_REFUSED, AlertKind
from nodeops.plan.state import pool_health
from nodeops.plan.state.cluster import Cluster
from nodeops.rules.node_notices import blacklist_alerts


def alert_on_cluster(cluster: Cluster) -> None:
    alert = cluster.messages.alert
    for why in dict.fromkeys(cluster.stale_pools.values()):
        alert(AlertKind.STALE_DATA, why)
    for name, pool_settings in cluster.settings.pools.items():
        refusing = cluster.snapshot.refusing_password.get(pool_settings.provider, ())
        if nodes := [node for node in refusing if cluster.settings.pool_of.get(node) == name]:
            alert(AlertKind.PASSWORD, f"{hostlist.fold(nodes)} cannot be switched: {PASSWORD_REFUSED}", name)
    for pool, health in cluster.health.items():
        if pool_health.is_tripped(cluster, pool):
            last = pool_health.last_failure(health)
            text = f"{health.boot_failures} boots in a row failed in pool {pool}; the last was {last}"
            alert(AlertKind.BREAKER, f"{text}; fix the cause, then run `nodeops resume {pool}`", pool)
        if cluster.now < health.backoff_until:
            alert(AlertKind.BACKOFF, f"pool {pool} is backing off: {health.backoff_reason}", pool)
        if health.quota is not None and cluster.now < health.probe_at:
            alert(AlertKind.QUOTA, f"the provider's quota allows pool {pool} {health.quota} machines", pool)
    for each in blacklist_alerts(cluster.records_except_steady(), cluster.prices):
        alert(each.kind, each.text, subject=each.subject)
