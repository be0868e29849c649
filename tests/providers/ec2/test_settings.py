import re
import tomllib
from pathlib import Path

import pytest

from nodeops.errors import NodeopsError
from nodeops.providers.ec2.api import Api
from nodeops.settings import settings_from
from nodeops.settings.providers.ec2 import Ec2Launch, Ec2Settings
from tests.providers.driver import Driver

PROVIDER = {"type": "ec2", "region": "eu-west-1", "endpoint": "http://127.0.0.1:1"}
LAUNCH = {"instance_type": "c6i.xlarge", "image": "ami-1"}
MANUAL = Path(__file__).parents[3] / "docs" / "ec2.md"


@pytest.mark.parametrize(
    ("provider", "launch", "words"),
    [
        ({"region": "eu-west-1a"}, LAUNCH, "eu-west-1"),
        ({}, {}, "needs instance_type and image"),
        ({}, LAUNCH | {"image": "ubuntu"}, "ami-"),
        ({}, LAUNCH | {"subnets": ["eu-west-1a"]}, "subnet-"),
        ({}, LAUNCH | {"security_groups": ["default"]}, "sg-"),
        ({}, LAUNCH | {"launch_template_version": 2}, "needs a launch_template"),
        ({}, {"launch_template": "compute", "public_ip": True}, "in the template"),
        ({}, LAUNCH | {"tags": {"aws:x": "y"}}, "Amazon's own"),
        ({}, LAUNCH | {"tags": {"x": "y" * 257}}, "256"),
        ({}, LAUNCH | {"tags": {str(number): "" for number in range(40)}}, "at most 39"),
    ],
)
def test_a_mistake_is_named(provider, launch, words):
    with pytest.raises(NodeopsError, match=words):
        Driver(PROVIDER | provider, launch)


@pytest.mark.parametrize(
    ("region", "domain"),
    [
        ("il-central-1", "amazonaws.com"),
        ("us-gov-west-1", "amazonaws.com"),
        ("cn-north-1", "amazonaws.com.cn"),
    ],
)
def test_any_region_has_an_address(region, domain):
    assert Api(Ec2Settings(type="ec2", region=region)).url == f"https://ec2.{region}.{domain}"


def test_the_manuals_example_loads_and_its_tables_have_every_key():
    text = MANUAL.read_text()
    (example,) = re.findall(r"```toml\n(.*?)```", text, re.DOTALL)
    assert settings_from(tomllib.loads(example)).providers["aws"].region == "eu-west-1"
    assert [
        key for key in (*Ec2Settings.model_fields, *Ec2Launch.model_fields) if f"`{key}`" not in text
    ] == []
