import pytest
from msgspec.structs import replace

from nodeops.model import Hardware, Network, Queue, SchedulerNode
from nodeops.packing.classify.node_classes import classify_nodes
from nodeops.packing.headroom import Headroom
from nodeops.packing.interface import Offer, Tier

OTHER_VALUES = {"name": "a1", "hardware": Hardware(cpus=2), "weight": 2, "network": Network("switch")}


@pytest.mark.parametrize("field", SchedulerNode.__struct_fields__)
def test_nodes_share_a_class_exactly_if_they_are_of_one_kind(field):
    """The planner offers only some of the nodes of one `kind`, which is safe only while the two agree."""
    node = SchedulerNode("a0")
    other = replace(node, **{field: OTHER_VALUES.get(field, ("other",))})
    classes = classify_nodes([Offer(each, None, Tier.ON) for each in (node, other)], Queue(), Headroom({}))
    assert (len(classes) == 1) == (node.kind == other.kind)
