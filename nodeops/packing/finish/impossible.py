"""Proves that no nodes could ever run a job. It may be cancelled on such a proof, so each check errs toward possible.

The checks use the lenient demand, count nodes in every state, and ignore reservations, since those end. First, some
node must hold the least that the job puts on one. Then there must be enough such nodes within the limits.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from nodeops.model import Gres
from nodeops.packing.classify.constraints import (
    has_features,
    has_partition_and_features,
    in_partition,
    split_by_partition_and_features,
)
from nodeops.packing.classify.job_classes import JobClass
from nodeops.packing.classify.node_classes import NodeClass, count_nodes
from nodeops.packing.headroom import Headroom
from nodeops.packing.resources.capacity import ANY_GPU, Capacity
from nodeops.packing.resources.demand import Demand
from nodeops.packing.resources.fit import Fit, fit_of
from nodeops.packing.resources.vectors import TASKS, divide_up

_PRICE_TOLERANCE = 1e-6


class _Impossible(Exception):
    """Its text is the reason."""


class _NodesNeeded(NamedTuple):
    """At least so many nodes, from these classes."""

    node_classes: list[NodeClass]
    nodes: int


def why_impossible(job_class: JobClass, node_classes: list[NodeClass], headroom: Headroom) -> str | None:
    """None if the jobs could run some day."""
    if not node_classes:
        return None  # more likely a bad read than a cluster of no nodes
    if _is_plainly_possible(job_class, node_classes, headroom):
        return None
    try:
        _check_job(job_class, node_classes, headroom)
    except _Impossible as impossible:
        return str(impossible)
    return None


def _is_plainly_possible(job_class: JobClass, node_classes: list[NodeClass], headroom: Headroom) -> bool:
    """A quick answer for most jobs, which only wait: one pool could have enough like nodes on, or has."""
    demand = job_class.parts[0].demand
    shape = demand.shape
    if len(job_class.parts) > 1 or not demand.is_uniform:
        return False
    like_nodes: dict[tuple[str, Capacity], list[NodeClass]] = {}
    for each in node_classes:
        fit = fit_of(demand.unrestricted or demand, each.capacity)
        is_allowed = each.first_name not in shape.excluded
        if not (
            fit and fit.even_need and is_allowed and has_partition_and_features(shape, each.capacity.hardware)
        ):
            continue
        alike = like_nodes.setdefault((each.pool, each.capacity), [])
        alike.append(each)
        if count_nodes(alike) < demand.min_nodes:
            continue
        if not each.is_managed or sum([one.live_count for one in alike]) >= demand.min_nodes:
            return True
        most, _ = headroom.room_when_empty(each.pool)
        if most >= demand.min_nodes:
            return True
    return False


def _check_job(job_class: JobClass, node_classes: list[NodeClass], headroom: Headroom) -> None:
    of_parts = []
    for part in job_class.parts:
        demand = Demand(part.demand.shape, lenient=True)
        try:
            fitting = _NodeFilter(demand, node_classes).fitting_classes()
        except _Impossible:
            # The scheduler says that a job lacks nodes only if some would fit it, and it is the judge of that.
            # It may mean nodes or partitions that nodeops has ruled out for the job, though.
            is_restricted = demand.shape.excluded or demand.shape.narrowed_by
            if not is_restricted and any(job.lacks_resources for job in job_class.jobs):
                return
            raise
        of_parts.append(_NodesNeeded(fitting, _fewest_nodes(demand, fitting, headroom)))

    if len(of_parts) > 1:  # No two parts share a node.
        for_any_part = list(dict.fromkeys(each for needed in of_parts for each in needed.node_classes))
        _check_node_count(sum(needed.nodes for needed in of_parts), for_any_part, headroom)
        _check_price(of_parts, headroom)


class _NodeFilter:
    """Narrows the classes by one requirement after another. The one that leaves none is the reason."""

    def __init__(self, demand: Demand, node_classes: list[NodeClass]) -> None:
        self._demand = demand
        self._all = node_classes
        self._left = node_classes
        self._partitions = " or ".join(demand.shape.partitions)
        # Says in words which nodes are left.
        self._where = f"in partition {self._partitions}" if self._partitions else "in the cluster"

    def fitting_classes(self) -> list[NodeClass]:
        """Those that hold the least that the job puts on a node."""
        self._filter_by_constraints()
        self._filter_by_size()
        self._filter_by_required_nodes()
        return self._left

    def _filter_by_constraints(self) -> None:
        shape = self._demand.shape
        self._left = [each for each in self._left if in_partition(shape, each.capacity.hardware)]
        if not self._left:
            raise _Impossible(f"partition {self._partitions} has no nodes")
        self._left = [each for each in self._left if has_features(shape, each.capacity.hardware)]
        if not self._left:
            features = "|".join(map("&".join, shape.features))
            raise _Impossible(f"needs features {features}; no node {self._where} has them")
        self._left = [each for each in self._left if each.first_name not in shape.excluded]
        if not self._left:
            raise _Impossible(f"excludes every node {self._where} that it could use")
        if shape.features or shape.excluded:
            self._where += " among those that it allows"

    def _filter_by_size(self) -> None:
        demand = self._demand
        devices = demand.devices(demand.min_load)
        for (name, model), count in sorted(devices.items(), reverse=True):
            amounts = [each.capacity.count_of(Gres(name, count, model), each.whole) for each in self._left]
            self._require(count, amounts, f"of {name}:{model}" if model else f"of {name}")

        cpus = demand.cpus(demand.min_load[TASKS])
        amounts = [each.capacity.hardware.cpus + each.capacity.system_cpus for each in self._left]
        self._require(cpus, amounts, "CPUs")

        memory = demand.memory(cpus, devices.get(ANY_GPU, 0))
        sizes = [each.capacity.hardware.memory_mb for each in self._left]
        amounts = [memory if size is None else size for size in sizes]  # None: memory is not shared out
        self._require(memory, amounts, "of memory", _format_size)

        amounts = [each.capacity.hardware.tmp_mb for each in self._left]
        self._require(demand.shape.tmp_per_node_mb, amounts, "of temporary disk", _format_size)

    def _require(self, wanted: int, amounts: list[int], what: str, show: Callable[[int], str] = str) -> None:
        """`amounts` has what a node of each remaining class offers."""
        most = max(amounts)
        if most < wanted:
            raise _Impossible(
                f"needs {show(wanted)} {what} on a node; the most {self._where} is {show(most)}"
            )
        if min(amounts) < wanted and "among" not in self._where:
            self._where += " among those that fit it otherwise"
        self._left = [each for each, amount in zip(self._left, amounts, strict=True) if amount >= wanted]

    def _filter_by_required_nodes(self) -> None:
        required = self._demand.shape.required
        for name in required:
            if not any(each.first_name == name for each in self._left):
                exists = any(each.first_name == name for each in self._all)
                raise _Impossible(
                    f"needs node {name}, which {'does not fit it' if exists else 'does not exist'}"
                )
        if len(set(required)) >= self._demand.max_nodes:
            self._left = [each for each in self._left if each.first_name in required]


def _fewest_nodes(demand: Demand, node_classes: list[NodeClass], headroom: Headroom) -> int:
    """In any of the job's partitions. If none will do, the reason given is that of the largest."""
    groups = split_by_partition_and_features(demand.shape, node_classes)
    counts, failures = [], []
    for group in sorted(groups, key=count_nodes, reverse=True):
        try:
            for_each_amount = [
                _nodes_to_hold(demand, index, group) for index in range(len(demand.total_load))
            ]
            count = max(demand.min_nodes, *for_each_amount)
            _check_node_count(count, group, headroom)
            _check_price([_NodesNeeded(group, count)], headroom)
            _check_load_within_limits(demand, group, headroom)
            counts.append(count)
        except _Impossible as impossible:
            failures.append(impossible)
    if not counts:
        raise failures[0]
    return min(counts)


def _nodes_to_hold(demand: Demand, index: int, node_classes: list[NodeClass]) -> int:
    """How many of the largest nodes hold one amount of the load: the job's tasks, or one of its devices."""
    if count_nodes(node_classes) < demand.min_nodes:
        return demand.min_nodes  # The check of the count then gives a plainer reason.
    sizes = [(_upper_bound(demand, index, each), len(each.offers)) for each in node_classes]
    total = demand.total_load[index]
    nodes = held = 0
    for per_node, existing in sorted(sizes, reverse=True):
        count = min(existing, demand.max_nodes - nodes, divide_up(total - held, per_node))
        nodes += count
        held += count * per_node
        if held >= total:
            return nodes
    they_hold = (
        f"the {nodes} largest nodes that fit it hold" if nodes > 1 else "the one node that fits it holds"
    )
    raise _Impossible(f"needs {_format_amount(demand, index)}; {they_hold} {held}")


def _upper_bound(demand: Demand, index: int, node_class: NodeClass) -> int:
    """Of one amount of the load, no less than a node really holds, whatever the scheduler's rules."""
    capacity = node_class.capacity.without_rules()
    return Fit(demand, capacity).max_load(capacity.whole)[index]


def _most_nodes_by_pool(
    node_classes: Sequence[NodeClass], headroom: Headroom
) -> tuple[dict[str, int], list[str]]:
    """How many of these nodes each pool could ever have on, and the limits that keep that below all of them."""
    of_pools: dict[str, list[NodeClass]] = {}
    for node_class in node_classes:
        if node_class.is_managed:
            of_pools.setdefault(node_class.pool, []).append(node_class)
    most, limits = {}, []
    for pool, of_pool in of_pools.items():
        existing = count_nodes(of_pool)
        live = sum(each.live_count for each in of_pool)  # Machines beyond a lowered limit still run jobs.
        room, limit = headroom.room_when_empty(pool)
        most[pool] = min(existing, max(room, live))
        if most[pool] < existing and limit not in limits:
            limits.append(limit)
    return most, limits


def _check_node_count(count: int, node_classes: Sequence[NodeClass], headroom: Headroom) -> None:
    needs = "needs 1 node" if count == 1 else f"needs {count} nodes"
    existing = count_nodes(node_classes)
    if existing < count:
        raise _Impossible(f"{needs}; only {existing} {'fits' if existing == 1 else 'fit'} it")

    managed = [each for each in node_classes if each.is_managed]
    most_by_pool, limits = _most_nodes_by_pool(managed, headroom)
    most_managed = sum(most_by_pool.values())
    if headroom.max_nodes is not None:
        overall = max(headroom.max_nodes, sum(each.live_count for each in managed))
        if overall < most_managed:
            most_managed, limits = overall, [f"max_nodes {headroom.max_nodes}"]
    most = most_managed + existing - count_nodes(managed)
    if most < count:
        raise _Impossible(
            f"{needs}; {' and '.join(limits)} {'allows' if len(limits) == 1 else 'allow'} {most}"
        )


def _check_load_within_limits(demand: Demand, node_classes: list[NodeClass], headroom: Headroom) -> None:
    """The limits may allow enough nodes, but too few of the large ones."""
    most_by_pool, limits = _most_nodes_by_pool(node_classes, headroom)
    if not limits:
        return
    for index, total in enumerate(demand.total_load):
        per_node = {each: _upper_bound(demand, index, each) for each in node_classes}
        held = sum(per_node[each] * len(each.offers) for each in node_classes if not each.is_managed)
        for pool, nodes in most_by_pool.items():
            held += nodes * max(per_node[each] for each in node_classes if each.pool == pool)
        if held < total:
            needs = f"needs {_format_amount(demand, index)}"
            raise _Impossible(f"{needs}; the nodes within {' and '.join(limits)} hold {held}")


def _check_price(of_parts: list[_NodesNeeded], headroom: Headroom) -> None:
    if headroom.max_price is None:
        return
    price = 0.0
    for node_classes, nodes in of_parts:
        if sum(each.live_count for each in node_classes) >= nodes:
            continue  # They are on already, whatever they cost.
        for each_price, existing in sorted(
            (_usual_price(each, headroom), len(each.offers)) for each in node_classes
        ):
            count = min(nodes, existing)
            price += count * each_price
            nodes -= count
    if price > headroom.max_price + _PRICE_TOLERANCE:
        raise _Impossible(
            f"its nodes cost at least {price:g} an hour; max_price_per_hour is {headroom.max_price:g}"
        )


def _usual_price(node_class: NodeClass, headroom: Headroom) -> float:
    return headroom.pools[node_class.pool].without_surcharge().price if node_class.is_managed else 0


def _format_amount(demand: Demand, index: int) -> str:
    amount = demand.total_load[index]
    return f"{amount} tasks" if index == TASKS else f"{amount} of {demand.job_devices[index - 1].name}"


def _format_size(megabytes: int) -> str:
    return f"{megabytes // 1024}G" if megabytes and megabytes % 1024 == 0 else f"{megabytes}M"
