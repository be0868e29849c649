"""Warns of machines that stay on, without work, for longer than any setting asks."""

from nodeops import hostlist
from nodeops.durations import duration
from nodeops.lifecycle import State
from nodeops.plan.draft import Draft

_PATIENCE = 3600


def report_waste(draft: Draft) -> None:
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
            if record.state is not idle or draft.stay_reason(record):
                unused.append(record.name)
                price += pool.price_per_hour
            elif job := draft.in_places.get(record.name):
                in_places.setdefault(job, []).append(pool.price_per_hour)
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
