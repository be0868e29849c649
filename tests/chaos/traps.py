"""Catches one call of a program that a worker runs, so that a fault can strike at that very instant."""

import uuid
from contextlib import contextmanager

import psutil

from tests.system.gates import write_wrapper

# The rename lets only one call spring a trap.
_WRAPPER = """\
#!/bin/sh
for trap in {folder}/*.armed; do
    read -r when pattern 2>/dev/null <"$trap" || continue
    case "$CHAOS_ROLE {name} $*" in $pattern) ;; *) continue ;; esac
    trap=${{trap%.armed}}
    mv "$trap.armed" "$trap.held" 2>/dev/null || continue
    case $when in
    after | lose) {program} "$@"; code=$? ;;
    blank) {program} "$@" >"$trap.withheld" ;;
    partial) {program} "$@" | sed -e "1w $trap.withheld" -e 1d ;;
    esac
    echo $$ >"$trap.sprung"
    case $when in lose) exit 1 ;; blank | partial) exit 0 ;; esac
    while [ -e "$trap.held" ]; do sleep 0.05; done
    [ "$when" = before ] || exit $code
    break
done
exec {program} "$@"
"""


class Trap:
    def __init__(self, path):
        self._path = path

    def sprung(self):
        """The process id of the call that it has caught, or None."""
        mark = self._path.with_suffix(".sprung")
        return int(mark.read_text() or 0) or None if mark.exists() else None

    def has_withheld_output(self):
        return bool(self.sprung() and self._path.with_suffix(".withheld").read_text())

    def callers(self):
        """The ancestors of that call, nearest first; none if it has ended."""
        try:
            return [each.pid for each in psutil.Process(self.sprung()).parents()]
        except psutil.Error:
            return []

    def release(self):
        for suffix in (".armed", ".held"):
            self._path.with_suffix(suffix).unlink(missing_ok=True)


class Traps:
    """A pattern is a shell glob over "ROLE PROGRAM ARGUMENTS"."""

    def __init__(self, folder):
        self._folder = folder
        folder.mkdir()

    def wrap(self, name, *program):
        return write_wrapper(_WRAPPER, self._folder, name, program)

    @contextmanager
    def set(self, when, pattern):
        """Hold the next such call `before` or `after` it does its work.

        Or let it do its work, and then `lose` the reply, or make its output `blank` or `partial`.
        """
        path = self._folder / uuid.uuid4().hex
        path.write_text(f"{when} {pattern}\n")
        path.rename(path.with_suffix(".armed"))
        trap = Trap(path)
        try:
            yield trap
        finally:
            trap.release()
            for suffix in (".sprung", ".withheld"):
                path.with_suffix(suffix).unlink(missing_ok=True)
