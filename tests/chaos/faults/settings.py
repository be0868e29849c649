"""An administrator saves the settings file while nodeops runs. That counts once both hosts have taken it."""

from tests.chaos.pools import AUTO_POOLS, BUSY_POOLS, POOLS
from tests.chaos.settings import BUDGET

_WAIT_SECONDS = 10
_POLICY = {
    **{f"pools.{name}.idle_timeout": (1, 2, 4, "auto") for name in ("cloud", "saver")},
    "pools.rack.idle_timeout": (1, 2, 4),
    **{f"pools.{name}.spare_nodes": (0, 0, 0, 1) for name in BUSY_POOLS},
    **{f"pools.{name}.min_nodes": (0, 1) for name in AUTO_POOLS},
    **{f"pools.{name}.wait_weight": (0, 1, 100) for name in AUTO_POOLS},
    "pools.paid.min_nodes": (0, 1),
    "policy.keep_places": (True, False),
    "scheduler.explain_waits": (True, False),
}
# With these, nothing is a reason for a machine to stay on.
LETTING_GO = {
    f"pools.{name}.{key}": value
    for name, pool in POOLS.items()
    for key, value in {"idle_timeout": 1, "spare_nodes": 0, "min_nodes": 0}.items()
}


def _change(site, key, value):
    if site.settings.history[key] and site.settings.value(key) == value:
        return False
    site.settings.change({key: value})
    return site.within(_WAIT_SECONDS, site.settings.are_in_force, 0.2)


def change_policy(site, rng):
    key = rng.choice(list(_POLICY))
    return _change(site, key, rng.choice(_POLICY[key]))


def change_max_nodes(site, rng):
    """Two stays the least, for the jobs that need two nodes."""
    key = "pools.cloud.max_nodes"
    return _change(site, key, 2 if site.settings.value(key) == 3 else 3)


def change_launch(site, rng):
    """Which begins a roll-out."""
    name = rng.choice(("cloud", "saver", *AUTO_POOLS))
    key = f"pools.{name}.launch"
    other = next(each for each in site.cloud.types if each != site.settings.value(key)["instance_type"])
    return _change(site, key, site.cloud.launch_settings(other, spot=True))


def cut_budget(site, rng):
    """For a moment it is below what is spent, so its busy machines are drained."""
    with site.settings.editing:
        amount = site.settings.value(BUDGET)
        try:
            struck = _change(site, BUDGET, 0.001)
            site.pause(rng.uniform(1, 4))
            return struck
        finally:
            site.settings.change({BUDGET: amount})


def save_bad_settings(site, rng):
    """On one host. It counts once a process there has refused the file."""
    host, file = rng.choice(list(site.settings.files.items()))
    logs = [process.log for process in site.service.processes if process.host == host]

    def refusals():
        return sum(log.read_bytes().count(b"the last good settings stay in force") for log in logs)

    with site.settings.editing:
        good, before = file.read_text(), refusals()
        # Each must be bad for a process that starts just now, too. Another valid name for the cluster would not be.
        file.write_text(rng.choice((good[:-20], f"{good}no_such_key = 1\n", good.replace('"lab"', '"l/b"'))))
        try:
            return site.within(_WAIT_SECONDS, lambda: refusals() > before, 0.5)
        finally:
            file.write_text(good)
