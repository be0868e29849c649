"""Warns of machines that stay on, without work, for longer than any setting asks."""

from nodeops import hostlist
from nodeops.durations import duration
from nodeops.lifecycle import State
from nodeops.plan.draft import Draft

_PATIENCE = 3600


def report_waste(draft: Draft) -> None:
    unused, undrained, price = [], [], 0.0
    pools, idle = draft.settings.pools, State.IDLE
    settled_idle = [draft.records[name] for name, state in draft.settled.items() if state is idle]
    for record, node, pool in (
        *draft.unsettled(),
        *((record, draft.nodes[record.name], pools[record.pool]) for record in settled_idle),
    ):
        if record.life is None or draft.now <= record.deadline or node.busy:
            continue
        if record.state is State.DRAINING and record.deadline:
            undrained.append(record.name)
        elif (
            pool.price_per_hour
            and not record.shutdown
            and draft.now > record.since + pool.idle_timeout + _PATIENCE
            and (
                record.state is not State.IDLE or record.name in draft.in_places or draft.stay_reason(record)
            )
        ):
            unused.append(record.name)
            price += pool.price_per_hour
    if unused:
        text = f"{hostlist.fold(unused)} cost {price:g} an hour and ran no job for over {duration(_PATIENCE)}"
        draft.alert("waste", f"{text}; `nodeops why NODE` says what keeps each")
    if undrained:
        text = f"{hostlist.fold(undrained)} are empty but still draining after stop_timeout"
        draft.alert("drain", f"{text}; see the workers' logs")
