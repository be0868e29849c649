"""Makes every plan of a story both with and without skipping steady nodes, and counts those that were skipped."""

from contextlib import contextmanager
from unittest.mock import patch

from nodeops.plan import planner
from nodeops.plan.observe.steadiness import mark_steady_nodes
from nodeops.steps import reconcile
from tests.plan.both_ways import plan_both_ways


@contextmanager
def planning_both_ways(reached):
    def counting_steady_nodes(cluster):
        mark_steady_nodes(cluster)
        for name, pool in cluster.settings.pools.items():
            for state in ("off", "idle", "busy"):
                for node in getattr(cluster.steady.pools[name], state):
                    reached[f"steady: {state}"] += 1
                    reached[f"steady: {state}, with a readiness check"] += pool.ready is not None
                    reached[f"steady: {state}, CLOUD"] += cluster.nodes[node].cloud is not None
                    reached[f"steady: {state}, with power saving"] += pool.scheduler_chooses

    with (
        patch.object(reconcile, "plan", plan_both_ways),
        patch.object(planner, "mark_steady_nodes", counting_steady_nodes),
    ):
        yield
