import signal
from contextlib import ExitStack

import pytest

from tests.system.cluster import Cluster


@pytest.fixture(scope="session", autouse=True)
def sigterm_tears_down():
    """Or a cancelled run would leave every daemon behind."""
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    yield
    signal.signal(signal.SIGTERM, earlier)


@pytest.fixture
def make_cluster():
    """Takes Cluster's arguments. To share one between tests, enter a Cluster in a module's fixture."""
    with ExitStack() as stack:

        def make(*args, **kwargs):
            make.clusters.append(stack.enter_context(Cluster(*args, **kwargs)))
            return make.clusters[-1]

        make.clusters = []
        yield make


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Adds the state and logs of its clusters to the report of a test that fails."""
    report = yield
    if report.failed and call.when == "call":
        for value in item.funcargs.values():
            for cluster in [value] if isinstance(value, Cluster) else getattr(value, "clusters", ()):
                report.sections.append(("cluster", cluster.dump()))
    return report
