"""Tries the settings against Redis, the ledger's database, the scheduler and each provider. It changes nothing."""

import os
import pwd
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from nodeops.admin.check_endpoints import check_endpoints
from nodeops.admin.preview import refuse_unknown_nodes
from nodeops.errors import (
    LedgerError,
    NodeopsError,
    SchedulerError,
    SettingsError,
    StoreError,
    StoreRefused,
    StoreUnreachable,
)
from nodeops.formats.sentinel_url import SentinelUrl, is_sentinel_url
from nodeops.host.programs import cannot_run, find_redis_server
from nodeops.model import SCHEDULER, Finding, Level, Machine, provider_poll
from nodeops.providers import CheckWarning, Provider, ProviderError
from nodeops.service.redis_files import damage_to_redis_files
from nodeops.settings import Pool, Settings
from nodeops.state_dir.crash_loops import crash_loops
from nodeops.state_dir.disk import state_dir_problem
from nodeops.steps.booking.schedule import has_several_hosts
from nodeops.steps.context import Context
from nodeops.steps.silent_bmcs import with_silent_bmc
from nodeops.store.sentinel_check import check_sentinels


def check(settings: Settings, *, send_test_message: bool = False) -> list[Finding]:
    context = Context(settings)
    findings = _common(context)
    for name in settings.providers:
        pools = [pool_name for pool_name, pool in settings.pools.items() if pool.provider == name]
        findings += _provider(context, name, pools)
    return findings + check_endpoints(settings, send_test_message)


def check_for_launch(settings: Settings, pool: str) -> list[Finding]:
    """Without the other pools' providers and `launch`, which do not keep this pool from booting."""
    context = Context(settings)
    return [*_common(context), *_provider(context, settings.pools[pool].provider, [pool])]


def _common(context: Context) -> list[Finding]:
    state_dir = context.settings.state_dir
    crashes = [Finding("service", Level.ERROR, text) for text in crash_loops(state_dir).values()]
    return [*crashes, *_state_dir(state_dir), *_redis(context), *_ledger(context), *_scheduler(context)]


def _state_dir(folder: Path) -> Iterator[Finding]:
    """Rights are tried as this user, so they say little if the service runs as another."""
    nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))  # noqa: PTH110 (never raises)
    owner = nearest.stat().st_uid
    if problem := state_dir_problem(folder):
        yield Finding("state_dir", Level.ERROR, problem)
    elif nearest == folder and owner not in (0, os.geteuid()):
        user = _user_name(owner)
        text = f"it belongs to {user}, whose rights in the scheduler and the providers were not checked"
        yield Finding("state_dir", Level.WARNING, text, f"sudo -u {user} nodeops check")
    elif not os.access(nearest, os.W_OK | os.X_OK):
        user = _user_name(os.geteuid())
        text = f"{user} may not write to {nearest}, so the service could not start as this user"
        quoted = shlex.quote(str(folder))
        fix = f"install -d -m 711 -o {user} {quoted}"
        if nearest == folder:
            fix += f" && chown -R {user} {quoted}"  # for the files that a trial as root has left there
        yield Finding("state_dir", Level.WARNING, text, fix)


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def _redis(context: Context) -> Iterator[Finding]:
    settings = context.settings
    try:
        context.store.require_writable()
        context.store.require_known_format()
    except StoreError as error:
        is_away = isinstance(error, StoreUnreachable) and not isinstance(error, StoreRefused)
        if settings.redis_url is None and is_away:
            yield _private_redis(settings.state_dir)
        else:
            yield Finding("Redis", Level.ERROR, str(error))
    else:
        yield Finding("Redis", Level.OK, "it answers")
    if is_sentinel_url(settings.redis_address):
        yield from check_sentinels(SentinelUrl(settings.redis_address))


def _private_redis(state_dir: Path) -> Finding:
    try:
        program = find_redis_server()
    except NodeopsError as error:
        return Finding("Redis", Level.ERROR, str(error))
    if damage := damage_to_redis_files(state_dir):
        text, *fixes = damage.splitlines()
        return Finding("Redis", Level.ERROR, text, "; ".join(fixes))
    return Finding("Redis", Level.OK, f"`nodeops up` will run {program}")


def _ledger(context: Context) -> Iterator[Finding]:
    from nodeops.ledger import database  # slow to load, and `nodeops --help` imports this file

    settings = context.settings
    try:
        database.require_usable(settings)
    except LedgerError as error:
        # The file is only for the service's user to read. `_state_dir` says as whom to run this.
        is_of_another_user = bool(settings.ledger_file) and _belongs_to_another_user(settings.state_dir)
        yield Finding("ledger", Level.WARNING if is_of_another_user else Level.ERROR, str(error))
    else:
        yield Finding("ledger", Level.OK, f"it is kept in {database.location(settings)}")
    with suppress(StoreError):
        if has_several_hosts(settings, context.store):
            text = "several hosts run nodeops, and only one of them has the jobs' costs, in its SQLite file"
            yield Finding("ledger", Level.WARNING, text, "set ledger_url; see ledger.md#postgresql")


def _belongs_to_another_user(folder: Path) -> bool:
    with suppress(OSError):
        return os.geteuid() not in (0, folder.stat().st_uid)
    return True


def _scheduler(context: Context) -> Iterator[Finding]:
    try:
        # First, since a mistake in its configuration may be why the read fails or misses nodes.
        yield from context.scheduler.check(context.settings)
        view = context.scheduler.read()
        refuse_unknown_nodes(context.settings, view.nodes)
    except (SchedulerError, SettingsError) as error:
        yield from (Finding(SCHEDULER, Level.ERROR, line) for line in str(error).splitlines())
    else:
        yield Finding(SCHEDULER, Level.OK, f"it knows all {len(context.settings.pool_of)} nodes of the pools")


def _provider(context: Context, name: str, pools: list[str]) -> Iterator[Finding]:
    subject, is_cloud = provider_poll(name), context.settings.providers[name].is_cloud
    provider = context.provider(name)
    try:
        machines = provider.machines()
    except ProviderError as error:
        yield Finding(subject, Level.ERROR, f"cannot list its machines: {error.failure.message}")
        if is_cloud:
            return  # its pools' checks would only repeat that error
    else:
        yield from _list(subject, machines, is_cloud)
    for pool in pools:
        yield from _pool(provider, pool, context.settings.pools[pool])


def _list(subject: str, machines: list[Machine] | None, is_cloud: bool) -> Iterator[Finding]:
    if machines is None:
        yield Finding(subject, Level.WARNING, "it cannot list, so a server that hangs may be left on")
        return
    silent = [] if is_cloud else with_silent_bmc(machines)
    yield Finding(subject, Level.OK, f"machines on its list: {len(machines) - len(silent)}")
    for each in silent:
        yield Finding(subject, Level.WARNING, f"the power of {each.node} is unknown: {each.detail}")


def _pool(provider: Provider, name: str, pool: Pool) -> Iterator[Finding]:
    mistakes = _mistakes_in_launch(provider, name, pool.launch)
    of_first_type = set(mistakes)
    for fallback in pool.fallback_types:
        found = _mistakes_in_launch(provider, name, pool.launch_with_type(fallback.type))
        mistakes += [
            f"with fallback type {fallback.type}: {each}" for each in found if each not in of_first_type
        ]
    if pool.ready and (why := cannot_run(pool.ready[0])):
        mistakes.append(f"ready: {why}")
    for mistake in mistakes:
        level = Level.WARNING if isinstance(mistake, CheckWarning) else Level.ERROR
        yield Finding(f"pool {name}", level, str(mistake))
    if not mistakes:
        yield Finding(f"pool {name}", Level.OK, "no mistake found in its settings")


def _mistakes_in_launch(provider: Provider, pool: str, launch: dict[str, Any]) -> list[str]:
    try:
        return list(provider.check(pool, launch))
    except ProviderError as error:
        return [error.failure.message]
