"""Logs of one line a record, in which users' text can neither forge a line nor drive a terminal."""

import json
import logging
import sys
import threading
from datetime import datetime
from functools import lru_cache
from logging.handlers import WatchedFileHandler
from types import TracebackType
from typing import Literal

LogFormat = Literal["text", "json"]


def printable(text: str) -> str:
    """`text` on one line, with control and invisible characters spelt out."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


@lru_cache(maxsize=1)
def _whole_second(time: int) -> str:
    return datetime.fromtimestamp(time).astimezone().isoformat()


class OneLine(logging.Formatter):
    """A record's `fields`, given through `extra`, appear only in JSON."""

    def __init__(self, form: LogFormat) -> None:
        super().__init__()
        self._form = form

    def format(self, record: logging.LogRecord) -> str:
        level, message = record.levelname.lower(), record.getMessage().strip()
        traceback = self.formatException(record.exc_info) if record.exc_info else ""
        if self._form == "text":
            text = f"{message}: {traceback}" if traceback else message
            return f"{_whole_second(int(record.created))} {level:7} {printable(text)}"
        line = {
            "time": datetime.fromtimestamp(record.created).astimezone().isoformat(timespec="milliseconds"),
            "level": level,
            "logger": record.name,
            "pid": record.process,
            "message": message,
            **getattr(record, "fields", {}),
            **({"traceback": traceback} if traceback else {}),
        }
        # ASCII only, so that no control character reaches a terminal.
        return json.dumps(line)


class _DropsUnwritableLines(logging.Handler):
    """On a full disk, logging would report each failure with a traceback, and Celery would log those in turn."""

    def handleError(self, record: logging.LogRecord) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)


class _ToStream(_DropsUnwritableLines, logging.StreamHandler):  # type: ignore[type-arg]
    pass


class _ToFile(_DropsUnwritableLines, WatchedFileHandler):
    pass


def configure(form: LogFormat, level: int = logging.INFO, file: str | None = None) -> logging.Handler:
    """Send all that this process logs, warns of or dies from to stderr, or to `file`.

    Libraries are heard from their warnings up, unless `level` is DEBUG.
    """
    handler = _ToFile(file, encoding="utf-8") if file else _ToStream(sys.__stderr__)
    handler.setFormatter(OneLine(form))
    others = level if level <= logging.DEBUG else max(level, logging.WARNING)
    logging.basicConfig(handlers=[handler], level=others, force=True)
    logging.getLogger("nodeops").setLevel(level)
    logging.captureWarnings(True)
    # A pass may log ten thousand events, and no line shows these.
    logging.logThreads = logging.logMultiprocessing = False
    logging._srcfile = None
    sys.excepthook = _log_uncaught
    threading.excepthook = lambda it: _log_uncaught(it.exc_type, it.exc_value, it.exc_traceback)
    sys.unraisablehook = lambda it: _log_uncaught(it.exc_type, it.exc_value, it.exc_traceback)
    return handler


def _log_uncaught(kind: type[BaseException], error: BaseException | None, _: TracebackType | None) -> None:
    if kind is not SystemExit:
        logging.getLogger("nodeops").error("unexpected %s", kind.__name__, exc_info=error)
