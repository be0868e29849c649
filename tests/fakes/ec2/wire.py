"""EC2's query protocol. botocore's signer and its model of EC2 judge each request."""

import re
from functools import cache
from xml.sax.saxutils import escape

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.loaders import Loader
from botocore.model import ServiceModel

from tests.fakes.cloud import Response

NAMESPACE = "http://ec2.amazonaws.com/doc/2016-11-15/"


class Ec2Error(Exception):
    def __init__(self, status, code, message, retry_after=0):
        super().__init__(code)
        error = xml({"Errors": {"Error": {"Code": code, "Message": message}}, "RequestID": "1"})
        headers = {"Retry-After": retry_after} if retry_after else {}
        self.response = Response(status, f"<Response>{error}</Response>".encode(), headers)


def xml(value):
    if isinstance(value, dict):
        return "".join(f"<{key}>{xml(each)}</{key}>" for key, each in value.items() if each is not None)
    if isinstance(value, list):
        return "".join(f"<item>{xml(each)}</item>" for each in value)
    return str(value).lower() if isinstance(value, bool) else escape(str(value))


def reply(action, content):
    body = f'<{action}Response xmlns="{NAMESPACE}">{xml(content)}</{action}Response>'
    return Response(200, f'<?xml version="1.0" encoding="UTF-8"?>\n{body}'.encode())


def is_signed(request, keys, region):
    """`keys` gives each access key's secret and session token."""
    pattern = r"AWS4-HMAC-SHA256 Credential=(\w+)/\S+, SignedHeaders=(\S+), Signature=(\w+)"
    match = re.fullmatch(pattern, request.headers.get("Authorization", ""))
    if not match or match[1] not in keys:
        return False
    secret, token = keys[match[1]]
    headers = {name: request.headers[name] for name in match[2].split(";")}
    copy = AWSRequest(request.method, f"http://{headers['host']}{request.path}", headers, request.body)
    copy.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(match[1], secret), "ec2", region)
    # EC2 checks the headers that a request names, even those that botocore would not sign.
    signer.headers_to_sign = lambda request: request.headers
    # The signer would take the body's hash from its header on trust.
    body_hash = signer.payload(copy)
    signature = signer.signature(signer.string_to_sign(copy, signer.canonical_request(copy)), copy)
    return (
        signature == match[3]
        and headers.get("x-amz-content-sha256", body_hash) == body_hash
        and headers.get("x-amz-security-token") == token
    )


@cache
def _model():
    return ServiceModel(Loader().load_service_model("ec2", "service-2"))


def parameters_of(action, form):
    """The form as nested tables and lists. A name that EC2 does not know raises KeyError."""
    tree = {}
    for name, value in form.items():
        *path, last = name.split(".")
        branch = tree
        for part in path:
            branch = branch.setdefault(part, {})
        branch[last] = value
    return _read(tree, _model().operation_model(action).input_shape)


def _read(value, shape):
    match shape.type_name:
        case "structure":
            members = {_wire_name(name, member): member for name, member in shape.members.items()}
            return {name: _read(each, members[name]) for name, each in value.items()}
        case "list":
            return [_read(value[str(number + 1)], shape.member) for number in range(len(value))]
        case "integer":
            return int(value)
        case "boolean":
            return {"true": True, "false": False}[value]
    assert not shape.enum or value in shape.enum, f"{value} is no {shape.name}"
    return value


def _wire_name(name, member):
    name = member.serialization.get("queryName") or member.serialization.get("name", name)
    return name[0].upper() + name[1:]
