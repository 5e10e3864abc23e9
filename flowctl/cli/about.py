"""Commands that need no installation: the version, completion and the list of commands."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import click
from click.shell_completion import get_completion_class

from flowctl.cli.catalogue import COMMANDS, Entry
from flowctl.spec.version import __version__


@click.command()
def version() -> None:
    click.echo(__version__)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, flags and DAG ids.

    In bash or zsh: eval "$(flowctl completion bash)". In fish: flowctl completion fish | source.
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(ctx.find_root().command, {}, "flowctl", "_FLOWCTL_COMPLETE").source())


def _lines(path: str, entries: Mapping[str, Entry]) -> Iterator[tuple[str, str]]:
    for name, entry in entries.items():
        if not isinstance(entry.target, str):
            yield from _lines(f"{path} {name}", entry.target)
        elif entry.summary:
            yield f"{path} {name}", entry.summary


@click.command()
@click.pass_context
def cheat_sheet(ctx: click.Context) -> None:
    """List every command."""
    formatter = ctx.make_formatter()
    formatter.write_dl(list(_lines("flowctl", COMMANDS)), col_max=40)
    click.echo(formatter.getvalue(), nl=False)
