"""A copy in `state_dir` of what could not be rebuilt if Redis lost it: holds, pauses and the blacklist."""

import os
import tempfile
from pathlib import Path

from msgspec import DecodeError, Struct, json

from nodeops.errors import StoreError
from nodeops.model import BlacklistEntry, Hold


class Wishes(Struct, frozen=True, omit_defaults=True):
    pauses: dict[str, Hold] = {}
    holds: dict[str, Hold] = {}
    reprieves: dict[str, Hold] = {}
    blacklist: dict[str, BlacklistEntry] = {}


class Mirror:
    def __init__(self, state_dir: Path, cluster: str) -> None:
        self._path = state_dir / f"{cluster}.mirror.json"

    def read(self) -> Wishes | None:
        """None if this cluster has never had a pass here."""
        try:
            return json.decode(self._path.read_bytes(), type=Wishes)
        except FileNotFoundError:
            return None
        except (OSError, DecodeError) as error:
            raise StoreError(
                f"cannot read {self._path}: {error}; mend it, or remove it to do without"
            ) from None

    def write(self, wishes: Wishes) -> None:
        encoded = json.encode(wishes, order="sorted")
        try:
            if self._path.exists() and self._path.read_bytes() == encoded:
                return
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._path.parent, delete=False) as draft:
                draft.write(encoded)
                draft.flush()
                os.fsync(draft.fileno())
            Path(draft.name).replace(self._path)
        except OSError as error:
            raise StoreError(f"cannot write {self._path}: {error.strerror}") from None
