import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from nodeops.host.programs import find_program
from nodeops.model import SCHEDULER
from nodeops.sandbox import Ports
from nodeops.store import Store
from nodeops.store.triggers import TriggerPipe
from tests.waiting import wait_for


@pytest.fixture(scope="module")
def guarded():
    """A Redis with passwords, on TCP, TLS and a Unix socket."""
    with tempfile.TemporaryDirectory() as folder, Ports() as ports:
        places = {"folder": folder, "port": ports.take(), "tls": ports.take()}
        certify = (
            "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert"
            " -subj /CN=redis -addext subjectAltName=IP:127.0.0.1"
        )
        subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
        options = (
            "--bind 127.0.0.1 --port {port} --tls-port {tls} --unixsocket {folder}/socket --requirepass p@ss"
            " --tls-cert-file cert --tls-key-file key --tls-auth-clients no --user ann on >word ~* +@all"
        )
        argv = [find_program("redis-server", "valkey-server"), *options.format(**places).split()]
        with subprocess.Popen(argv, cwd=folder, stdout=subprocess.DEVNULL) as server:
            try:
                wait_for(Path(folder, "socket").exists)
                yield places | {"server": server}
            finally:
                server.kill()


@pytest.mark.parametrize(
    "url",
    [
        "redis://:p%40ss@127.0.0.1:{port}",
        "redis://ann:word@127.0.0.1:{port}/3",
        "unix://:p%40ss@{folder}/socket?db=4",
        "rediss://ann:word@127.0.0.1:{tls}/5?ssl_ca_certs={folder}/cert",
        "rediss://ann:word@127.0.0.1:{tls}/6?ssl_cert_reqs=none",
    ],
)
def test_a_trigger_reaches_the_service(site, guarded, url):
    site.configure(url.format(**guarded))
    site.run("resume", "c1")
    assert wait_for(Store(site.settings).triggers.take_at_tick) == [SCHEDULER]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://:secret@127.0.0.1:{port}", "WRONGPASS"),
        ("redis://ann:word@127.0.0.1:{port}/99", "SELECT"),
        ("rediss://:secret@127.0.0.1:{tls}", "CERTIFICATE_VERIFY_FAILED"),
        ("unix://{folder}/missing", "No such file"),
    ],
)
def test_a_refusal_is_logged_without_the_password(site, guarded, url, cause):
    site.configure(url.format(**guarded))
    site.run("resume", "c1")
    assert cause in wait_for(site.log) and "secret" not in site.log()


def test_the_pipe_is_used_when_redis_is_frozen(site, guarded):
    site.configure("redis://ann:word@127.0.0.1:{port}/7".format(**guarded))
    pipe = TriggerPipe(site.folder)
    assert not pipe.take_trigger()
    guarded["server"].send_signal(signal.SIGSTOP)
    try:
        site.run("resume", "c1")
        wait_for(pipe.take_trigger)
    finally:
        guarded["server"].send_signal(signal.SIGCONT)


AFTER_MANY_DESCRIPTORS = """
import os, resource, sys
from nodeops.hooks.settings import read_hook_settings
from nodeops.hooks.trigger import request_poll

resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
held = [os.dup(1) for _ in range(1100)]
request_poll(read_hook_settings(sys.argv[1]))
"""


def test_a_poller_with_over_a_thousand_prologs_can_still_trigger_a_poll(site, redis_url):
    site.configure(redis_url)
    subprocess.run([sys.executable, "-c", AFTER_MANY_DESCRIPTORS, site.config], check=True)
    assert wait_for(Store(site.settings).triggers.take) == [SCHEDULER]
