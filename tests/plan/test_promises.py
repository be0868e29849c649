"""Random clusters, queues, wishes and faults. The world itself checks the promises at every pass and call."""

import random

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from nodeops.lifecycle import State
from nodeops.model import SCHEDULER, FailureKind
from tests.plan.scene import HOUR, PROVIDER, Cloud, Rack
from tests.plan.world.world import World

seeded = settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
TROUBLES = [*FailureKind, "bad image", None, None]
WISHES = ["shut_down", "cancel", "hold", "release", "start", "recycle", "blacklist"]


def random_world(dice, keeping):
    pools = {
        name: {
            "size": 4,
            "cpus": dice.choice([1, 2, 4]),
            "price_per_hour": dice.choice([0, 1, 2, 3]),
            "max_nodes": dice.choice([2, 3, 4]),
            "min_nodes": dice.choice([0, 0, 1]) * keeping,
            "spare_nodes": dice.choice([0, 0, 1, 2]) * keeping,
            "idle_timeout": dice.choice([0, 60, 240]),
            "shutdown_windows": dice.choice([None, None, [2, 2]]),
            "boot_timeout": 180,
            "stop_timeout": 120,
        }
        for name in "abc"[: dice.randint(1, 3)]
    }
    limits = {"max_nodes": dice.choice([None, 2, 3, 5]), "max_price_per_hour": dice.choice([None, 4, 7])}
    provider, can_list = dice.choice([(Cloud, True), (Cloud, True), (Rack, True), (Rack, False)])
    return World(pools, provider, limits, can_list)


def submit(world, dice, seconds):
    pool = dice.choice(["", *world.settings.pools])
    for _ in range(dice.randint(1, 3)):
        world.submit(dice.choice([1, 1, 2, 4]), dice.choice([1, 1, 1, 2, 3]), pool, seconds)


def disturb(world, dice):
    name = dice.choice(list(world.scheduler.nodes))
    machine = dice.choice([*world.provider.alive] or [None])
    match dice.choice(
        ["jobs", "jobs", "jobs", "wish", "wish", "pause", "claim", "trouble", "read", "death", "redis"]
    ):
        case "jobs":
            submit(world, dice, dice.choice([15, 60, 300]))
        case "wish":
            getattr(world.requests, dice.choice(WISHES))([dice.choice([name, machine or name])])
        case "pause":
            dice.choice([world.requests.pause, world.requests.resume, world.requests.resume])()
        case "claim":
            world.scheduler.set(name, drained=True, claim="mine", ours="", fault="")
        case "trouble":
            # Without a list, a hung server that ignores its stop cannot be told from one that is off.
            world.provider.trouble = dice.choice(TROUBLES + ["won't stop"] * 2 * world.can_list)
        # Without a list, nothing would remember a server that is still booting.
        case "redis" if world.can_list and dice.random() < 0.3:
            world.lose_redis()
        case "read":
            world.unreadable = dice.choice([SCHEDULER, PROVIDER, None, None])
        case "death" if world.provider.daemons.get(machine):
            provider = world.provider
            dice.choice([provider.preempt, provider.alive.pop, provider.daemons.pop])(machine)


def storm(world, dice):
    world.fate = lambda: dice.choice(["done"] * 5 + ["lost", "late", "twice"])
    for _ in range(30):
        disturb(world, dice)
        world.run(dice.choice([15, 15, 30, 90]))


def calm(world):
    world.fate, world.unreadable, world.provider.trouble = lambda: "done", None, None
    names = list(world.scheduler.nodes)
    for name, node in world.scheduler.nodes.items():
        if node.claim:
            up = bool(world.provider.daemon(name))
            world.scheduler.set(name, claim="", drained=False, up=up, down=not up)
            if not up:
                world.scheduler.requeue(name)
    world.requests.resume()
    world.requests.release(names)
    world.requests.unblacklist(names)


def is_empty(world):
    records, scheduler = world.store.records.values(), world.scheduler
    hopeless = {job for wait in world.plan.waiting if "can never run" in wait.reason for job in wait.jobs}
    return (
        not (world.provider.alive or scheduler.running or scheduler.pending.keys() - hopeless)
        and all(record.state is State.OFF and not record.work for record in records)
        and all(node.down and node.ours == "off" for node in scheduler.nodes.values())
    )


def story(world):
    events = [f"{event.time:.0f} {event.node} {event.new}: {event.reason}" for event in world.events[-25:]]
    return "\n".join(
        [*events, str(world.plan.waiting), str(world.plan.notes), str(world.plan.summary.alerts)]
    )


@seeded
@given(st.integers(0, 2**32))
def test_after_any_storm_every_possible_job_runs_and_the_cluster_empties(seed):
    dice = random.Random(seed)
    world = random_world(dice, keeping=False)
    storm(world, dice)
    calm(world)

    def is_over():
        # The operator answers the alarm, as it asks.
        for name, note in world.plan.notes.items():
            if "too many look dead" in note:
                world.requests.shut_down([name])
        return is_empty(world)

    assert world.run(8 * HOUR, until=is_over), story(world)


@seeded
@given(st.integers(0, 2**32))
def test_a_steady_queue_reaches_a_steady_fleet(seed):
    dice = random.Random(seed)
    world = random_world(dice, keeping=True)
    for seconds in (30, 30, 1e9, 1e9, 1e9):
        submit(world, dice, seconds)
        world.run(dice.choice([0, 15, 120]))
    world.run(HOUR // 2)
    settled = len(world.events)
    world.run(HOUR // 4)
    assert len(world.events) == settled, story(world)
    assert not [job for job, watch in world.store.memory.jobs.items() if watch.stuck], story(world)
    assert not world.store.memory.unused_boots, story(world)


@seeded
@given(st.integers(0, 2**32))
def test_with_nothing_amiss_a_queue_that_only_waits_boots_no_node_twice(seed):
    dice = random.Random(seed)
    world = random_world(dice, keeping=False)
    for _ in range(3):
        submit(world, dice, 1e9)
    world.run(HOUR // 4)
    boots = [event.node for event in world.events if event.new is State.BOOTING]
    assert len(boots) == len(set(boots)), story(world)
    assert all(world.scheduler.nodes[name].jobs for name in world.provider.alive), story(world)


def with_hidden_needs(world, dice):
    """Some jobs, each of which needs more nodes than it shows, or only those of one pool."""
    needs = {}
    for _ in range(dice.randint(1, 4)):
        nodes = dice.choice([1, 1, 2])
        job = world.submit(nodes=nodes, seconds=dice.choice([15, 300]), owner=dice.choice("xy"))
        pool = dice.choice(list(world.settings.pools))
        needs[job] = dice.choice([(nodes, ""), (nodes + 1, ""), (nodes * 2, ""), (nodes, pool)])

    def choose(job, shape, nodes):
        count, pool = needs[job]
        nodes = [node for node in nodes if node.name.startswith(pool)]
        return nodes[:count] if len(nodes) >= count else None

    world.scheduler.choose = choose


@seeded
@given(st.integers(0, 2**32))
def test_a_job_that_would_run_with_all_nodes_up_runs_although_the_packing_is_wrong(seed):
    dice = random.Random(seed)
    pools = {
        name: {
            "size": dice.choice([4, 12]),
            "cpus": dice.choice([1, 2]),
            "price_per_hour": dice.choice([1, 2]),
        }
        | {"idle_timeout": dice.choice([0, 60, 240])}
        for name in "abc"[: dice.randint(1, 3)]
    }
    world = World(pools, Cloud, {"max_nodes": dice.choice([None, 4, 6])})
    with_hidden_needs(world, dice)
    assert world.run(3 * HOUR, until=lambda: is_empty(world)), story(world)
