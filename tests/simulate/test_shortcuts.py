"""The passes and nodes that the replay leaves out must make no difference."""

import math
import random

import pytest

from nodeops.model import Job, JobGroup, Queue, Shape
from nodeops.simulate.managed import Managed
from nodeops.simulate.site import requests_of
from nodeops.simulate.timers import poll_after
from nodeops.simulate.trace import Trace, TracedJob
from tests.simulate.sites import settings_of


class EveryPoll(Managed):
    """Gives the planner every node and job at every poll, and lets it do the observing."""

    until = 0

    def next_look(self):
        return self._changed_at if self.now < self.until else math.inf

    def look(self):
        records = dict(self._records)
        self._observe()
        self._records = records
        self._pass()
        self._changed_at = poll_after(self.now, self.settings.poll_interval)

    def _settings_for_pass(self):
        return self.settings

    def _queue(self):
        groups = {}
        for rank, job in enumerate(self.scheduler.waiting):
            shape = Shape(nodes=job.nodes, max_nodes=job.nodes, tasks=job.nodes, cpus_per_task=job.cpus)
            groups.setdefault(shape, []).append(Job(job.id, rank))
        return Queue(tuple(JobGroup((shape,), tuple(jobs)) for shape, jobs in groups.items()))


SITES = {
    "plain": ({"a": {}}, {}),
    "no idle time": ({"a": {"idle_timeout": 0}}, {}),
    "shared nodes": ({"a": {"cpus": 4, "size": 4}}, {}),
    "minimum and spares": ({"a": {"min_nodes": 3, "spare_nodes": 1}}, {}),
    "windows": ({"a": {"shutdown_windows": [12, 2, 1]}}, {}),
    "max_nodes": ({"a": {"max_nodes": 6}}, {}),
    "overall max_nodes": ({"a": {"min_nodes": 1}}, {"max_nodes": 6}),
    "two pools": ({"a": {"size": 4}, "b": {"size": 2, "cpus": 4, "price_per_hour": 3.0}}, {}),
    "price limit": (
        {"a": {"size": 4}, "b": {"size": 2, "cpus": 4, "price_per_hour": 3.0}},
        {"max_price_per_hour": 7.0},
    ),
}


@pytest.mark.parametrize("site", SITES)
def test_the_figures_are_those_of_a_full_pass_at_every_poll(site):
    assert_same_figures(settings_of(*SITES[site], poll_interval=30), random.Random(site))


@pytest.mark.parametrize("seed", [1, 2])
def test_a_site_that_keeps_no_places_is_not_replayed_as_if_it_did(seed):
    settings = settings_of({"a": {}}, poll_interval=30, policy={"keep_places": False})
    assert_same_figures(settings, random.Random(seed))


def assert_same_figures(settings, chance):
    traced = [
        TracedJob(line, chance.randrange(9000), chance.choice((0, 7, 100, 400, 1500)), chance.randint(1, 6))
        for line in range(30)
    ]
    jobs = requests_of(Trace(traced), settings)
    quick, full = Managed(settings, 70), EveryPoll(settings, 70)
    figures = quick.run(jobs)
    full.until = quick.now + 1800
    assert figures == full.run(jobs)
    assert figures.boots and quick.passes < full.passes / 2
