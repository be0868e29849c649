"""A worker's child lives for months, and collects its garbage seldom. So no socket may wait for that."""

import gc
import os
from urllib.parse import urlsplit

import psutil
import pytest

from nodeops.host.expiry import Expiry
from tests.fakes import CLOUDS
from tests.providers.driver import Driver


@pytest.fixture(autouse=True)
def no_garbage_collector():
    gc.disable()
    yield
    gc.enable()


def assert_a_second_round_leaves_no_more_connections(url, one_round):
    def connections():
        ours = psutil.Process(os.getpid()).net_connections()
        return sum(bool(each.raddr) and each.raddr.port == urlsplit(url).port for each in ours)

    one_round("n1")
    before = connections()
    one_round("n2")
    assert connections() <= before


@pytest.mark.parametrize("name", CLOUDS)
def test_a_cloud_is_left_no_connections(open_cloud, name):
    cloud = open_cloud(name)
    cloud.console = b"slurmd: failed"
    driver = Driver(cloud.provider_settings(), cloud.launch_settings())

    def one_round(node):
        driver.start(driver.launch(node))
        (machine,) = driver.provider.machines()
        assert driver.provider.console(machine, Expiry(20))
        driver.stop([machine])

    assert_a_second_round_leaves_no_more_connections(cloud.endpoint, one_round)


def test_a_redfish_controller_is_left_no_connections(open_redfish, redis_url):
    rack = open_redfish(["n1", "n2"])
    driver = Driver(rack.provider_settings(), redis_url=redis_url, nodes=["n1", "n2"])

    def one_round(node):
        driver.start(driver.launch(node))
        driver.stop(driver.provider.machines())

    assert_a_second_round_leaves_no_more_connections(rack.provider_settings()["url"], one_round)
