"""Tries the settings against Redis, the scheduler and each provider. It changes nothing."""

import os
import pwd
import shlex
from collections.abc import Iterator
from pathlib import Path

from nodeops.errors import NodeopsError, SchedulerError, SettingsError, StoreError, StoreUnreachable
from nodeops.model import SCHEDULER, Finding, Level, provider_poll
from nodeops.programs import cannot_run, find_redis_server
from nodeops.providers import ProviderError
from nodeops.settings import Settings
from nodeops.steps.context import Context
from nodeops.steps.preview import refuse_unknown_nodes
from nodeops.steps.unreadable import unreadable


def check(settings: Settings) -> list[Finding]:
    context = Context(settings)
    findings = [*_state_dir(settings.state_dir), _redis(context), *_scheduler(context)]
    for name in settings.providers:
        findings += _provider(context, name)
    return findings


def _state_dir(folder: Path) -> Iterator[Finding]:
    """Rights are tried as this user, so they say little if the service runs as another."""
    nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))  # noqa: PTH110 (never raises)
    owner = nearest.stat().st_uid
    if nearest == folder and owner not in (0, os.geteuid()):
        user = _user_name(owner)
        text = f"it belongs to {user}, whose rights in the scheduler and the providers were not checked"
        yield Finding("state_dir", Level.WARNING, text, f"sudo -u {user} nodeops check")
    elif not os.access(nearest, os.W_OK | os.X_OK):
        user = _user_name(os.geteuid())
        text = f"{user} may not write to {nearest}, so the service could not start as this user"
        yield Finding(
            "state_dir", Level.WARNING, text, f"install -d -m 711 -o {user} {shlex.quote(str(folder))}"
        )


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def _redis(context: Context) -> Finding:
    try:
        context.store.now()
    except StoreError as error:
        if context.settings.redis_url or not isinstance(error, StoreUnreachable):
            return Finding("Redis", Level.ERROR, str(error))
        return _private_redis()
    return Finding("Redis", Level.OK, "it answers")


def _private_redis() -> Finding:
    try:
        return Finding("Redis", Level.OK, f"`nodeops up` will run {find_redis_server()}")
    except NodeopsError as error:
        return Finding("Redis", Level.ERROR, str(error))


def _scheduler(context: Context) -> Iterator[Finding]:
    try:
        # First, since a trap may be why the read fails or misses nodes.
        yield from context.scheduler.check(context.settings)
        view = context.scheduler.read()
        refuse_unknown_nodes(context.settings, view.nodes)
    except (SchedulerError, SettingsError) as error:
        yield from (Finding(SCHEDULER, Level.ERROR, line) for line in str(error).splitlines())
    else:
        yield Finding(SCHEDULER, Level.OK, f"it knows all {len(context.settings.pool_of)} nodes of the pools")


def _provider(context: Context, name: str) -> Iterator[Finding]:
    provider, subject = context.provider(name), provider_poll(name)
    try:
        machines = provider.machines()
    except ProviderError as error:
        yield Finding(subject, Level.ERROR, f"cannot list its machines: {error.failure.message}")
        if context.settings.providers[name].is_cloud:
            return
    else:
        if machines is None:
            yield Finding(subject, Level.WARNING, "it cannot list, so a server that hangs may be left on")
        else:
            silent = [] if context.settings.providers[name].is_cloud else unreadable(machines)
            yield Finding(subject, Level.OK, f"it lists {len(machines) - len(silent)} machines")
            for each in silent:
                yield Finding(subject, Level.WARNING, f"the power of {each.node} is unknown: {each.detail}")
    for pool_name, pool in context.settings.pools.items():
        if pool.provider != name:
            continue
        try:
            mistakes = provider.check(pool_name, pool.launch)
        except ProviderError as error:
            mistakes = [error.failure.message]
        if pool.ready and (why := cannot_run(pool.ready[0])):
            mistakes.append(f"ready: {why}")
        yield from (Finding(f"pool {pool_name}", Level.ERROR, mistake) for mistake in mistakes)
        if not mistakes:
            yield Finding(f"pool {pool_name}", Level.OK, "nothing found against starting its machines")
