"""Matches a job's shape to the node classes that could run it."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from nodeops.model import Network, Shape
from nodeops.packing.classify import constraints
from nodeops.packing.classify.combinable_nodes import NodeSet
from nodeops.packing.classify.node_classes import NodeClass, count_nodes
from nodeops.packing.resources.demand import Demand, demand_of
from nodeops.packing.resources.fit import Fit, fit_of
from nodeops.packing.resources.vectors import Load, devices_first, is_all_placed, minus


class JobPart(Struct, eq=False):
    """One shape, and where it may run. A heterogeneous job has several parts, and any other job has one."""

    demand: Demand
    fits: dict[NodeClass, Fit]  # the classes that it may use, and of which a node holds its `min_load`
    required: list[NodeClass]  # the nodes of its `--nodelist`, each a class of its own
    node_sets: list[NodeSet]  # the cheapest first
    node_sets_as_asked: list[NodeSet]  # in the order of the job's partitions and features

    def max_load_on(self, node_class: NodeClass) -> Load:
        """How much of it an empty node holds."""
        return self.fits[node_class].max_load(node_class.whole)


def most_constrained_first(parts: list[JobPart]) -> list[JobPart]:
    """The order in which to give nodes to a job's parts, so that none takes the only nodes that suit another."""
    return sorted(parts, key=lambda part: count_nodes(part.fits))


class Matcher:
    """Makes `JobPart`s. Many shapes allow the same classes, so it remembers what it has worked out."""

    def __init__(self, node_classes: list[NodeClass]) -> None:
        self._node_classes = node_classes
        self._networks = list(dict.fromkeys([each.network for each in node_classes if each.network]))
        self._allowed: dict[object, list[NodeClass]] = {}
        self._node_sets: dict[object, NodeSet] = {}

    def allowed(self, shape: Shape) -> list[NodeClass]:
        """The classes that a shape may use, whatever their size."""
        reservations = (shape.reservation, shape.may_leave_reservation, shape.magnetic_reservations)
        key = (shape.partitions, shape.features, shape.excluded, shape.overlaps, reservations)
        allowed = self._allowed.get(key)
        if allowed is None:
            allowed = constraints.allowed_by_reservations(shape, self._node_classes)
            allowed = self._allowed[key] = constraints.allowed_but_for_reservations(shape, allowed)
        return allowed

    def parts(self, shapes: Sequence[Shape], only_empty: bool) -> list[JobPart]:
        """The parts of `--constraint=[a*1&b*1]` all go in the cheapest network that has nodes enough for each."""
        if shapes[0].same_network:
            for network in self._networks:
                parts = [self.part(shape, only_empty, network) for shape in shapes]
                if all(count_nodes(part.fits) >= part.demand.min_nodes for part in parts):
                    return parts
        return [self.part(shape, only_empty) for shape in shapes]

    def part(self, shape: Shape, only_empty: bool, network: Network | None = None) -> JobPart:
        """With `only_empty`, the job is to get only nodes that run nothing now."""
        allowed = self.allowed(shape)
        if network:
            allowed = [node_class for node_class in allowed if node_class.network == network]
        match = _Match(demand_of(shape), allowed, within_network=bool(self._networks))
        if not match.could_hold_the_job() and (relaxed := self._with_fewer_rules(shape)):
            match = _Match(relaxed.demand, allowed, relaxed.within_network)

        only_empty = only_empty or shape.exclusive
        as_asked = [self._node_set(group, only_empty, match.required) for group in match.groups]
        cheapest_first = as_asked
        if len(as_asked) > 1:
            cheapest_first = sorted(as_asked, key=lambda node_set: node_set.node_classes[0].cost_rank)
        return JobPart(match.demand, match.fits, match.required, cheapest_first, as_asked)

    def _node_set(self, group: list[NodeClass], only_empty: bool, required: list[NodeClass]) -> NodeSet:
        key = (tuple(group), only_empty, tuple(required))
        node_set = self._node_sets.get(key)
        if node_set is None:
            node_set = self._node_sets[key] = NodeSet(group, only_empty, required)
        return node_set

    def _with_fewer_rules(self, shape: Shape) -> "_Match | None":
        """The strictest rules under which some nodes would hold a job, once other jobs' reservations have ended.

        The scheduler refuses a job that no nodes could run. So if one that it accepted fits nowhere by our rules,
        one of them does not apply (`--spread-job` crosses networks, say). Were that rule followed all the same,
        nothing would boot, and the job would wait for ever.
        """
        any_reservation = not shape.reservation or shape.may_leave_reservation
        if any_reservation:
            node_classes = constraints.allowed_but_for_reservations(shape, self._node_classes)
        else:
            node_classes = self.allowed(shape)

        demands = [
            demand_of(shape),
            Demand(shape, more_nodes_than_devices=True),
            Demand(replace(shape, layout=None)),
        ]
        if shape.is_estimate:
            demands.append(Demand(replace(shape, max_nodes=0)))
        demands.append(Demand(shape, lenient=True))
        for demand in demands:
            for within_network in (True, False) if self._networks else (False,):
                match = _Match(demand, node_classes, within_network, any_reservation)
                if match.could_hold_the_job():
                    return match
        return None


class _Match:
    """Which of some node classes fit a demand, and the groups of them that one job may combine."""

    __slots__ = ("demand", "fits", "groups", "required", "within_network")

    def __init__(
        self,
        demand: Demand,
        node_classes: list[NodeClass],
        within_network: bool,
        any_reservation: bool = False,
    ) -> None:
        self.demand = demand
        self.within_network = within_network
        self.required: list[NodeClass] = []
        required_names = set(demand.shape.required)
        if required_names:
            self.required = [each for each in node_classes if each.first_name in required_names]
            if len(required_names) >= demand.max_nodes:
                node_classes = self.required
        self.fits = _fits(demand, node_classes)
        self.groups = [group for group in self._split(any_reservation) if group]
        if required_names:
            self.groups = [group for group in self.groups if _has_nodes(group, required_names)]

    def _split(self, any_reservation: bool) -> list[constraints.Group]:
        demand, fitting = self.demand, list(self.fits)
        if demand.max_nodes == 1:
            return [fitting]
        groups = constraints.split_by_partition_and_features(demand.shape, fitting)
        if not any_reservation:
            groups = constraints.split_by_reservation(demand.shape, groups)
        if self.within_network:
            groups = constraints.split_by_network(demand.min_nodes, groups)
        return groups

    def could_hold_the_job(self) -> bool:
        """If all the nodes were up and empty."""
        if self.demand.max_nodes == 1:
            return bool(self.groups)
        return any(map(self._group_could_hold_the_job, self.groups))

    def _group_could_hold_the_job(self, group: constraints.Group) -> bool:
        demand, fits = self.demand, self.fits
        if count_nodes([each for each in group if fits[each].even_need]) >= demand.max_nodes:
            return True
        max_loads = {node_class: fits[node_class].max_load(node_class.whole) for node_class in group}
        unplaced, nodes = demand.total_load, 0
        for node_class in sorted(group, key=lambda each: devices_first(max_loads[each]), reverse=True):
            count = min(len(node_class.offers), demand.max_nodes - nodes)
            unplaced = minus(unplaced, max_loads[node_class], count)
            nodes += count
        return nodes >= demand.min_nodes and is_all_placed(unplaced)


def _fits(demand: Demand, node_classes: list[NodeClass]) -> dict[NodeClass, Fit]:
    demand = demand.unrestricted or demand  # A budget or a wide job makes many shapes that fit a node alike.
    fits = {}
    for node_class in node_classes:
        if fit := fit_of(demand, node_class.capacity):
            fits[node_class] = fit
    return fits


def _has_nodes(group: constraints.Group, names: set[str]) -> bool:
    return names.issubset(node_class.first_name for node_class in group)
