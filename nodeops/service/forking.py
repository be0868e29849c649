"""Has supervisord fork each role, and not start another Python for it.

The roles need much the same modules. Those are then imported once, and all the processes share their memory.
"""

import atexit
import ctypes
import gc
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

from supervisor.options import ServerOptions

from nodeops.service.processes import ROLES, run_role

# What several roles import. Not `tasks` itself: it reads the settings, and a restarted role must get the latest.
_SHARED_MODULES = (
    "celery.app.amqp",
    "celery.app.base",
    "celery.app.control",
    "celery.app.log",
    "celery.apps.worker",
    "celery.backends.base",
    "celery.concurrency.prefork",
    "celery.worker.consumer",
    "cffi.cparser",  # each child of a worker uses it once, to end with its parent
    "kombu.transport.redis",
    "nodeops.notify.notifier",
    "nodeops.steps.destroy",
    "nodeops.steps.reconcile",
    "nodeops.steps.start_machines",
    "nodeops.steps.tell_users",
)
_SUPERVISORD_SIGNALS = (
    signal.SIGTERM,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGHUP,
    signal.SIGCHLD,
    signal.SIGUSR2,
)
_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15  # see prctl(2)


def import_shared_modules() -> None:
    for name in _SHARED_MODULES:
        import_module(name)


class ForkingOptions(ServerOptions):  # type: ignore[misc]
    def fork(self) -> int:
        # Or a role's garbage collector would write to all that it shares, and so get a copy. It could also close
        # an old socket of ours, whose number is by then that of one of its own.
        gc.freeze()
        return os.fork()

    def execve(self, filename: str, argv: list[str], env: dict[str, str]) -> NoReturn:
        """supervisord calls it in the new process, once that has its own process group, log and nothing else open."""
        name = env["SUPERVISOR_PROCESS_NAME"]
        if name not in ROLES:
            os.execve(filename, argv, env)
        for number in _SUPERVISORD_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        if sys.platform == "linux":
            prctl = ctypes.CDLL(None).prctl
            prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)  # for when `up` is killed
            prctl(_PR_SET_NAME, f"nodeops-{name}".encode())  # its command line is still that of `up`
        _run_and_exit(name)


def _run_and_exit(role: str) -> NoReturn:
    """Ends as Python would, but without returning into the code of `up`, which would release its locks."""
    status = 0
    try:
        run_role(role)
    except SystemExit as stop:
        status = int(stop.code or 0)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        status = 1
    atexit._run_exitfuncs()
    os._exit(status)
