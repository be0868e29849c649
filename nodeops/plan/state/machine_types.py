"""Which instance types a pool's machines have."""

from collections import Counter
from collections.abc import Iterable, Mapping

from nodeops.model import Machine
from nodeops.plan.state.cluster import Cluster
from nodeops.rules.prices import TypePrices, known_type


def count_types(cluster: Cluster, pool: str, of_no_node: Iterable[Machine]) -> dict[str, int]:
    """Of the same machines as `PoolUsage.paid`. Those whose type is not known yet are under ""."""
    listed = cluster.lists.by_node
    types = [machine.type for machine in of_no_node if machine.pool == pool]
    for name, record in cluster.records.items():
        if record.pool != pool:
            continue
        on_record = record.machine.type if record.machine else ""
        if name in listed:
            types += [machine.type or on_record for machine in listed[name]]
        elif cluster.may_be_on(record):
            types.append(on_record)
    counts: Counter[str] = Counter()
    for type, count in Counter(types).items():
        counts[known_type(type, cluster.prices.of_types[pool])] += count
    return dict(counts)


def type_prices_to_remember(
    cluster: Cluster, types_on: Mapping[str, Mapping[str, int]]
) -> dict[str, TypePrices]:
    """A type that has left the settings is forgotten with its last machine. `types_on` is from `count_types`."""
    remembered = {}
    for name, prices in cluster.prices.of_types.items():
        pool, on = cluster.settings.pools.get(name), types_on.get(name, {})
        if len(prices) > 1 and "" not in on:
            in_settings = pool.types if pool else prices if on else {}
            prices = {type: price for type, price in prices.items() if type in on or type in in_settings}
        if prices:
            remembered[name] = prices
    return remembered


def look_again_if_a_price_is_forgotten(cluster: Cluster, types_on: Mapping[str, Mapping[str, int]]) -> None:
    """This pass still knew that price, and the next will not. Without it, a pool may be free of any budget."""
    remembered = type_prices_to_remember(cluster, types_on)
    if any(remembered.get(pool, {}) != known for pool, known in cluster.prices.of_types.items()):
        cluster.look_again_at(cluster.now)
