"""A site's virtual environment, with nodeops really installed in it: first the last release, then this checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from benchmarks.release import CHECKOUT, COMMIT

_UV = CHECKOUT / ".venv/bin/uv"


class Installation:
    """The manual installs with pip. By default uv takes its place, since it needs seconds and not minutes."""

    def __init__(self, folder, with_pip=False):
        self.source, self.venv = folder / "source", folder / "venv"
        self.program = [str(self.venv / "bin/nodeops")]
        self._with_pip = with_pip
        # The tests' PYTHONPATH would keep pip from its index.
        self._env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        if index := self._run(CHECKOUT / "scripts/pip-index").strip():
            self._env.setdefault("UV_DEFAULT_INDEX", index)

    def install_release(self):
        """Skips the test if the commit or its libraries are not to be had."""
        archive = subprocess.run(["git", "archive", COMMIT], cwd=CHECKOUT, capture_output=True)
        if archive.returncode:
            _skip(f"needs the last release, commit {COMMIT}; in a shallow clone, run `git fetch --unshallow`")
        self.source.mkdir()
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=self.source, check=True)
        self._run(sys.executable, "-m", "venv", *([] if self._with_pip else ["--without-pip"]), self.venv)
        try:
            self._install("-r", self.source / "requirements.txt")
        except InstallError as error:
            _skip(f"needs a package index such as PyPI, to install the last release's libraries: {error}")
        self._install_source()

    def install_checkout(self, edit=None):
        """From the working tree, with its uncommitted changes. `edit` is given the copy's folder first."""
        shutil.rmtree(self.source)
        names = self._run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        for name in names.split("\0"):
            if (CHECKOUT / name).is_file():
                (self.source / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(CHECKOUT / name, self.source / name)
        if edit:
            edit(self.source)
        self._install_source()

    def _install_source(self):
        self._install("-c", self.source / "requirements.txt", self.source)
        (installed,) = self.venv.glob("lib/*/site-packages/nodeops")
        assert _modules(installed) == _modules(self.source / "nodeops")

    def _install(self, *arguments):
        if self._with_pip:
            self._run(self.venv / "bin/pip", "install", "--quiet", *arguments)
        else:
            self._run(_UV, "pip", "install", "--quiet", "--python", self.venv, *arguments)

    def _run(self, *argv):
        done = subprocess.run(argv, cwd=CHECKOUT, env=self._env, capture_output=True, text=True)
        if done.returncode:
            raise InstallError(done.stderr.strip())
        return done.stdout


class InstallError(Exception):
    pass


def _modules(package):
    return {file.relative_to(package): file.read_bytes() for file in package.rglob("*.py")}


def _skip(why):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(why)
