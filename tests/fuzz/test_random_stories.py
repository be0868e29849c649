"""The same random stories in every run. `make fuzz` plays many more."""

import signal

import pytest

from tests.fuzz.coverage import EXPECTED, missed
from tests.fuzz.search import Search

# They need about two minutes, and shrinking one that has failed up to five more.
_CPU_SECONDS = 900


@pytest.fixture
def cpu_limit():
    """Ends an endless loop. A limit on the clock would also end a sound run that a crowded host gives little CPU."""
    earlier = signal.signal(signal.SIGPROF, lambda *_: pytest.fail(f"used over {_CPU_SECONDS} s of CPU"))
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
    yield
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, earlier)


@pytest.mark.timeout(3600)
def test_random_stories_keep_the_promises_and_reach_nearly_every_mode_and_action(redis_url, cpu_limit):
    search = Search(redis_url)
    search.run(examples=350, seed=0)
    # Which rare things so few stories reach changes with every change to them. `make fuzz` must reach them all.
    assert len(missed(search.reached)) < len(EXPECTED) / 8, missed(search.reached)
