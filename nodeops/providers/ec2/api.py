"""Sends EC2's query API as form POSTs. libcloud signs and carries them."""

import re
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlencode, urlsplit
from xml.etree.ElementTree import Element, ParseError, fromstring

from libcloud.common.aws import SignedAWSConnection

from nodeops.input_limits import MAX_CLOUD_REPLY_BYTES
from nodeops.model import FailureKind
from nodeops.providers.ec2.credentials import Credentials, Keys
from nodeops.providers.ec2.errors import BAD_CREDENTIALS, NOT_PERMITTED, Ec2Error, unreadable
from nodeops.providers.protocol import ProviderError
from nodeops.providers.reply_limits import ListSize, limit_replies
from nodeops.settings.providers.ec2 import Ec2Settings

VERSION = "2016-11-15"
_DOMAINS = {"cn": "amazonaws.com.cn", "eusc": "amazonaws.eu"}
_FORM = {"Content-Type": "application/x-www-form-urlencoded; charset=utf-8"}

Parameters = dict[str, Any]  # of a request, by their names on the wire; None is left out


class _Reply:
    """Takes the place of libcloud's response, which drops an error's code and headers."""

    def __init__(self, response: Any, connection: object) -> None:
        self.status: int = response.status_code
        self.body: bytes = response.content
        wait = response.headers.get("Retry-After", "")
        self.retry_after = float(wait) if wait.isdecimal() else 0


class _Connection(SignedAWSConnection):
    version = VERSION
    service_name = "ec2"
    responseCls: Any = _Reply

    def add_default_params(self, params: dict[str, str]) -> dict[str, str]:
        # libcloud would repeat the session token in the URL, where proxies and logs keep it.
        return params


class Api:
    def __init__(self, settings: Ec2Settings) -> None:
        self._settings = settings
        self._credentials = Credentials(settings)
        domain = _DOMAINS.get(settings.region.partition("-")[0], "amazonaws.com")
        self.url = settings.endpoint or f"https://ec2.{settings.region}.{domain}"

    def call(self, action: str, parameters: Mapping[str, Any]) -> Element:
        """The reply, without XML namespaces. Lists and tables in `parameters` may nest."""
        body = urlencode([("Action", action), ("Version", VERSION), *_flattened(parameters, "")])
        try:
            return self._send(action, body, self._credentials.keys())
        except Ec2Error as error:
            if error.code not in BAD_CREDENTIALS:
                raise
        return self._send(action, body, self._credentials.keys(reload=True))

    def every(self, action: str, parameters: Mapping[str, Any], *path: str) -> Iterator[Element]:
        """The entries of a list, from every page. `path` names the list, and then any list within its entries."""
        tokens: set[str | None] = set()
        token, size = None, ListSize("EC2")
        while token not in tokens:
            tokens.add(token)
            reply = self.call(action, {**parameters, "NextToken": token})
            entries = [reply]
            for name in path:
                entries = [each for parent in entries for each in items(parent, name)]
            size.add_page(len(entries))
            yield from entries
            if not (token := reply.findtext("nextToken")):
                return
        raise unreadable("its pages go round in a circle")

    def _send(self, action: str, body: str, keys: Keys) -> Element:
        try:
            reply = self._post(body, keys)
        except Exception as error:  # libcloud passes on whatever the layers under it raise
            raise ProviderError(
                FailureKind.OUTCOME_UNKNOWN, f"no reply to {action} from {self.url}: {_cause(error)}"
            ) from None
        root = _parsed(reply.body)
        if reply.status != 200:
            words = _without_secrets(root.findtext(".//Message") or f"{action} failed", keys)
            code = root.findtext(".//Code", "")
            if code == NOT_PERMITTED and f"ec2:{action}" not in words:
                words = f"ec2:{action} was refused. {words}"
            raise Ec2Error(reply.status, code, words, reply.retry_after)
        if root.tag != f"{action}Response":
            raise unreadable(f"it is no answer to {action}")
        return root

    def _post(self, body: str, keys: Keys) -> _Reply:
        # libcloud's connections mix up the replies of threads, so each request has its own.
        url = urlsplit(self.url)
        connection: Any = _Connection(  # type: ignore[no-untyped-call]
            keys.access,
            keys.secret,
            token=keys.token,
            secure=url.scheme == "https",
            host=re.sub(r":[0-9]*$", "", url.netloc),
            port=url.port,
            timeout=self._settings.timeout,
            signature_version="4",
        )
        connection.driver = SimpleNamespace(name="nodeops", region_name=self._settings.region)
        connection.connect()
        with connection.connection.session as session:
            session.max_redirects = 0  # the session token would follow
            session.auth = lambda request: request  # or ~/.netrc could replace the signature
            limit_replies(session, MAX_CLOUD_REPLY_BYTES, self._settings.timeout)
            reply: _Reply = connection.request(
                f"{url.path}/", method="POST", data=body, headers=_FORM, retry_failed=False
            )
        # Its socket stays open for as long as libcloud has the response, which would be until a garbage collection.
        connection.connection.response = None
        return reply


def filters(wanted: Mapping[str, list[str]]) -> Parameters:
    return {"Filter": [{"Name": name, "Value": values} for name, values in wanted.items()]}


def tag_specification(kind: str, tags: Mapping[str, str]) -> Parameters:
    return {"ResourceType": kind, "Tag": [{"Key": key, "Value": tags[key]} for key in sorted(tags)]}


def tags_in(element: Element) -> dict[str, str]:
    return {tag.findtext("key", ""): tag.findtext("value", "") for tag in element.findall("tagSet/*")}


def items(parent: Element, name: str) -> list[Element]:
    """A list that must be there, since a missing one would pass for an empty one."""
    found = parent.find(name)
    if found is None:
        raise unreadable(f"it has no {name}")
    return list(found)


def _flattened(value: object, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, list):
        value = dict(enumerate(value, 1))
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _flattened(each, f"{name}.{key}" if name else key)
    elif value is not None:
        yield name, str(value).lower() if isinstance(value, bool) else str(value)


def _parsed(body: bytes) -> Element:
    try:
        root = fromstring(body.strip())
    except (ParseError, ValueError, LookupError):
        return Element("unreadable")
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def _without_secrets(words: str, keys: Keys) -> str:
    # An error about a signature can quote the request.
    for secret in filter(None, (keys.token, keys.secret, keys.access)):
        words = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", "[hidden]", words)
    return " ".join(re.sub(r"\b[0-9a-f]{64}\b", "[hidden]", words).split())


def _cause(error: BaseException) -> str:
    """Never the error's own text, which can quote a header."""
    inner: BaseException | None = error
    while inner:
        if isinstance(inner, OSError) and isinstance(inner.strerror, str):
            return inner.strerror
        inner = inner.__cause__ or inner.__context__
    return type(error).__name__
