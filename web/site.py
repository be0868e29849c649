"""What every request works with."""

from dataclasses import dataclass

from flask import current_app

from nodeops.settings import Settings
from nodeops.steps.requests import Requests
from nodeops.store import Store
from nodeops.tokens import Tokens


@dataclass(frozen=True)
class Site:
    settings: Settings
    store: Store
    tokens: Tokens

    def requests(self, by: str) -> Requests:
        return Requests(self.settings, self.store, by)


def site() -> Site:
    found: Site = current_app.extensions["nodeops"]
    return found
