"""The web process, as a process and as an HTTP server."""

import http.client
import json
import os
import socket
import subprocess
import sys
from contextlib import closing

import pytest

from tests.waiting import wait_for
from tests.web.process import WEB_SERVER, answers, request, web_process
from web.server import listen_on


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


needs_ipv6 = pytest.mark.skipif(not has_ipv6(), reason="this host has no IPv6")


@pytest.mark.parametrize(
    ("host", "reached_at"),
    [
        ("127.0.0.1", "127.0.0.1"),
        ("localhost", "127.0.0.1"),
        pytest.param("[::1]", "::1", marks=needs_ipv6),
        # As with [::], which a test may not open: an IPv6 socket takes IPv4 clients too.
        pytest.param("[::ffff:127.0.0.1]", "127.0.0.1", marks=needs_ipv6),
    ],
)
def test_it_listens_on_each_form_of_address(host, reached_at, free_port):
    port = free_port()
    with listen_on(f"{host}:{port}"), socket.create_connection((reached_at, port)) as client:
        assert client.getpeername()[1] == port


def test_a_proxys_headers_reach_the_app_over_one_connection(lab):
    with web_process(lab) as web, closing(http.client.HTTPConnection("127.0.0.1", web.port)) as proxy:

        def ask(method, target, headers):
            proxy.request(method, target, headers=headers)
            reply = proxy.getresponse()
            return reply.status, reply.headers, reply.read()

        forwarded = {"X-Forwarded-Proto": "https", "X-Forwarded-Prefix": "/ops", "Host": "[::1]:8989"}
        _, headers, _ = ask("GET", "/ops/login", forwarded)
        assert {"Secure", "Path=/ops"} <= set(headers["Set-Cookie"].split("; "))
        first = proxy.sock
        assert ask("GET", "/", {"X_Forwarded_Prefix": "/ops"})[1]["Location"] == "/login"
        status, headers, body = ask("HEAD", f"{web.url}/static/style.css", {})
        assert (status, body) == (200, b"")
        assert int(headers["Content-Length"]) == len(ask("GET", "/static/style.css", {})[2])
        assert ask("GET", "/static/style.css", {"If-None-Match": headers["ETag"]})[0] == 304
        assert "/café au lait" in ask("GET", "/caf%C3%A9%20au%20lait", {})[2].decode()
        assert proxy.sock is first


def test_it_starts_again_while_the_settings_file_is_bad_and_logs_as_they_said(lab):
    lab.file.write_text(f'log_format = "json"\n{lab.file.read_text()}')
    with web_process(lab, settings_file_text="[") as web:
        body = iter([b'{"note": "in ', b'chunks"}'])
        assert web.api("PUT", "/nodes/n1/hold", data=body).status_code == 200
        lines = [json.loads(line) for line in web.log.read_text().splitlines()]
    assert lines[0]["message"] == f"listening on {web.url}"
    assert any(line.get("reason", "").endswith("in chunks") for line in lines)


def test_an_address_in_use_is_named(lab):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        lab.configure(f'[web]\nlisten = "{listen}"')
        env = os.environ | {"NODEOPS_CONFIG": str(lab.file)}
        done = subprocess.run(WEB_SERVER, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert done.stderr.endswith(f"cannot listen on {listen}: Address already in use; change web.listen\n")


def test_another_server_can_run_the_app(lab, free_port):
    listen = f"127.0.0.1:{free_port()}"
    argv = [sys.executable, "-m", "gunicorn", f"--bind={listen}", "--no-control-socket", "web:create_app()"]
    with subprocess.Popen(argv, env=os.environ | {"NODEOPS_CONFIG": str(lab.file)}) as server:
        try:
            wait_for(lambda: answers(f"http://{listen}"), 60)
            bearer = {"Authorization": f"Bearer {lab.settings.token_file.read_text().strip()}"}
            assert request("PUT", f"http://{listen}/api/v1/nodes/n1/hold", headers=bearer).status_code == 200
        finally:
            server.terminate()
