"""Airflow commands that have nothing to do here. They say so, and let a script go on."""

import click


def _explaining(text: str) -> click.Command:
    return click.Command(
        None,
        help=text,
        callback=lambda: click.echo(text, err=True),
        context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
    )


part_of_scheduler = _explaining(
    "This has no effect: `flowctl scheduler` also reads the DAG files and runs the triggers."
)
sync_perm = _explaining("This has no effect: the roles Viewer, Op and Admin are built in.")
default_connections = _explaining(
    "This has no effect: flowctl has no sample connections. Use `flowctl connections add`."
)
