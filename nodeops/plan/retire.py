"""Lets go of the nodes that nobody needs."""

from collections.abc import Iterator
from dataclasses import replace

from nodeops.durations import duration
from nodeops.lifecycle import State
from nodeops.model import Cause, NodeRecord
from nodeops.plan.budget import Budget
from nodeops.plan.cover import Cover
from nodeops.plan.draft import Draft
from nodeops.plan.fleet import Fleet
from nodeops.plan.shutdowns import pause_of
from nodeops.plan.windows import is_open
from nodeops.settings import Pool

_SHORTFALLS_TRIED = 20


def recycle_idle(draft: Draft) -> None:
    for record, node, _ in draft.managed():
        if record.recycle and record.state is State.IDLE and not node.busy and not draft.stay_reason(record):
            draft.shut_down(record, Cause.RECYCLE, record.recycle)


def drop_unwanted_boots(fleet: Fleet) -> None:
    draft = fleet.draft
    for name, roll in fleet.rolls.items():
        paused = pause_of(draft.snapshot.pauses, name)
        for node in reversed(list(roll.booting)):
            record = draft.records[node]
            assert record.life is not None
            if record.life.launch or record.life.accepted or record.start_asked_by:
                continue
            if paused or (node not in fleet.kept and roll.on > draft.settings.pools[name].min_nodes):
                draft.switch_off(record, f"its boot was dropped: {paused or 'no longer needed'}")
                del roll.booting[node]


def retire_idle(fleet: Fleet) -> None:
    draft = fleet.draft
    for name, pool in draft.settings.pools.items():
        roll = fleet.rolls[name]
        for record in sorted((draft.records[node] for node in roll.idle), key=lambda record: record.since):
            if reason := _must_stay(fleet, record) or _too_soon(draft, record, pool):
                draft.notes.setdefault(record.name, reason)
            else:
                _retire(fleet, record, f"idle for {duration(pool.idle_timeout)}", timely=True)


def make_room(fleet: Fleet, answer: Cover) -> bool:
    """Retire idle nodes early where a limit is passed, or keeps a job waiting. True if a job waits for that room."""
    trial = _once_stops_end(fleet)
    if not answer.shortfalls and not _excess(trial, {}):
        return False
    for record in _relief(fleet, trial, answer, {}):
        _retire(fleet, record, "a limit is exceeded")
    making_room = False
    for shortfall in answer.shortfalls[:_SHORTFALLS_TRIED]:
        attempt = replace(trial, taken=dict(trial.taken))
        leaving = list(_relief(fleet, attempt, answer, shortfall.boots))
        if _excess(attempt, shortfall.boots):
            continue
        for record in leaving:
            _retire(fleet, record, f"making room under the limits for job {shortfall.job}")
        for pool, count in shortfall.boots.items():
            attempt.take(pool, count)
        trial, making_room = attempt, True
    if making_room:
        fleet.kept.update({node: f"needed for job {use.job}" for node, use in answer.reserved.items()})
    return making_room


def _relief(fleet: Fleet, trial: Budget, answer: Cover, boots: dict[str, int]) -> Iterator[NodeRecord]:
    """The idle nodes, dearest first, whose going brings `boots` within the limits. `trial` counts them as gone."""
    draft = fleet.draft
    excess = _excess(trial, boots)
    for name, pool in sorted(draft.settings.pools.items(), key=lambda each: -each[1].price_per_hour):
        roll = fleet.rolls[name]
        above_minimum = roll.on - pool.min_nodes
        for record in [draft.records[node] for node in roll.idle]:
            if not excess or above_minimum <= 0:
                break
            if record.name in answer.reserved or _must_stay(fleet, record):
                continue
            trial.take(name, -1)
            if (less := _excess(trial, boots)) >= excess:
                trial.take(name)
                break
            excess, above_minimum = less, above_minimum - 1
            yield record


def _excess(budget: Budget, boots: dict[str, int]) -> float:
    """By how much these boots would pass the limits. Only its direction means anything: it mixes units."""
    pools = budget.pools
    over = [boots.get(name, 0) + budget.taken.get(name, 0) - pools[name].room for name in boots or pools]
    spend = sum(count * pools[name].price for name, count in boots.items())
    nodes = budget.nodes + sum(boots.values()) - budget.max_nodes if budget.max_nodes is not None else 0
    money = (
        budget.spend + spend - budget.max_price
        if budget.max_price is not None and (spend or not boots)
        else 0
    )
    return round(sum(max(each, 0) for each in (*over, nodes, money)), 6)


def _once_stops_end(fleet: Fleet) -> Budget:
    draft = fleet.draft
    trial = replace(fleet.budget, taken=dict(fleet.budget.taken))
    for record in draft.records.values():
        leaving = record.shutdown and record.state is not State.BLACKLISTED and record.has_machine
        if (
            leaving
            and record.pool in trial.pools
            and record.name in draft.nodes
            and not draft.nodes[record.name].busy
        ):
            trial.take(record.pool, -1)
    return trial


def _must_stay(fleet: Fleet, record: NodeRecord) -> str | None:
    draft = fleet.draft
    if reason := draft.stay_reason(record) or fleet.kept.get(record.name):
        return reason
    least = draft.settings.pools[record.pool].min_nodes
    if fleet.rolls[record.pool].on <= least:
        return f"min_nodes is {least}"
    return "waiting for a newer read of the scheduler" if draft.read_at <= record.written_at else None


def _too_soon(draft: Draft, record: NodeRecord, pool: Pool) -> str | None:
    assert record.life is not None
    # A short job can come and go between two polls. An adopted node may have been idle since before that.
    idle_since = max(record.since, min(draft.nodes[record.name].last_busy, draft.now))
    if draft.now < idle_since + pool.idle_timeout:
        return f"idle for less than {duration(pool.idle_timeout)}"
    if not is_open(pool.shutdown_windows, draft.now - record.life.started_at):
        return "its shutdown window is closed"
    return None


def _retire(fleet: Fleet, record: NodeRecord, reason: str, timely: bool = False) -> None:
    fleet.draft.shut_down(record, Cause.IDLE, reason, timely)
    del fleet.rolls[record.pool].idle[record.name]
