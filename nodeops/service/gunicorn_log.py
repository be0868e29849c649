"""Has gunicorn, and the app in it, log as every other process does."""

import logging
from typing import Any

from gunicorn import glogging

from nodeops import logs
from nodeops.errors import SettingsError
from nodeops.settings import load_settings


class Logger(glogging.Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        try:
            logs.configure(load_settings().log_format)
        except SettingsError as error:
            raise RuntimeError(str(error)) from None  # which gunicorn prints without a traceback
        gunicorn = logging.getLogger("gunicorn.error")
        gunicorn.handlers.clear()
        gunicorn.propagate = True
