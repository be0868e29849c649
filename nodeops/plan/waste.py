"""Warns of machines that stay on, without work, for longer than any setting asks."""

from collections.abc import Container

from nodeops import hostlist
from nodeops.durations import duration
from nodeops.lifecycle import State
from nodeops.plan.draft import Draft

_PATIENCE = 3600


def report_waste(draft: Draft, for_waiting_jobs: Container[str]) -> None:
    unused, undrained, price = [], [], 0.0
    records, pools, idle = draft.records, draft.settings.pools, State.IDLE
    overdue = [
        (record, draft.nodes[name], pools[record.pool])
        for name, state in draft.settled.items()
        if state is idle and draft.now > (record := records[name]).since + _PATIENCE
    ]
    in_places: dict[str, list[float]] = {}  # job -> the prices of the unused nodes that keep its place
    for record, node, pool in (*draft.unsettled(), *overdue):
        if record.life is None or draft.now <= record.deadline or node.busy:
            continue
        if record.state is State.DRAINING and record.deadline:
            undrained.append(record.name)
        elif (
            pool.price_per_hour
            and not record.shutdown
            and draft.now > record.since + pool.idle_timeout + _PATIENCE
        ):
            is_kept = record.state is not idle or draft.stay_reason(record)
            if not is_kept and (job := draft.in_places.get(record.name)):
                in_places.setdefault(job, []).append(pool.price_per_hour)
            elif is_kept or _is_kept_by_jobs_that_come_and_go(draft, record.name, for_waiting_jobs):
                unused.append(record.name)
                price += pool.price_per_hour
    for job, prices in in_places.items():
        text = f"the nodes that keep the place of job {job} cost {sum(prices):g} an hour"
        draft.alert(
            "waste", f"{text} and ran no job for over {duration(_PATIENCE)}; hold the job to let them go"
        )
    if unused:
        text = f"{hostlist.fold(unused)} cost {price:g} an hour and ran no job for over {duration(_PATIENCE)}"
        draft.alert("waste", f"{text}; `nodeops why NODE` says what keeps each")
    if undrained:
        text = f"{hostlist.fold(undrained)} are empty but still draining after stop_timeout"
        draft.alert("drain", f"{text}; see the workers' logs")


def _is_kept_by_jobs_that_come_and_go(draft: Draft, name: str, for_waiting_jobs: Container[str]) -> bool:
    """Each is cancelled before it counts as stuck. A minimum or a spare is idle on purpose."""
    pool = draft.settings.pools[draft.records[name].pool]
    ran_lately = draft.now <= draft.nodes[name].last_busy + pool.idle_timeout + _PATIENCE
    return name in for_waiting_jobs and not (ran_lately or pool.min_nodes or pool.spare_nodes)
