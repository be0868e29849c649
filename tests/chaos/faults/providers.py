"""A call to the cloud or the power switch goes wrong, or the cloud takes a machine back."""

from tests.chaos.pools import POOL_OF, POOLS, TIMEOUT

_WAIT_SECONDS = 8  # for a call to come along
_HANG_SECONDS = (1, 1, 2, TIMEOUT + 0.5)


def _strikes(site, how, arrange):
    before = site.cloud.struck[how]
    try:
        arrange()
        return site.within(_WAIT_SECONDS, lambda: site.cloud.struck[how] > before)
    finally:
        site.cloud.heal()


def cloud_throttles(site, rng):
    def throttle():
        for operation in ("create", "destroy", *rng.choice(((), (), ("list",)))):
            site.cloud.refuse(operation, "throttled", times=1)

    return _strikes(site, "refused", throttle)


def cloud_is_full(site, rng):
    """For new machines. As in EC2, a request that is repeated still gets those that it has made."""
    cloud = site.cloud

    def run_out():
        # Between two requests. In the middle of one, the fake would make a machine and yet refuse, as EC2 never does.
        with cloud.lock:
            if rng.random() < 0.5:
                cloud.quota = len(cloud.instances)
            else:
                cloud.out_of_stock = set(rng.sample(cloud.zones, rng.choice((1, 2))))

    try:
        return _strikes(site, "no room", run_out)
    finally:
        cloud.quota, cloud.out_of_stock = None, set()


def cloud_loses_create_reply(site, rng):
    return _strikes(site, "lost", lambda: site.cloud.lose_reply("create"))


def cloud_loses_other_reply(site, rng):
    return _strikes(site, "lost", lambda: site.cloud.lose_reply(rng.choice(("destroy", "list"))))


def cloud_hangs(site, rng):
    """The calls are carried out in the end, some of them after their caller has given up."""
    before = site.cloud.struck["hung"]
    site.cloud.answering.clear()
    try:
        site.pause(rng.choice(_HANG_SECONDS))
    finally:
        site.cloud.answering.set()
    return site.cloud.struck["hung"] > before


def switch_hangs(site, rng):
    with site.cluster.gates.holding(rng.choice(("start", "stop", "list", "list"))) as gate:
        struck = site.within(_WAIT_SECONDS, gate.caught)
        site.pause(rng.choice(_HANG_SECONDS) if struck else 0)
        return bool(struck)


def switch_loses_reply(site, rng):
    with site.traps.set("lose", "providers st[ao]*") as trap:
        return bool(site.within(_WAIT_SECONDS, trap.sprung))


def preempt(site, rng):
    """With no warning, whether the machine is booting, idle or busy."""
    cloud, nodes = site.cloud, {node for node, pool in POOL_OF.items() if POOLS[pool].spot}
    # Jobs are short, so one chosen at random would seldom be busy.
    if rng.random() < 0.6:
        nodes &= set(site.slurm("squeue", "-h", "-t", "R", "-o", "%N").replace(",", " ").split())
    with cloud.lock:
        if not (spot := [each for each in cloud.instances.values() if each.node in nodes]):
            return False
        machine = rng.choice(spot)
        site.preempted.add(machine.id)
        cloud.end(machine.id, "Server.SpotInstanceTermination: Spot instance termination")
    return True
