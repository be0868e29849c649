"""`nodeops demo`."""

import click


@click.command()
@click.option("--once", is_flag=True, help="Run one wave of jobs; exit 0 only if all complete.")
def demo(once: bool) -> None:
    """Run the service around a private Slurm, with jobs arriving.

    Needs no settings, and touches no Slurm or Redis that this host has.
    """
    from nodeops.sandbox.demo import run_demo

    run_demo(click.echo, once=once)
