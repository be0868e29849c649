"""On a large pool, the packing gets only the nodes that could matter to the queue. That must make no difference."""

import random

import pytest

from nodeops.packing.interface import Tier
from nodeops.plan import plan
from nodeops.plan.resize import scaler
from nodeops.plan.resize.offers import make_offers, make_offers_for
from nodeops.simulate import managed
from nodeops.simulate.managed import Managed
from nodeops.simulate.site import requests_of
from nodeops.simulate.trace import Resources, Trace, TracedJob
from tests.plan.both_ways import NeverSteady
from tests.simulate.sites import settings_of

LARGE = {"size": 300}
SITES = {
    "plain": {"pools": {"a": LARGE}},
    "shared nodes": {"pools": {"a": LARGE | {"cpus": 4}}},
    "max_nodes": {"pools": {"a": LARGE | {"max_nodes": 70}}},
    "price limit": {
        "pools": {"a": LARGE, "b": {"size": 3, "cpus": 4, "gpus": 2, "price_per_hour": 5.0}},
        "limits": {"max_price_per_hour": 130.0},
    },
    "a small, cheap pool": {"pools": {"a": LARGE, "b": {"size": 4, "price_per_hour": 0.5}}},
}


@pytest.mark.parametrize("site", SITES)
def test_each_plan_is_the_one_that_all_the_nodes_would_give(site, monkeypatch):
    settings, chance = settings_of(**SITES[site], poll_interval=30), random.Random(site)
    traced = [
        TracedJob(
            line,
            line * 60 + chance.randrange(60),
            chance.choice((100, 400, 1500)),
            chance.choice((1, 1, 3) if line < 6 else (1, 3, 12, 30)),
            resources=Resources(gpus=int(site == "price limit" and line % 5 == 0)),
        )
        for line in range(25)
    ]
    tiers_left_out = set()

    def noting_what_is_left_out(queue, cluster, pools, headroom):
        offers = make_offers_for(queue, cluster, pools, headroom)
        tiers_left_out.update(offer.tier for offer in set(make_offers(cluster, pools)) - set(offers))
        return offers

    def plan_with_and_without(snapshot, settings, now, steady):
        monkeypatch.setattr(
            scaler, "make_offers_for", lambda _, cluster, pools, __: make_offers(cluster, pools)
        )
        with_all = plan(snapshot, settings, now, NeverSteady(settings))
        monkeypatch.setattr(scaler, "make_offers_for", noting_what_is_left_out)
        assert plan(snapshot, settings, now, steady) == with_all
        return with_all

    monkeypatch.setattr(managed, "plan", plan_with_and_without)
    figures = Managed(settings, 70).run(requests_of(Trace(traced), settings))

    assert not figures.never_started
    assert tiers_left_out == {Tier.OFF, Tier.ON}
