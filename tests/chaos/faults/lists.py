"""A provider's list of machines is wrong, although it does not fail."""

from tests.chaos.pools import LIST_LAG, POOL_OF

_WAIT_SECONDS = 8  # for a list to come along


def _cloud_leaves_out(site, rng, nodes):
    """From one list, or from two in a row."""
    cloud = site.cloud
    before, lists = cloud.struck["lagging"], rng.choice((1, 1, 2))
    cloud.unlisted = set(nodes)
    try:
        site.within(_WAIT_SECONDS, lambda: cloud.struck["lagging"] >= before + lists, 0.05)
    finally:
        cloud.unlisted = set()
    return cloud.struck["lagging"] > before


def _switch_prints(site, how):
    with site.traps.set(how, "providers list *") as trap:
        site.within(_WAIT_SECONDS, trap.sprung)
        return trap.has_withheld_output()


def blank_list(site, rng):
    return _cloud_leaves_out(site, rng, POOL_OF) if rng.random() < 0.6 else _switch_prints(site, "blank")


def partial_list(site, rng):
    if rng.random() < 0.6 and len(on := site.cloud.nodes()) > 1:
        return _cloud_leaves_out(site, rng, rng.sample(on, rng.randrange(1, len(on))))
    return _switch_prints(site, "partial")


def lagging_list(site, rng):
    cloud = site.cloud
    before, cloud.list_lag = cloud.struck["lagging"], LIST_LAG - 0.5
    try:
        struck = site.within(_WAIT_SECONDS, lambda: cloud.struck["lagging"] > before)
        site.pause(cloud.list_lag if struck else 0)
        return struck
    finally:
        cloud.list_lag = 0
