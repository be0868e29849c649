"""A real Redis primary with replicas, watched by real sentinels, all with passwords and ACL users."""

import os
import signal
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import redis

from nodeops.host.programs import find_redis_server
from nodeops.sandbox import Ports
from nodeops.sandbox.daemon import Daemon
from tests.deploy.guarded_redis import MARK, PASSWORD, make_certificates
from tests.waiting import wait_for

NAME = "main"
SENTINEL_PASSWORD = f"{PASSWORD}-sentinel"
_ADMIN_PASSWORD = f"{MARK}-admin"
_AN_HOUR_IN_MILLISECONDS = 3_600_000
# The users have the rules that the manual gives.
_SERVER = f"""
masterauth {_ADMIN_PASSWORD}
user lab on >{PASSWORD} ~nodeops:lab:* &* +@all -@dangerous
save ""
repl-diskless-sync-delay 0
"""
_SENTINEL = """
user watcher on >{password} +sentinel|masters +sentinel|get-master-addr-by-name +sentinel|slaves +sentinel|ckquorum
sentinel monitor {name} 127.0.0.1 {port} {quorum}
sentinel auth-pass {name} {admin}
sentinel down-after-milliseconds {name} 60000
sentinel failover-timeout {name} 5000
"""
_TLS = """
port 0
tls-port {port}
tls-replication yes
tls-cert-file {folder}/cert
tls-key-file {folder}/cert.key
tls-ca-cert-file {folder}/ca
tls-auth-clients optional
"""


class Server:
    """A Redis or a sentinel. ``admin`` is a client that may do anything."""

    def __init__(self, folder, port, conf, flags, tls):
        self.port = port
        self._folder = folder / str(port)
        self._folder.mkdir()
        listen = _TLS.format(port=port, folder=folder) if tls else f"port {port}"
        (self._folder / "conf").write_text(f"bind 127.0.0.1\nrequirepass {_ADMIN_PASSWORD}\n{listen}\n{conf}")
        self._argv = [find_redis_server(), str(self._folder / "conf"), *flags]
        location = f":{_ADMIN_PASSWORD}@127.0.0.1:{port}"
        url = f"rediss://{location}?ssl_ca_certs={folder}/ca" if tls else f"redis://{location}"
        self.admin = redis.Redis.from_url(url, socket_timeout=5, decode_responses=True)
        self.start()

    def start(self):
        self._daemon = Daemon("redis", self._argv, self._folder)
        self._daemon.wait_until(self._answers)

    def kill(self):
        self._daemon.kill()

    def ignore_the_sentinels(self):
        """They can then neither demote it nor close its clients' connections, as if they could not reach it."""
        self.admin.execute_command("ACL", "SETUSER", "default", "-slaveof", "-replicaof", "-client|kill")

    @contextmanager
    def frozen(self):
        os.kill(self._daemon.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self._daemon.pid, signal.SIGCONT)

    def _answers(self):
        with suppress(redis.ConnectionError):
            return self.admin.ping()
        return False


class SentinelGroup:
    """Runs while entered."""

    def __init__(self, replicas=1, sentinels=3, *, tls=False):
        self._counts, self._tls = (replicas, sentinels), tls

    def __enter__(self):
        replicas, sentinels = self._counts
        with ExitStack() as self._stack:
            self.folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="sentinels-")))
            self._ports = self._stack.enter_context(Ports())
            if self._tls:
                make_certificates(self.folder)
            primary = self._start(_SERVER)
            replica = f"{_SERVER}replicaof 127.0.0.1 {primary.port}"
            self.servers = [primary, *(self._start(replica) for _ in range(replicas))]
            wait_for(lambda: all(map(self.is_in_step, self.servers[1:])))
            conf = _SENTINEL.format(
                name=NAME,
                port=primary.port,
                quorum=sentinels // 2 + 1,
                password=SENTINEL_PASSWORD,
                admin=_ADMIN_PASSWORD,
            )
            self.sentinels = [self._start(conf, "--sentinel") for _ in range(sentinels)]
            self._turn_off_tilt_mode()
            self.wait_until_ready()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    @property
    def hosts(self):
        return ",".join(f"127.0.0.1:{each.port}" for each in self.sentinels)

    def url(self, database=0):
        password, for_sentinels = quote(PASSWORD, safe=""), quote(SENTINEL_PASSWORD, safe="")
        options = f"sentinel_username=watcher&sentinel_password={for_sentinels}"
        rest = f"lab:{password}@{self.hosts}/{NAME}/{database}?{options}"
        if self._tls:
            return f"rediss+sentinel://{rest}&ssl_ca_certs={self.folder}/ca"
        return f"redis+sentinel://{rest}"

    def primary(self):
        """According to the last sentinel."""
        port = self.sentinels[-1].admin.sentinel_master(NAME)["port"]
        return next(each for each in self.servers if each.port == port)

    def fail_over(self):
        """As an administrator does. The old primary is told nothing for some seconds more."""
        old = self.primary()
        self.sentinels[0].admin.sentinel_failover(NAME)
        wait_for(lambda: all(each.admin.sentinel_master(NAME)["port"] != old.port for each in self.sentinels))

    def set_down_after(self, seconds):
        """The silence after which a primary is replaced. It starts at a minute, which a crowded host never causes."""
        for each in self.sentinels:
            each.admin.sentinel_set(NAME, "down-after-milliseconds", int(seconds * 1000))

    def wait_until_ready(self):
        """Until every sentinel knows the others, and every replica."""

        def is_ready(sentinel):
            known = sentinel.admin.sentinel_master(NAME)["num-other-sentinels"]
            replicas = sentinel.admin.sentinel_slaves(NAME)
            linked = [
                each for each in replicas if each["master-link-status"] == "ok" and not each["is_sdown"]
            ]
            return (known, len(linked)) == (len(self.sentinels) - 1, len(self.servers) - 1)

        wait_for(lambda: all(map(is_ready, self.sentinels)), 60)

    @staticmethod
    def is_in_step(replica):
        return replica.admin.info("replication").get("master_link_status") == "up"

    def _turn_off_tilt_mode(self):
        """A sentinel that gets no CPU for 2 s enters TILT mode, and does nothing for 30 s.

        If the primary dies then, no replica is ever promoted: each has lost its link more than ten times
        `down-after-milliseconds` before the primary was marked down, and so counts as out of date.
        """
        for each in self.sentinels:
            each.admin.execute_command("SENTINEL", "DEBUG", "tilt-trigger", _AN_HOUR_IN_MILLISECONDS)

    def _start(self, conf, *flags):
        server = Server(self.folder, self._ports.take(), conf, flags, self._tls)
        self._stack.callback(server.kill)
        return server
