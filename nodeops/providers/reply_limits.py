"""Limits on what clouds and BMCs send. Past one, the call fails; no part of the reply is used."""

import errno
import io
from typing import Any

import requests
import urllib3

from nodeops.formats.durations import duration
from nodeops.host.expiry import Expiry
from nodeops.input_limits import MAX_LIST_ENTRIES, MAX_LIST_PAGES, size_in_words
from nodeops.model import FailureKind
from nodeops.providers.protocol import ProviderError

_PIECE_BYTES = 1 << 16


def limit_replies(session: requests.Session, limit: int, seconds: float) -> None:
    """Each body may have `limit` bytes once it is unpacked, and must come within `seconds`.

    requests alone reads any amount, and its timeout starts again with each byte.
    """

    def read_body(reply: requests.Response, **_: Any) -> None:
        try:
            body = _body(reply, limit, seconds)
        except BaseException:
            reply.close()
            raise
        # As requests leaves a reply that it has read itself.
        vars(reply).update(_content=body, _content_consumed=True)

    session.hooks["response"].append(read_body)


def _body(reply: requests.Response, limit: int, seconds: float) -> bytes:
    body, expiry = io.BytesIO(), Expiry(seconds)
    try:
        while piece := reply.raw.read1(_PIECE_BYTES, decode_content=True):
            body.write(piece)
            if body.tell() > limit:
                cause = f"it sends more than the limit of {size_in_words(limit)}"
                raise requests.RequestException(errno.EFBIG, cause)
            if expiry.passed:
                raise requests.RequestException(errno.ETIME, f"it is still sending after {duration(seconds)}")
    except urllib3.exceptions.HTTPError as error:
        raise requests.ConnectionError(error) from error
    return body.getvalue()


class ListSize:
    """Counts the pages of one list, which may go on for ever without repeating itself."""

    def __init__(self, cloud: str) -> None:
        self._cloud = cloud
        self._pages = self._entries = 0

    def add_page(self, entries: int) -> None:
        self._pages += 1
        self._entries += entries
        if self._pages > MAX_LIST_PAGES:
            raise self._too_long(f"{MAX_LIST_PAGES:,} pages")
        if self._entries > MAX_LIST_ENTRIES:
            raise self._too_long(f"{MAX_LIST_ENTRIES:,} entries")

    def _too_long(self, limit: str) -> ProviderError:
        return ProviderError(FailureKind.OUTCOME_UNKNOWN, f"{self._cloud}'s list has over {limit}")
