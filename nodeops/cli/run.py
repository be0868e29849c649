"""`nodeops run`."""

import click

from nodeops.cli.context import pass_service_settings
from nodeops.errors import SettingsError
from nodeops.service import preflight, processes
from nodeops.settings import Settings
from nodeops.settings.live import keep_copy


@click.command()
@click.argument("role", type=click.Choice(processes.ROLES))
@pass_service_settings
def run(settings: Settings, role: str) -> None:
    """Run one of the service's processes.

    For a Procfile, systemd or containers, with redis_url set. The service needs all four.
    """
    if settings.redis_url is None and not preflight.is_served(settings.redis_socket):
        raise SettingsError(f"{settings.path}: redis_url: is missing; set it, or use `nodeops up`")
    processes.enter_state_dir(settings)
    keep_copy(settings)
    processes.run_role(role)
