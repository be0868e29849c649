"""`nodeops up`."""

import logging

import click

from nodeops.cli.context import pass_service_settings
from nodeops.cli.terminal import say
from nodeops.logs import OneLine
from nodeops.settings import Settings


@click.command()
@pass_service_settings
def up(settings: Settings) -> None:
    """Run the service in the foreground.

    That is the workers, beat, the dashboard and, unless redis_url is set, a private Redis.
    Any that dies is started again. SIGTERM or Ctrl-C stops them all and leaves the machines as they are.
    """
    from nodeops.service.supervise import supervise
    from nodeops.steps.startup import check_before_start

    unreadable = check_before_start(settings)

    lines = [
        f"Dashboard: http://{settings.web.listen}{settings.web.path_prefix}/",
        f"Token:     in {settings.token_file}",
        f"Logs:      in {settings.state_dir / 'logs'}",
    ]
    if unreadable:
        lines.append(f"Nothing starts or stops until the scheduler can be read: {unreadable}")

    def announce() -> None:
        for line in lines:
            if settings.log_format == "json":
                record = logging.LogRecord("nodeops.up", logging.INFO, "", 0, line, None, None)
                click.echo(OneLine("json").format(record))
            else:
                say(line)

    supervise(settings, announce)
