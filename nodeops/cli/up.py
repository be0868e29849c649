"""`nodeops up`."""

import click
from nodeops.cli.context import pass_settings

from nodeops.settings import Settings


@click.command()
@pass_settings
def up(settings: Settings) -> None:
    """Run the service in the foreground.

    That is the workers, beat, the dashboard and, unless redis_url is set, a private Redis.
    Any that dies is started again. SIGTERM or Ctrl-C stops them all and leaves the machines as they are.
    """
    from nodeops.service.supervise import supervise

    def announce() -> None:
        click.echo(f"Dashboard: http://{settings.web.listen}/")
        click.echo(f"Token:     in {settings.token_file}")
        click.echo(f"Logs:      in {settings.state_dir / 'logs'}")

    supervise(settings, announce)
