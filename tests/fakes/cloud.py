"""What the fake clouds share: the machines, the faults, and an HTTP server on loopback.

A subclass speaks one cloud's wire protocol. It names each request `create`, `list`, `destroy` or something
of its own, and turns `Refusal` into that cloud's error.
"""

import itertools
import threading
import time
import traceback
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Instance:
    id: str
    node: str  # the name that its start-up script would learn
    zone: str
    type: str
    tags: dict
    address: str
    stopped: bool = False
    born: float = field(default_factory=time.monotonic)
    extra: dict = field(default_factory=dict)  # the subclass's
    made_at: float = field(default_factory=time.time)
    gone_at: float = 0
    console: bytes = b""  # all that it has printed


@dataclass
class Request:
    method: str
    path: str  # with its query
    headers: Message
    body: bytes


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)


class Refusal(Exception):
    """`kind` is throttled, quota, capacity, denied or broken (a 5xx)."""

    def __init__(self, kind, retry_after=0):
        super().__init__(kind)
        self.kind, self.retry_after = kind, retry_after


class FakeCloud:
    zones = ()  # two zones or subnets, in the order that `launch_settings` gives them
    creates_all_or_none = True  # one request can ask for that
    types = ()  # two machine types
    booted_image = ""  # what the image in `launch_settings` resolves to

    def __init__(self, folder, on_boot=None, on_stop=None):
        """`folder` is for credential files. The callbacks get a node's name, to start and end its slurmd."""
        self.folder = folder
        self._on_boot, self._on_stop = on_boot, on_stop
        self.lock = threading.RLock()
        self.instances = {}  # by id, while they exist
        self.made = []  # every instance that there ever was
        self.calls = []  # the name of every operation, batched ones singly
        self.struck = Counter()  # calls that met a fault: refused, lost, lagging, hung or no room
        self.bugs = []  # requests that the real cloud would not understand, and errors in the fake itself
        self.busy_seconds = 0.0

        self.quota = None  # the most instances
        self.out_of_stock = set()  # zones and machine types
        self.room = {}  # zone -> the most instances that it holds
        self.list_lag = 0.0
        self.unlisted = set()  # nodes whose instances no list shows yet
        self.page_size = 500
        self.undying = set()  # nodes whose destroy is accepted and has no effect
        self.console = b""  # what each new instance prints
        self.address = None  # for every instance; by default each has its own
        self.next_address = self._next_loopback_address
        self.answering = threading.Event()  # clear it, and requests hang
        self.answering.set()
        self.hanging = set()  # operations that get no answer until the fake is closed
        self._closed = threading.Condition(self.lock)
        self._proofs = set()
        self._faults = []
        self._lost_replies = []
        self._losing = threading.local()
        self._numbers = itertools.count(1)

    # What a subclass provides

    def handle(self, request):
        raise NotImplementedError

    def provider_settings(self):
        """The `[providers.NAME]` table."""
        raise NotImplementedError

    def launch_settings(self, machine_type=None, spot=False):
        """A `[pools.NAME.launch]` table with both zones and a start-up script."""
        raise NotImplementedError

    def environment(self):
        """Test credentials, and whatever keeps the SDK from looking anywhere else for some."""
        raise NotImplementedError

    def zone_name(self, zone):
        """What `Machine.zone` says of an instance in one of `zones`."""
        return zone

    def add_foreign(self, node, cluster=None):
        """Add an instance like one of ours for `node`, but with another cluster's tag, or with none."""
        raise NotImplementedError

    def add_old(self, node, name=None, host=None, tags=None):
        """Add another manager's instance for `node`. `host` is put where Arvados Node Manager puts it."""
        raise NotImplementedError

    def leftovers(self):
        """Disks, network interfaces and placement groups that belong to no instance."""
        return []

    # What a test does

    def refuse(self, operation, kind, *, times=None, seconds=None, skip=0, retry_after=0):
        """Refuse an operation, after letting `skip` through: so many times, for so long, or until `heal`."""
        until = time.monotonic() + (seconds or float("inf"))
        fault = {"operation": operation, "skip": skip, "left": times or float("inf"), "until": until}
        self._faults.append(fault | {"refusal": (kind, retry_after)})

    def lose_reply(self, operation, times=1):
        """Carry the operation out, then drop the connection."""
        self._lost_replies += [operation] * times

    def heal(self):
        with self.lock:
            self._faults.clear()
            self._lost_replies.clear()

    def preempt(self, node):
        with self.lock:
            for instance in self.instances.values():
                if instance.node == node:
                    instance.stopped = True
            self._report_stopped(node)

    def secrets(self):
        """The secrets in the environment, and every token or signature that has been sent."""
        given = [
            value for name, value in self.environment().items() if name.endswith(("SECRET", "_KEY", "TOKEN"))
        ]
        return {*filter(None, given), *self._proofs, "PRIVATE KEY"}

    def nodes(self):
        with self.lock:
            return sorted(instance.node for instance in self.instances.values())

    # What a subclass uses; `handle` runs under the lock

    def begin(self, operation):
        """Count an operation, and raise the Refusal that a test has arranged for it."""
        self.calls.append(operation)
        if operation in self.hanging:
            self._closed.wait()  # which lets other requests have the lock
        for fault in self._faults:
            if fault["operation"] == operation and fault["left"] and time.monotonic() < fault["until"]:
                fault["skip"] -= 1
                if fault["skip"] < 0:
                    fault["left"] -= 1
                    self.struck["refused"] += 1
                    raise Refusal(*fault["refusal"])
        if operation in self._lost_replies:
            self._lost_replies.remove(operation)
            self._losing.reply = True
            self.struck["lost"] += 1

    def has_room(self, zone, type, count=1):
        there = sum(each.zone == zone for each in self.instances.values()) if zone in self.room else 0
        return not {zone, type} & self.out_of_stock and there + count <= self.room.get(zone, count)

    def create(self, id, node, zone, type, tags, **extra):
        if not self.has_room(zone, type):
            raise Refusal("capacity")
        if self.quota is not None and len(self.instances) >= self.quota:
            raise Refusal("quota")
        address = self.address or self.next_address()
        instance = self.instances[id] = Instance(id, node, zone, type, tags, address, extra=extra)
        instance.console = self.console
        self.made.append(instance)
        if self._on_boot:
            self._on_boot(node)
        return instance

    def destroy(self, id):
        """False if the instance will not die."""
        instance = self.instances[id]
        if instance.node in self.undying:
            return False
        del self.instances[id]
        instance.gone_at = time.time()
        self._report_stopped(instance.node)
        return True

    def listed(self):
        newest = time.monotonic() - self.list_lag
        shown = [
            each for each in self.instances.values() if each.born <= newest and each.node not in self.unlisted
        ]
        self.struck["lagging"] += len(shown) < len(self.instances)
        return shown

    # The server

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.cloud = self
        self.endpoint = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, error_type, *_):
        self.answering.set()
        with self.lock:
            self.hanging = set()
            self._closed.notify_all()
        self._server.shutdown()
        self._server.server_close()
        assert error_type or not self.bugs, self.bugs[0]

    def answer(self, request):
        """None if the reply is to be lost."""
        self.struck["hung"] += not self.answering.is_set()
        self.answering.wait()
        with self.lock:
            self._proofs.update(request.headers.get("Authorization", "").split()[-1:])
            began, self._losing.reply = time.perf_counter(), False
            try:
                response = self.handle(request)
            except Exception:
                self.bugs.append(traceback.format_exc())
                response = Response(500)
            self.busy_seconds += time.perf_counter() - began
        return None if self._losing.reply else response

    def _next_loopback_address(self):
        number = next(self._numbers)
        return f"127.{number >> 16 & 255}.{number >> 8 & 255}.{number & 255}"

    def _report_stopped(self, node):
        if self._on_stop:
            self._on_stop(node)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        response = self.server.cloud.answer(Request(self.command, self.path, self.headers, body))
        if response is None:
            self.close_connection = True
            return
        self.send_response(response.status)
        for name, value in {**response.headers, "Content-Length": len(response.body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body)

    def handle(self):
        # A client that has timed out hangs up.
        with suppress(ConnectionError):
            super().handle()

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def log_message(self, *_):
        pass
