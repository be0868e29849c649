"""Learns the pools' forecasts from a history of jobs, so that they need not start from nothing."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nodeops.model import BootTime, Forecast, SchedulerNode, Shape, SizeClass
from nodeops.plan.forecast.learning import Learner
from nodeops.plan.forecast.new_jobs import Change
from nodeops.plan.forecast.pool_choice import NO_POOL, Credit, PoolChooser
from nodeops.plan.forecast.rates import SIGNALS, USUAL
from nodeops.plan.forecast.update import hardware_by_pool
from nodeops.settings import Settings


class PastJob(NamedTuple):
    line: int  # of the file
    arrived_at: float
    started_at: float
    ended_at: float
    shape: Shape


class Primed(NamedTuple):
    forecasts: dict[str, Forecast]  # of the pools that have a forecast and got a job
    jobs: Counter[str]  # by pool, or NO_POOL
    unfit_lines: list[int]  # of the jobs that no node could run


def learn_from_history(
    jobs: Sequence[PastJob],
    settings: Settings,
    nodes: Mapping[str, SchedulerNode],
    boot_times: Mapping[str, BootTime],
    now: float,
) -> Primed:
    """There must be a job, and none may arrive after `now`. They are replayed on the cluster as it is today."""
    learners = {}
    for name, pool in settings.pools.items():
        if pool.has_forecast:
            boot_time = boot_times.get(name) or BootTime(pool.boot_time)
            learners[name] = Learner(Forecast(), boot_time.mean, len(pool.nodes), settings.zone)
    room = {name: pool.effective_max_nodes for name, pool in settings.pools.items()}
    room[NO_POOL] = sum(node.up and name not in settings.pool_of for name, node in nodes.items())
    chooser = PoolChooser(
        settings, hardware_by_pool(settings, nodes, sorted(nodes.keys() - settings.pool_of.keys())), room
    )

    primed = Primed({}, Counter(), [])
    under_way: dict[int, Credit] = {}
    last_arrival = max(job.arrived_at for job in jobs)
    for time, change, index in _events(jobs, last_arrival):
        job = jobs[index]
        if change is Change.ARRIVED:
            if credit := chooser.take_room(job.shape):
                under_way[index] = credit
                primed.jobs[credit.pool] += 1
                if learner := learners.get(credit.pool):
                    learner.arrived(time, credit.size)
            else:
                primed.unfit_lines.append(job.line)
        elif credit := under_way.pop(index, None):
            chooser.return_room(credit)
            if learner := learners.get(credit.pool):
                learner.freed(credit.size.total)
                learner.ended(time, credit.size, time - job.started_at)

    for name, learner in learners.items():
        if learner.forecast.classes:
            primed.forecasts[name] = _brought_forward(learner.forecast, last_arrival, now)
    return primed


def _events(jobs: Sequence[PastJob], until: float) -> list[tuple[float, Change, int]]:
    events = [(job.arrived_at, Change.ARRIVED, index) for index, job in enumerate(jobs)]
    events += [(job.ended_at, Change.ENDED, index) for index, job in enumerate(jobs) if job.ended_at <= until]
    return sorted(events)


def _brought_forward(forecast: Forecast, history_ends_at: float, now: float) -> Forecast:
    """Nothing is known of the time since the history ends, so it must not count as a time without jobs.

    The jobs that were under way then are left out: the live forecast would never see them start or end.
    """
    classes = {key: _class_now(each, history_ends_at, now) for key, each in forecast.classes.items()}
    return Forecast(classes=classes, bursts_by_hour=forecast.bursts_by_hour, burst_at=now)


def _class_now(size_class: SizeClass, history_ends_at: float, now: float) -> SizeClass:
    """The usual rate stays as the history left it. But a job that ended last month is no sign of another today."""
    signals = {}
    for name, signal in size_class.signals.items():
        age = (history_ends_at if name == USUAL else now) - size_class.at
        signals[name] = replace(signal, recent=signal.recent * math.exp(-age / SIGNALS[name].seconds))
    return replace(size_class, signals=signals, at=now)
