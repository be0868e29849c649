"""The service's processes, for `nodeops up` and `nodeops run` alike."""

import os
import sys
from importlib import import_module

from nodeops.errors import NodeopsError
from nodeops.host.garbage_collector import collect_less_often
from nodeops.host.programs import find_redis_server
from nodeops.service.broker import CELERY_OVERRIDES
from nodeops.settings import Settings
from nodeops.settings.live import COPY_FOLDER

WORKERS = ("planner", "providers")
ROLES = (*WORKERS, "beat", "web")


def role_command(role: str) -> list[str]:
    return [sys.executable, "-Pm", "nodeops", "run", role]


def run_role(role: str) -> None:
    """In this process, until it is told to stop. Call `enter_state_dir` first."""
    collect_less_often()
    # On SIGHUP, a Celery worker runs Python again with these. `nodeops run` would read the settings file anew, and
    # so put in force a change that needs a restart of the whole service, such as the end of a dry run.
    sys.argv = ["-Pc", f"from {__name__} import run_role; run_role({role!r})"]
    # By name, since `nodeops` itself depends on neither Celery nor Flask.
    if role == "web":
        import_module("web.server").main()
    else:
        import_module("tasks.roles").run(role)


def redis_command(settings: Settings) -> list[str]:
    return [
        find_redis_server(),
        *("--port", "0"),
        *("--unixsocket", str(settings.redis_socket)),
        *("--unixsocketperm", "700"),
        *("--dir", str(settings.state_dir / "redis")),
        *("--appendonly", "yes"),
        *("--save", ""),
    ]


def enter_state_dir(settings: Settings) -> None:
    """Give this process the folder and environment that every role starts with."""
    if not sys.flags.safe_path:
        # After `python -m`, a stray tasks.py or web.py there would be imported instead of ours.
        del sys.path[0]
    try:
        settings.state_dir.mkdir(parents=True, exist_ok=True)
        os.chdir(settings.state_dir)
    except OSError as error:
        raise NodeopsError(f"cannot use state_dir {settings.state_dir}: {error.strerror}") from None
    for name in CELERY_OVERRIDES:
        os.environ.pop(name, None)
    os.environ |= {"NODEOPS_CONFIG": str(settings.path), COPY_FOLDER: str(settings.state_dir)}
