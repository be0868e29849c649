"""Runs supervisord in this very process, so that a signal to `nodeops up` is a signal to it."""

import shutil
import subprocess
from collections.abc import Callable, Collection
from contextlib import nullcontext, suppress

from supervisor.medusa import asyncore_25 as asyncore

from nodeops.errors import NodeopsError
from nodeops.service import preflight, processes
from nodeops.service.forking import ForkingOptions, import_shared_modules
from nodeops.service.reporting_supervisor import ReportingSupervisor
from nodeops.service.supervisor_conf import supervisor_conf
from nodeops.service.tokens import Tokens
from nodeops.settings import Settings
from nodeops.settings.live import keep_copy
from nodeops.state_dir.crash_loops import clear_crash_loops
from nodeops.state_dir.disk import state_dir_problem
from nodeops.state_dir.read_only_marks import marking_dry_run


def supervise(
    settings: Settings, on_start: Callable[[], None], to_run: Collection[str] = processes.ROLES
) -> None:
    """Run until SIGTERM, SIGINT or SIGHUP. Calls ``on_start`` once the preflight checks have passed."""
    roles = {role: processes.role_command(role) for role in to_run}
    redis = None if settings.redis_url else [*ending_with_parent(), *processes.redis_command(settings)]
    conf = supervisor_conf(roles, redis)
    conf_path = settings.state_dir / "supervisord.conf"
    mark = marking_dry_run(settings.state_dir, settings.cluster) if settings.dry_run else nullcontext()
    processes.enter_state_dir(settings)
    if disk_error := state_dir_problem(settings.state_dir):
        raise NodeopsError(disk_error)
    try:
        with preflight.sole_use_of(settings.state_dir), mark:
            if "web" in roles:
                Tokens(settings)  # or the web process would fail, and be started again, for ever
                preflight.require_free_address(settings.web.listen)
            keep_copy(settings)
            if redis:
                preflight.prepare_private_redis(settings)
            (settings.state_dir / "logs").mkdir(exist_ok=True)
            clear_crash_loops(settings.state_dir)
            conf_path.write_text(conf, encoding="utf-8")
            import_shared_modules()
            options = ForkingOptions()
            options.realize(["--configuration", conf_path.name])
            options.first, options.test = True, False
            supervisor = ReportingSupervisor(options, on_start, settings)
            with suppress(asyncore.ExitNow):
                supervisor.main()
            if supervisor.gave_up_because:
                raise NodeopsError(supervisor.gave_up_because)
    except OSError as error:
        cause = f"cannot use {error.filename or settings.state_dir}: {error.strerror}"
        raise NodeopsError(state_dir_problem(settings.state_dir) or cause) from None


def ending_with_parent() -> list[str]:
    """A prefix for a command line, so that it gets SIGTERM if we are killed. Empty if the host has no way."""
    if setpriv := shutil.which("setpriv"):
        prefix = [setpriv, "--pdeathsig", "TERM", "--"]
        if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0:
            return prefix
    return []
