"""Sums up each budget, raises its alerts, and says when it could next change a decision."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial

from nodeops.model import AlertKind, BudgetSummary, Wait
from nodeops.model.jobs import NOT_PLANNED
from nodeops.plan.budgets.balance import LOW_SHARE, Balance
from nodeops.plan.budgets.caps import Caps, Refusal, cost_of_a_boot
from nodeops.plan.state.boot_times import lead_time
from nodeops.plan.state.cluster import Cluster

# A job that does not fit may come to fit as the period's end nears, since less of it then falls in this period.
_SECONDS_BETWEEN_LOOKS = 900


def report_budgets(
    cluster: Cluster, balances: Iterable[Balance], held_back_by: Mapping[str, int], jobs_wait: bool
) -> dict[str, BudgetSummary]:
    """`held_back_by` is from `count_held_back`."""
    summaries = {}
    for balance in balances:
        held_back = held_back_by.get(balance.name, 0)
        if balance.spent is None:
            summaries[balance.name] = BudgetSummary(None, None, None, held_back)
            continue
        spent, committed = balance.spent.in_period, balance.committed.this_period
        usual = balance.spent.usual_per_hour * (balance.period.end - cluster.now) / 3600
        forecast = spent + max(committed, usual)
        summaries[balance.name] = BudgetSummary(
            round(spent, 6), round(committed, 6), round(forecast, 6), held_back
        )
        _alert(cluster, balance, spent, forecast)
        if balance.budget.is_a_cap:
            _look_again(cluster, balance, jobs_wait)
    return summaries


def count_held_back(
    cluster: Cluster, caps: Caps, over_budget: Mapping[str, Refusal], never_run: Iterable[str]
) -> Counter[str]:
    """By budget: how many jobs wait for it."""
    if not caps:
        return Counter()
    impossible = set(never_run)
    counts = Counter([refusal.cap.name for job, refusal in over_budget.items() if job not in impossible])
    blocked = cluster.snapshot.scheduler.queue.blocked
    not_planned = sum(
        job not in over_budget for wait in blocked if wait.reason == NOT_PLANNED for job in wait.jobs
    )
    for cap in caps.all:
        if not_planned and _allows_no_boot(cluster, cap):
            counts[cap.name] += not_planned
    return counts


def with_spent_budgets(cluster: Cluster, caps: Caps, waiting: tuple[Wait, ...]) -> tuple[Wait, ...]:
    """OAR plans no job on withheld nodes, and we cannot tell which nodes a job could use. So each is told."""
    spent = [cap.too_little_left for cap in caps.all if _allows_no_boot(cluster, cap)]
    if not spent:
        return waiting
    reason = "; ".join((NOT_PLANNED, *spent))
    return tuple(Wait(wait.jobs, reason) if wait.reason == NOT_PLANNED else wait for wait in waiting)


def _alert(cluster: Cluster, balance: Balance, spent: float, forecast: float) -> None:
    alert, amount = partial(cluster.messages.alert, subject=balance.name), balance.budget.amount
    budget, sums = f"{balance.in_words},", f"{balance.money(spent)} of {balance.money(amount)}"
    outcome = "; its pools take no new jobs until then, unless you raise its amount" * balance.budget.is_a_cap
    if spent >= amount:
        alert(AlertKind.BUDGET_SPENT, f"{budget} is spent: {sums}{outcome}")
        return
    if _allows_no_boot(cluster, balance):
        # A cap stops its machines just short of the amount, so this is its alert at 100%.
        committed = balance.money(balance.committed.this_period)
        text = f"{budget} is spent or committed: {sums}, and running jobs may cost {committed} more{outcome}"
        alert(AlertKind.BUDGET_SPENT, text)
        return
    if spent >= LOW_SHARE * amount:
        alert(AlertKind.BUDGET_LOW, f"{budget} has used {int(100 * spent / amount)}%: {sums}")
    if forecast > amount:
        text = f"{budget} is on course for {balance.money(forecast)}; it has spent {sums}"
        alert(AlertKind.BUDGET_FORECAST, text)


def _allows_no_boot(cluster: Cluster, balance: Balance) -> bool:
    boots = [cost_of_a_boot(cluster, balance, pool) for pool in balance.price_of_pool]
    return balance.budget.is_a_cap and bool(boots) and not any(map(balance.allows, boots))


def _look_again(cluster: Cluster, cap: Balance, jobs_wait: bool) -> None:
    now = cluster.now
    cluster.look_again_at(cap.period.end)
    if jobs_wait:
        cluster.look_again_at(now + _SECONDS_BETWEEN_LOOKS)
    if cap.is_low != (cap.name in cluster.snapshot.planner_state.low_budgets):
        cluster.look_again_at(now)
    for pool in cap.price_of_pool:
        if not cap.allows(cost_of_a_boot(cluster, cap, pool)):
            # From then on, ever less of a boot falls in this period, so it may come to fit.
            cluster.look_again_at(max(cap.period.end - lead_time(cluster, pool) - cap.stop_seconds, now))
    for name in cap.until_a_limit:
        cluster.look_again_at(cap.paid_until[name] - cap.stop_seconds)

    # What is left shrinks by the price of each other machine. Something changes as it passes each of these.
    price = sum(cap.price_of(name) for name in cap.paid_until if name not in cap.until_a_limit)
    price += _price_in_no_pool(cluster, cap)
    thresholds = [
        (1 - LOW_SHARE) * cap.budget.amount,
        *(cost_of_a_boot(cluster, cap, pool).this_period for pool in cap.price_of_pool),
        price * cap.stop_seconds,
        0,
    ]
    below = [each for each in thresholds if each <= cap.left]
    if price and below:
        cluster.look_again_at(now + (cap.left - max(below)) / price)
    # Idle machines are stopped at some poll among these last few; which one depends on their share of the price.
    if 0 <= cap.left < price * cap.stop_seconds:
        cluster.look_again_at(now)


def _price_in_no_pool(cluster: Cluster, cap: Balance) -> float:
    """Per second, of the machines whose nodes have left the settings. They are not committed, yet they are spent."""
    records, pool_of = cluster.records, cluster.settings.pool_of
    if len(records) == len(pool_of):
        return 0
    left = [record for name, record in records.items() if name not in pool_of and record.has_machine]
    return sum(cluster.prices.of_node(record) for record in left if cap.budget.covers(record.pool)) / 3600
