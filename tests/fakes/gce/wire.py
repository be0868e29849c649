"""Google's errors, filters and batches, as they are written."""

import json
import re

from tests.fakes.cloud import Response
from tests.fakes.gce.discovery import Invalid

# A refusal's status, its code on a call, its code in an operation, and its words.
REFUSALS = {
    "throttled": (403, "rateLimitExceeded", "RESOURCE_OPERATION_RATE_EXCEEDED", "Rate Limit Exceeded"),
    "quota": (403, "quotaExceeded", "QUOTA_EXCEEDED", "Quota 'CPUS' exceeded. Limit: 24.0"),
    "capacity": (
        503,
        "insufficientCapacity",
        "ZONE_RESOURCE_POOL_EXHAUSTED",
        "The zone is out of resources",
    ),
    "denied": (403, "forbidden", "PERMISSIONS_ERROR", "A required permission is missing"),
    "broken": (503, "backendError", "INTERNAL_ERROR", "Internal error. Please try again"),
}


class ApiError(Exception):
    def __init__(self, status, code, message):
        self.status, self.code, self.message = status, code, message

    def on_call(self):
        errors = [{"domain": "global", "reason": self.code, "message": self.message}] if self.code else []
        return reply({"error": {"code": self.status, "message": self.message, "errors": errors}}, self.status)

    def in_operation(self, *before):
        errors = [*before, {"code": self.code, "message": self.message}]
        return {"error": {"errors": errors}, "httpErrorStatusCode": self.status}


def not_found(what):
    return ApiError(404, "notFound", f"The resource '{what}' was not found")


def reply(value, status=200):
    return Response(status, json.dumps(value).encode(), {"Content-Type": "application/json"})


def matcher(expression):
    found = re.fullmatch(r'([\w.-]+) (=|eq) "([^"]*)"', expression)
    if not found:
        raise Invalid(f"cannot read the filter {expression}")
    *parents, field = found[1].split(".")
    pattern = re.compile(found[3] if found[2] == "eq" else re.escape(found[3]))

    def matches(item):
        for parent in parents:
            item = item.get(parent, {})
        return field in item and pattern.fullmatch(item[field])

    return matches


def answer_batch(request, answer):
    """`answer` takes a part's verb, target and body. Replies come in any order; here, backwards."""
    parts = request.body.decode().replace("\r\n", "\n").split(f"--{request.headers.get_boundary()}")[1:-1]
    if not 0 < len(parts) <= 1000:
        raise Invalid(f"a batch of {len(parts)} calls")
    written = []
    for part in parts:
        head, _, inner = part.partition("\n\n")
        label = re.search(r"Content-ID:\s+<([^>]*)>", head)[1].replace("\n", "")
        verb, target, _ = inner.split(" ", 2)
        response = answer(verb, target, inner.partition("\n\n")[2])
        headers = "".join(f"{name}: {value}\r\n" for name, value in response.headers.items())
        written.append(
            f"--parts\r\nContent-Type: application/http\r\nContent-ID: <response-{label}>\r\n\r\n"
            f"HTTP/1.1 {response.status} Status\r\n{headers}\r\n{response.body.decode()}\r\n"
        )
    body = "".join(reversed(written)) + "--parts--\r\n"
    return Response(200, body.encode(), {"Content-Type": "multipart/mixed; boundary=parts"})
