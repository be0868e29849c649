"""`nodeops up`."""

import click

from nodeops.cli.context import pass_settings
from nodeops.cli.terminal import printable
from nodeops.settings import Settings


@click.command()
@pass_settings
def up(settings: Settings) -> None:
    """Run the service in the foreground.

    That is the workers, beat, the dashboard and, unless redis_url is set, a private Redis.
    Any that dies is started again. SIGTERM or Ctrl-C stops them all and leaves the machines as they are.
    """
    from nodeops.service.supervise import supervise
    from nodeops.steps.startup import check_before_start

    unreadable = check_before_start(settings)

    def announce() -> None:
        click.echo(f"Dashboard: http://{settings.web.listen}/")
        click.echo(f"Token:     in {settings.token_file}")
        click.echo(f"Logs:      in {settings.state_dir / 'logs'}")
        if unreadable:
            click.echo(f"Nothing starts or stops until the scheduler can be read: {printable(unreadable)}")

    supervise(settings, announce)
