import pytest
from msgspec.structs import replace

from nodeops.model.lifecycle import IllegalMove, State
from nodeops.plan.observe.steadiness import mark_steady_nodes
from nodeops.plan.state.cluster import Cluster
from tests.plan.scene import Scene


def test_a_pass_cannot_change_a_state_behind_the_table_of_moves():
    scene = Scene().stopping("a0")
    with pytest.raises(IllegalMove):
        Cluster(scene.snapshot(), scene.settings, scene.now).put(replace(scene["a0"], state=State.IDLE))


def test_a_job_keeps_its_node_when_that_stops_being_steady_in_mid_pass():
    scene = Scene().busy("a0 a1")
    cluster = Cluster(scene.snapshot(), scene.settings, scene.now)
    mark_steady_nodes(cluster)
    assert len(cluster.records_given_to("running")) == 2
    cluster.put(scene["a0"].but(reason="changed"))
    assert len(cluster.records_given_to("running")) == 2
