"""Checks on every plan that the tests make. Each is of a way to save time, which must change no decision."""

from msgspec.structs import replace

from nodeops.plan import plan
from nodeops.plan.state.steady_nodes import SteadyNodes

_A_MOMENT = 0.01
_A_MONTH = 30 * 24 * 3600


class NeverSteady(SteadyNodes):
    def add(self, by_pool):
        pass


def plan_both_ways(snapshot, settings, now, steady=None):
    """With and without skipping the steady nodes."""
    quick = plan(snapshot, settings, now, steady)
    thorough = plan(snapshot, settings, now, NeverSteady(settings))
    different = [name for name in quick.__struct_fields__ if getattr(quick, name) != getattr(thorough, name)]
    if quick.next_change_at != thorough.next_change_at:
        different.append("next_change_at")
    assert not different, (
        f"skipping steady nodes changes the plan's {', '.join(different)};"
        " a rule that can act on such a node, or waits to, must loop over `Cluster.managed_nodes`"
    )
    check_next_change(snapshot, settings, now, quick)
    return quick


def check_next_change(snapshot, settings, now, decided):
    """A pass just before `next_change_at`, on reads that are as fresh and show the same, must find nothing to do."""
    if decided.waiting and decided.summary.budgets:
        return  # when a job comes to fit a budget is not worked out, but looked at every quarter of an hour
    # Some timers go by the time of a read, and a read can begin after the pass has looked at the clock.
    latest = max([now, *(poll.read_at for poll in snapshot.polls.values())])
    seconds = min(decided.next_change_at - latest, _A_MONTH) - _A_MOMENT
    if seconds <= 0:
        return
    later = plan(_after(snapshot, settings, decided, seconds), settings, now + seconds)
    before, after = _timed_exactly(decided.planner_state), _timed_exactly(later.planner_state)
    news = [f"{move.new.name} is changed ({move.new.state}: {move.new.reason})" for move in later.moves]
    news += [
        f"`{name}` changes"
        for name in after.__struct_fields__
        if getattr(before, name) != getattr(after, name)
    ]
    news += [f"the plan has `{name}`" for name in ("events", "cancel", "strays") if getattr(later, name)]
    assert not news, (
        f"`next_change_at` is {decided.next_change_at - now:,.0f} s away, but after {seconds:,.2f} s"
        f" {'; '.join(news)}. A rule that waits must call `cluster.look_again_at`"
    )


def _timed_exactly(planner_state):
    """A budget's reservations may be a minute late, which their slack pays for."""
    return replace(
        planner_state, reserved=tuple(each for each in planner_state.reserved if not each.for_budget)
    )


def _after(snapshot, settings, decided, seconds):
    return replace(
        snapshot,
        records=snapshot.records | {move.new.name: move.new for move in decided.moves},
        planner_state=decided.planner_state,
        spending=snapshot.spending and _spending_after(snapshot.spending, settings, decided, seconds),
        polls={name: replace(poll, read_at=poll.read_at + seconds) for name, poll in snapshot.polls.items()},
    )


def _spending_after(spending, settings, decided, seconds):
    """The machines that are on go on costing money."""
    by_budget = {}
    for name, spent in spending.by_budget.items():
        pools = filter(settings.budgets[name].covers, decided.summary.pools)
        price = sum(decided.summary.pools[pool].price_per_hour for pool in pools)
        by_budget[name] = replace(spent, in_period=spent.in_period + price * seconds / 3600)
    return replace(spending, at=spending.at + seconds, by_budget=by_budget)
