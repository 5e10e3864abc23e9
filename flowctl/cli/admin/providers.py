"""`flowctl providers`."""

from __future__ import annotations

import click

from flowctl.cli import output as out
from flowctl.cli.admin import installer


@click.group()
def providers() -> None:
    """Install and list Airflow's provider packages."""


@providers.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
def install(names: tuple[str, ...]) -> None:
    """Install Apache's providers, such as postgres or amazon, without Airflow.

    Each gets its newest release unless you write NAME==VERSION. If that release does not fit with
    flowctl and the other providers, nothing is installed.
    """
    before = installer.installed()
    notes = installer.install(names)
    changed = [each for each in installer.installed() if each not in before]
    for each in changed:
        out.say(f"Installed {each.name} {each.version}")
    if not changed:
        out.say("Those providers are installed already.")
    for text in notes:
        out.note(text)
    if changed:
        out.note("Restart the scheduler and any workers, so that they load the new packages.")


@providers.command("list")
@out.option
def list_providers(output: str) -> None:
    """List the installed providers."""
    records = (
        {"name": each.name, "package_name": each.package, "version": each.version}
        for each in installer.installed()
    )
    out.show(records, output)
