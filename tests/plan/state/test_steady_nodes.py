"""Which nodes a pass may skip. Every Scene, and tests/fuzz, check that skipping them changes no plan."""

import pytest

from nodeops.model.lifecycle import State
from nodeops.plan import planner
from nodeops.plan.observe.steadiness import mark_steady_nodes
from nodeops.plan.state.cluster import Cluster
from tests.plan.scene import Scene


def test_parked_and_working_nodes_are_steady_and_no_others():
    scene = Scene(a={"size": 6}).idle("a1").busy("a2").booting("a3").dead("a4").draining("a5")
    cluster = Cluster(scene.snapshot(), scene.settings, scene.now)
    mark_steady_nodes(cluster)
    steady = cluster.steady.pools["a"]
    assert (list(steady.off), list(steady.idle), list(steady.busy)) == (["a0"], ["a1"], ["a2"])
    assert cluster.steady.others() == ["a3", "a4", "a5"]


def with_a_rule_that_notes_idle_nodes(monkeypatch, loop_over):
    def rule(cluster):
        for record, _, _ in loop_over(cluster):
            if record.state is State.IDLE:
                cluster.messages.note(record.name, "seen by the new rule")

    monkeypatch.setattr(planner, "alert_on_untagged", rule)
    return Scene().idle("a0", age=0)


def test_a_rule_that_wrongly_skips_steady_nodes_fails_any_test_of_the_planner(monkeypatch):
    scene = with_a_rule_that_notes_idle_nodes(monkeypatch, Cluster.managed_nodes_except_steady)
    with pytest.raises(AssertionError, match="skipping steady nodes changes the plan's notes"):
        scene.run()


def test_a_rule_that_loops_over_all_managed_nodes_sees_the_steady_ones(monkeypatch):
    scene = with_a_rule_that_notes_idle_nodes(monkeypatch, Cluster.managed_nodes)
    assert scene.run().why("a0") == "seen by the new rule"
