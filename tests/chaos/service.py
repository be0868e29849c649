"""nodeops as if on two hosts, each with its own state_dir. Whatever dies is started again."""

import os
import signal
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import psutil

from tests.system.cluster import NODEOPS

WORKERS = ("planner", "providers")


@contextmanager
def if_free(lock):
    """Yields whether no other fault has the lock, and if so holds it."""
    free = lock.acquire(blocking=False)
    try:
        yield free
    finally:
        if free:
            lock.release()


class Process:
    def __init__(self, host, role, log_folder, env):
        self.host, self.role, self.name = host, role, f"{role}-{host}"
        self._env = env | {"CHAOS_ROLE": role}
        self.log = log_folder / f"{self.name}.log"
        self.struck = threading.Lock()  # one fault at a time
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self._logged_before, self._started_at = log.tell(), time.monotonic()
            self.popen = subprocess.Popen(
                [*NODEOPS, "run", self.role],
                stdout=log,
                stderr=log,
                env=self._env,
                cwd=self.log.parent.parent,
                start_new_session=True,
            )

    def is_ready(self):
        """On a slow machine, processes that were killed as fast as they start would get nothing done."""
        if self.role not in WORKERS:
            return time.monotonic() > self._started_at + 10
        # That line is lost if the logs' disk is full just then.
        if time.monotonic() > self._started_at + 60:
            return True
        with self.log.open("rb") as log:
            log.seek(self._logged_before)
            return b" ready." in log.read()

    def children(self):
        with suppress(psutil.Error):
            return [child.pid for child in psutil.Process(self.popen.pid).children()]
        return []

    def signal(self, number):
        """Its children get it too. The commands that those are running do not."""
        if self.popen.poll() is None:
            self.popen.send_signal(signal.SIGSTOP)  # lest it fork meanwhile
            for pid in (*self.children(), self.popen.pid):
                with suppress(ProcessLookupError):
                    os.kill(pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.popen.wait()

    @contextmanager
    def frozen(self):
        self.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.signal(signal.SIGCONT)

    def target(self):
        return if_free(self.struck)


class Service:
    def __init__(self, settings, log_folder, env):
        """The first host serves the web."""
        self.processes = []
        self.exits = []  # of processes that nobody killed
        for host, file in settings.files.items():
            # With the second, which systemd sets, a process can start while its settings file is bad.
            own = {"NODEOPS_CONFIG": str(file), "STATE_DIRECTORY": str(settings.state_dirs[host])}
            roles = (*WORKERS, "beat") if self.processes else (*WORKERS, "beat", "web")
            self.processes += [Process(host, role, log_folder, env | own) for role in roles]

    def logs(self):
        return [process.log for process in self.processes]

    def having(self, *roles):
        return [process for process in self.processes if process.role in roles]

    def running(self, trap):
        """The worker whose call a trap has caught, and its child; or None."""
        callers = trap.callers()
        for process in self.processes:
            if process.popen.pid in callers[1:]:
                return process, callers[callers.index(process.popen.pid) - 1]
        return None

    def supervise(self):
        for process in self.processes:
            if process.popen.poll() is not None:
                with process.target() as free:
                    if free and process.popen.poll() is not None:
                        self.exits.append(f"{process.name} exited {process.popen.returncode}")
                        process.start()

    def close(self):
        for process in self.processes:
            process.kill()
