"""sushy-tools' emulator on loopback, with a password, over servers that switch at once. One runs at a time."""

import threading
import time
from unittest.mock import patch

import bcrypt
from werkzeug.serving import make_server

PASSWORD = "open sesame"


class FakeRedfish:
    """`tls` is a certificate and its key. `switched(node, on)` is called when a server's power changes."""

    def __init__(self, folder, nodes, tls=None, switched=lambda node, on: None):
        self._folder, self._nodes, self._tls, self._switched = folder / "redfish", nodes, tls, switched
        self.requests = []  # (method, path)
        self.resets = []  # (node, type, time)
        self.hung = set()  # these ignore a graceful shutdown
        self.replies = {}  # by node: the status and body that it answers with, in place of the emulator's
        self.delay = 0

    def __enter__(self):
        from sushy_tools.emulator.main import RedfishAuthMiddleware, app

        self._folder.mkdir()
        (self._folder / "password").write_text(PASSWORD)
        (self._folder / "users").write_bytes(b"admin:" + bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)))
        systems = [{"uuid": node, "name": node, "power_state": "Off", "nics": []} for node in self._nodes]
        vars(app).pop("_cache", None)  # its drivers, from the last test
        app.config.update(
            SUSHY_EMULATOR_FAKE_DRIVER=True,
            SUSHY_EMULATOR_FAKE_SYSTEMS=systems,
            SUSHY_EMULATOR_STATE_DIR=str(self._folder),
            SUSHY_EMULATOR_FEATURE_SET="minimum",
        )
        self._systems = app.systems
        # Its own takes up to 11 s, at random.
        self._instant = patch.object(self._systems, "set_power_state", self._reset)
        self._instant.start()
        self._emulator = RedfishAuthMiddleware(app, str(self._folder / "users"))
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True, ssl_context=self._tls)
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.02,))
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._thread.join()
        self._instant.stop()

    def provider_settings(self):
        return {
            "type": "redfish",
            "url": f"{'https' if self._tls else 'http'}://127.0.0.1:{self._server.port}",
            "system": "{node}",
            "username": "admin",
            "password": {"file": str(self._folder / "password")},
        }

    def launch_settings(self):
        return {}

    def nodes(self):
        return sorted(node for node in self._nodes if self._systems.get_power_state(node) == "On")

    def refuse(self, operation, kind):
        assert operation == "list"
        self.replies = dict.fromkeys(self._nodes, ("500 Internal Server Error", b""))

    def _reset(self, node, kind):
        self.resets.append((node, kind, time.monotonic()))
        if kind != "GracefulShutdown" or node not in self.hung:
            self._switched(node, kind == "On")
            self._systems._update(node, power_state="On" if kind == "On" else "Off")

    def _answer(self, environ, start_response):
        self.requests.append((environ["REQUEST_METHOD"], environ["PATH_INFO"]))
        time.sleep(self.delay)
        if reply := self.replies.get(environ["PATH_INFO"].rpartition("/")[2]):
            start_response(reply[0], [])
            return [reply[1]]
        return self._emulator(environ, start_response)
