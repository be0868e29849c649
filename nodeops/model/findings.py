"""What `nodeops check` finds."""

from enum import StrEnum

from msgspec import Struct


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    ERROR = "error"


class Finding(Struct, frozen=True):
    subject: str
    level: Level
    text: str
    cure: str = ""  # the line or the command that mends it
