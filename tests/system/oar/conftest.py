import os

import pytest

from tests.system.oar.rig import PrivateOar, obstacle


@pytest.fixture(scope="package")
def oar():
    if why := obstacle():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(why)
    with PrivateOar() as oar:
        yield oar


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and (oar := getattr(item, "funcargs", {}).get("oar")):
        report.sections.append(("OAR", oar.logs()))
    return report
