"""What every request works with."""

import hmac
from dataclasses import dataclass, field

from flask import current_app

from nodeops.settings import Settings
from nodeops.steps.requests import Requests
from nodeops.store import Store


@dataclass(frozen=True)
class Site:
    settings: Settings
    store: Store
    token: bytes = field(repr=False)

    def admits(self, offered: str) -> bool:
        return hmac.compare_digest(offered.strip().encode(errors="replace"), self.token)

    def requests(self, by: str) -> Requests:
        return Requests(self.settings, self.store, by)


def site() -> Site:
    found: Site = current_app.extensions["nodeops"]
    return found
