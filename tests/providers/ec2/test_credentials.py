import json
from urllib.parse import parse_qs

import pytest

from nodeops.model import FailureKind
from tests.fakes.cloud import FakeCloud, Response
from tests.fakes.ec2.wire import Ec2Error, xml
from tests.providers.driver import Driver
from tests.providers.ec2.test_errors import list_failure

ROLE = {"AccessKeyId": "ASIAROLE", "SecretAccessKey": "role-secret", "Expiration": "2999-01-01T00:00:00Z"}


class Issuer(FakeCloud):
    """Stands in for the metadata service, a container's agent and STS."""

    def handle(self, request):
        if request.method == "POST":
            (action,) = parse_qs(request.body.decode())["Action"]
            result = {f"{action}Result": {"Credentials": ROLE | {"SessionToken": "role-token"}}}
            return Response(200, xml({f"{action}Response": result}).encode())
        if request.path.endswith(("/api/token", "/security-credentials/")):
            return Response(200, b"manager")
        return Response(200, json.dumps(ROLE | {"Token": "role-token"}).encode())


@pytest.fixture
def no_keys(cloud, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name)


@pytest.fixture
def issuer(cloud, no_keys, tmp_path):
    cloud.keys = {"ASIAROLE": ("role-secret", "role-token")}
    with Issuer(tmp_path) as issuer:
        yield issuer


def test_missing_credentials_are_a_denial_that_says_where_to_put_some(no_keys, driver):
    failure = list_failure(driver)
    assert failure.kind is FailureKind.DENIED and "AWS_ACCESS_KEY_ID" in failure.message


def test_a_named_profile_is_used_and_read_again_once_its_keys_are_refused(cloud, tmp_path):
    driver = Driver(cloud.provider_settings() | {"profile": "hpc"}, cloud.launch_settings())
    assert "hpc" in list_failure(driver).message
    for key in ("OLD", "NEW"):
        (tmp_path / "aws-credentials").write_text(
            f"[hpc]\naws_access_key_id={key}\naws_secret_access_key=s\n"
        )
        cloud.keys = {key: ("s", None)}
        assert driver.nodes() == []
    assert len(cloud.requests) == 3


def test_a_wrong_secret_is_tried_twice_and_no_more(cloud, driver, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert (list_failure(driver).kind, len(cloud.requests)) == (FailureKind.DENIED, 2)


def test_an_instance_role_is_used(issuer, driver, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", issuer.endpoint)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")
    assert driver.nodes() == []


def test_a_containers_role_is_used(issuer, driver, monkeypatch):
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{issuer.endpoint}/role")
    assert driver.nodes() == []


def test_a_role_is_assumed_at_the_endpoint(cloud, issuer, driver, tmp_path, monkeypatch):
    (tmp_path / "aws-config").write_text(
        "[default]\nrole_arn=arn:aws:iam::123456789012:role/manager\nsource_profile=base\n"
        "[profile base]\naws_access_key_id=BASE\naws_secret_access_key=base-secret\n"
    )
    # Should `endpoint` be ignored, the request fails on loopback and does not leave it.
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{issuer.endpoint}/astray")
    ec2 = cloud.handle
    cloud.handle = lambda request: (issuer.handle if b"=AssumeRole" in request.body else ec2)(request)
    issue, paths = issuer.handle, []
    issuer.handle = lambda request: paths.append(request.path) or issue(request)
    assert (driver.nodes(), paths) == ([], ["/"])


def test_an_error_that_quotes_the_request_shows_no_secret(cloud, driver):
    secrets = [*cloud.keys["AKIDTEST"], "ab" * 32]
    echo = Ec2Error(403, "SignatureDoesNotMatch", "Expected:" + "\nheader:".join(secrets))
    cloud.canned["DescribeInstances"] = [echo.response] * 2
    message = list_failure(driver).message
    assert "SignatureDoesNotMatch" in message and not any(secret in message for secret in secrets)


def test_what_a_failing_credential_process_prints_is_not_shown(no_keys, driver, tmp_path):
    (tmp_path / "aws-config").write_text("[default]\ncredential_process=sh -c 'echo hunter2 >&2; exit 1'\n")
    assert list_failure(driver).message == "cannot get AWS credentials: the custom-process source failed"


def test_a_netrc_file_does_not_replace_the_signature(driver, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password something\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert driver.nodes() == []
