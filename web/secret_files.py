"""Secrets that live in files: the token, and the key that signs cookies."""

import codecs
import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from nodeops.errors import SettingsError


def read_or_create(path: Path) -> bytes:
    """The secret in a file, which is made with mode 0600 if it is absent. Raises SettingsError."""
    try:
        if not path.exists():
            _create(path)
        secret = path.read_bytes().removeprefix(codecs.BOM_UTF8).strip()
    except OSError as error:
        raise SettingsError(f"cannot use {path}: {error.strerror}") from None
    if not secret:
        raise SettingsError(f"{path} is empty; put a secret in it, or remove it to have one made")
    if not re.fullmatch(rb"[ -~]+", secret):
        raise SettingsError(f"{path} must hold one line of printable ASCII; remove it to have a secret made")
    return secret


def _create(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=f".{path.name}.") as draft:
        print(secrets.token_urlsafe(32), file=draft, flush=True)
        os.fsync(draft.fileno())
        # A link appears whole and replaces nothing, so of several processes the first wins and all agree.
        with suppress(FileExistsError):
            os.link(draft.name, path)
