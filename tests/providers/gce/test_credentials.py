import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from nodeops.providers import ProviderError
from tests.providers.driver import Driver

# Google's library reads the metadata server's address on import, so these lists run in a process of their own.
LIST = """
import json, sys

def loopback_only(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise SystemExit(f"tried to reach {arguments[0]}")

sys.addaudithook(loopback_only)
from nodeops.providers import ProviderError
from tests.providers.driver import Driver

try:
    print(Driver(*json.loads(sys.argv[1])).nodes())
except ProviderError as error:
    print(error)
"""


def listed(cloud, **variables):
    environment = {name: value for name, value in (os.environ | variables).items() if value is not None}
    command = [sys.executable, "-c", LIST, json.dumps([cloud.provider_settings(), cloud.launch_settings()])]
    return subprocess.check_output(command, env=environment, text=True, cwd=Path(__file__).parents[3]).strip()


def user_login(folder, token):
    path = folder / "user.json"
    login = {"type": "authorized_user", "client_id": "me", "client_secret": "hush", "refresh_token": token}
    path.write_text(json.dumps(login))
    return str(path)


def test_an_instances_service_account_is_used(cloud):
    assert listed(cloud, GOOGLE_APPLICATION_CREDENTIALS=None, NO_GCE_CHECK=None) == "[]"
    assert cloud.calls == ["login", "list"]


def test_having_no_credentials_is_explained(cloud):
    assert listed(cloud, GOOGLE_APPLICATION_CREDENTIALS=None).startswith("denied: found no usable Google")


def test_a_users_login_is_exchanged_at_the_endpoint(cloud, tmp_path):
    assert listed(cloud, GOOGLE_APPLICATION_CREDENTIALS=user_login(tmp_path, "good-refresh-token")) == "[]"


def test_a_refused_login_gives_its_code_and_no_secret(cloud, tmp_path):
    said = listed(cloud, GOOGLE_APPLICATION_CREDENTIALS=user_login(tmp_path, "stale"))
    assert said == "denied: Google gave no token for these credentials: invalid_grant"


def test_credentials_are_refreshed_once_and_no_more(cloud, driver):
    cloud.fail("list", 401, "authError", "Invalid Credentials")
    assert driver.nodes() == []
    cloud.fail("list", 401, "authError", "Invalid Credentials", times=9)
    with pytest.raises(ProviderError, match="denied: authError"):
        driver.nodes()
    assert cloud.calls == ["list"] * 4


@pytest.mark.parametrize("text", [None, "hush", "[]", '{"type": "service_account", "private_key": "hush"}'])
def test_a_bad_key_file_is_named_and_not_quoted_and_a_good_one_then_works(cloud, tmp_path, text):
    path = tmp_path / "key.json"
    if text:
        path.write_text(text)
    driver = Driver(cloud.provider_settings() | {"credentials_file": str(path)}, cloud.launch_settings())
    with pytest.raises(ProviderError, match=r"denied: credentials_file .*key\.json") as raised:
        driver.nodes()
    assert "hush" not in str(raised.value)
    path.write_text(Path(os.environ["GOOGLE_APPLICATION_CREDENTIALS"]).read_text())
    assert driver.nodes() == []
