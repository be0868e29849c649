import re
import tomllib
from pathlib import Path

import pytest

from nodeops.settings import settings_from

PAGE = Path(__file__).parents[2] / "docs" / "hardware.md"


@pytest.mark.parametrize("heading", ["IPMI", "Wake-on-LAN", "Redfish"])
def test_the_example_loads(heading):
    example = re.search(rf"^## {heading}\n.*?```toml\n(.*?)```", PAGE.read_text(), re.DOTALL | re.MULTILINE)
    settings = settings_from(tomllib.loads(example[1]))
    assert settings.provider_of("compute").is_hardware
