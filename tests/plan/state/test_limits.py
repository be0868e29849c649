import pytest

from tests.plan.scene import Scene, jobs

SIZES = {"s": {"price_per_hour": 1}, "b": {"price_per_hour": 2}}


@pytest.mark.parametrize(
    ("pools", "limits", "boots"),
    [
        ("sssb", {"max_nodes": 4}, {"s": 3, "b": 1}),
        ("ssbs", {"max_nodes": 3}, {"s": 2, "b": 1}),
        ("sssb", {"max_nodes": 3}, {"s": 3}),
        ("sssb", {"max_price_per_hour": 4}, {"s": 3}),
    ],
)
def test_a_limit_is_spent_in_priority_order(pools, limits, boots):
    assert Scene(limits=limits, **SIZES).run([jobs(on=pool)[0] for pool in pools]).boots == boots


@pytest.mark.parametrize(
    ("pool", "limits", "limit"),
    [
        ({"max_nodes": 2}, {}, "max_nodes 2 of pool gpu"),
        ({}, {"max_nodes": 2}, "max_nodes 2"),
        ({}, {"max_price_per_hour": 50.5}, "max_price_per_hour 50.5"),
    ],
)
def test_a_job_gets_all_its_nodes_or_none_and_the_limit_is_named(pool, limits, limit):
    scene = Scene(gpu={"price_per_hour": 20} | pool, limits=limits).busy("gpu0").run(jobs(nodes=2))
    assert (scene.boots, scene.why("j0")) == ({}, f"needs 2 of gpu; {limit} leaves room for 1")


@pytest.mark.parametrize("state", ["booting", "busy", "dead", "stopping"])
def test_every_machine_counts_toward_the_limits(state):
    for most, boots in ((1, {}), (2, {"b": 1})):
        scene = Scene(limits={"max_nodes": most}, **SIZES)
        assert getattr(scene, state)("s0").run(jobs(on="b")).boots == boots


@pytest.mark.parametrize(
    ("pool", "limits"), [({"max_nodes": 2}, {}), ({}, {"max_nodes": 2}), ({}, {"max_price_per_hour": 2})]
)
def test_a_node_that_is_up_counts_although_no_record_or_list_has_its_machine(pool, limits):
    scene = Scene(a={"price_per_hour": 1} | pool, limits=limits).join("a0")
    scene.node("a0", allocated=True, used_cpus=1)
    assert scene.run(jobs(3)).boots == {"a": 1}


def test_a_node_that_is_up_only_since_the_scheduler_has_yet_to_miss_its_last_machine_does_not_count():
    scene = Scene(a={"max_nodes": 1}).join("a0").node("a0", drained=True, admin_action="new disk")
    scene.record("a0", old_registration=scene.nodes["a0"].registration)
    assert scene.run(jobs()).boots == {"a": 1}
