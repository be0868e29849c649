"""The web process as `nodeops up` runs it, around a seeded store."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import requests

from nodeops.sandbox import Ports
from nodeops.settings import load_settings
from nodeops.settings.live import COPY_FOLDER, keep_copy
from tests.waiting import wait_for

WEB_SERVER = [sys.executable, "-Pm", "web.server"]


@dataclass
class WebProcess:
    process: subprocess.Popen
    port: int
    url: str
    token: str
    log: Path

    def api(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.token}"}
        return request(method, f"{self.url}/api/v1{path}", headers=headers, **options)

    def sockets(self):
        """The clients' connections that it holds."""
        return [each for each in self._on_its_port() if each.status != "LISTEN"]

    def is_listening(self):
        return any(each.status == "LISTEN" for each in self._on_its_port())

    def _on_its_port(self):
        found = psutil.Process(self.process.pid).net_connections("tcp")
        return [each for each in found if each.laddr.port == self.port]

    def peak_megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def request(method, url, timeout=60, **options):
    with requests.Session() as session:
        session.trust_env = False
        return session.request(method, url, timeout=timeout, allow_redirects=False, **options)


@contextmanager
def web_process(lab, host="127.0.0.1", *, settings_file_text=None, **limits):
    """It has a settings file of its own, so several can share one lab, and may open 1,024 files.

    settings_file_text: replaces that file just before the start.
    limits: new values for constants in `web.limits`.
    """
    with Ports() as ports, tempfile.TemporaryDirectory() as folder:
        port = ports.take()
        file, log = lab.file.with_name(f"web-{port}.toml"), Path(folder) / "web.log"
        file.write_text(f'web.listen = "{host}:{port}"\n{lab.file.read_text()}')
        settings = load_settings(file)
        settings.state_dir.mkdir(exist_ok=True)
        keep_copy(settings)
        if settings_file_text is not None:
            file.write_text(settings_file_text)
        argv = WEB_SERVER
        if limits:
            argv = [
                sys.executable,
                "-c",
                f"import web.server as s; vars(s.limits).update({limits}); s.main()",
            ]
        env = os.environ | {"NODEOPS_CONFIG": str(file), COPY_FOLDER: str(settings.state_dir)}
        with (
            log.open("w") as output,
            subprocess.Popen(
                ["prlimit", "--nofile=1024", *argv], env=env, cwd=folder, stderr=output
            ) as process,
        ):
            try:
                url = f"http://{host}:{port}"
                wait_for(lambda: process.poll() is not None or answers(url), 60)
                assert process.poll() is None, log.read_text()
                yield WebProcess(process, port, url, settings.token_file.read_text().strip(), log)
            finally:
                process.terminate()
        assert "Traceback" not in log.read_text(), log.read_text()


def answers(url):
    with suppress(requests.ConnectionError):
        return request("GET", f"{url}/login").ok
    return False
