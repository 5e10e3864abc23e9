"""`flowctl connections`."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

import click
import msgspec

from flowctl.actions.resources import connections
from flowctl.actions.saving import OnExisting, record_export
from flowctl.cli import output as out
from flowctl.cli import session
from flowctl.cli.resources import files
from flowctl.cli.resources.env_files import Remarked
from flowctl.models.queries.secrets import CONNECTIONS
from flowctl.rules import connections as forms
from flowctl.spec.errors import Invalid
from flowctl.spec.records import ConnectionInfo

_PARTS = ("type", "host", "login", "password", "schema", "port")
_format_option = click.option(
    "--file-format",
    type=click.Choice(["json", "yaml", "env"], case_sensitive=False),
    help="By default, as the file's name says.",
)


def _every() -> list[ConnectionInfo]:
    found = connections.every(session.reader())
    for info, unreadable in found:
        if unreadable:
            out.note(
                f"Left out the connection {info.conn_id!r}: it was encrypted with another key."
            )
    return [info for info, unreadable in found if not unreadable]


def _fields(info: ConnectionInfo) -> dict[str, Any]:
    return {
        name: value for name, value in msgspec.structs.asdict(info).items() if name != "conn_id"
    }


def _record(info: ConnectionInfo) -> dict[str, Any]:
    extra: Any = info.extra or {}
    with suppress(ValueError, RecursionError):
        extra = json.loads(info.extra or "{}")
    names = ("conn_id", "conn_type", "description", "host", "schema", "login", "password", "port")
    return out.fields(info, *names) | {
        "is_encrypted": info.password is not None,
        "is_extra_encrypted": info.extra is not None,
        "extra_dejson": extra,
        "get_uri": forms.to_uri(info),
    }


@click.command()
@click.option("--conn-id", help="Only this one.")
@click.option("--show-values", is_flag=True, help="With every field, passwords too.")
@click.option("--hide-sensitive", is_flag=True, help="With every field, but for secrets.")
@out.option
def list_connections(
    conn_id: str | None, show_values: bool, hide_sensitive: bool, output: str
) -> None:
    if show_values or hide_sensitive:
        found = [info for info in _every() if conn_id in (None, info.conn_id)]
        shown = map(connections.masked, found) if hide_sensitive else found
        out.show(map(_record, shown), output, as_text=True)
    else:
        rows = CONNECTIONS.rows(session.reader(), {"conn_id": conn_id})
        names = ("conn_id", "conn_type", "host", "port", "schema", "description")
        out.show((out.fields(row, *names) for row in rows), output, as_text=True)


@click.command()
@click.argument("conn_id")
@click.option("--hide-sensitive", is_flag=True, help="Hide the password and the extra's values.")
@out.option
def get(conn_id: str, hide_sensitive: bool, output: str) -> None:
    """Show a connection and its password, from the environment or else the database."""
    text = session.from_environment("CONN", conn_id)
    info = forms.parse(conn_id, text) if text else connections.get(session.reader(), conn_id)
    show(info, hide_sensitive, output)


def show(info: ConnectionInfo, hide_sensitive: bool, output: str) -> None:
    record = _record(connections.masked(info) if hide_sensitive else info)
    if output == "table":
        out.show_one(record, output)
    else:
        out.show([record], output, as_text=True)


@click.command()
@click.argument("conn_id")
@click.option("--conn-uri", help="All of it, as type://login:password@host:port/schema?key=value.")
@click.option("--conn-json", help="All of it, as a JSON object.")
@click.option("--conn-type", help="For example postgres, or http.")
@click.option("--conn-host", help="Its host.")
@click.option("--conn-login", help="Its login.")
@click.option("--conn-password", help="Its password.")
@click.option("--conn-schema", help="Its schema or database.")
@click.option("--conn-port", help="Its port.")
@click.option("--conn-extra", metavar="JSON", help="Further settings.")
@click.option("--conn-description", help="What it is for.")
@click.option("--overwrite", is_flag=True, help="Replace a connection that has this id.")
def add(
    conn_id: str, conn_uri: str | None, conn_json: str | None, overwrite: bool, **given: str | None
) -> None:
    """Make a connection from a URI, from JSON, or from its parts."""
    parts = {name: given[f"conn_{name}"] for name in _PARTS if given[f"conn_{name}"] is not None}
    if sum(map(bool, (conn_uri, conn_json, parts))) != 1:
        raise click.UsageError(
            "Give one of --conn-uri, --conn-json, or --conn-type with its parts."
        )
    if conn_json and not conn_json.lstrip().startswith("{"):
        raise click.BadParameter("it must be a JSON object.", param_hint="--conn-json")
    if conn_uri and ":" not in conn_uri:
        raise click.BadParameter(
            "it must begin with a type, as in postgres://.", param_hint="--conn-uri"
        )
    if whole := conn_uri or conn_json:
        info = forms.parse(conn_id, whole)
    else:
        info = forms.from_fields(conn_id, {"conn_type": parts.pop("type", None)} | parts)
    if not info.conn_type:
        raise Invalid("A connection needs a type, such as postgres or http.")
    info.extra = given["conn_extra"] or info.extra
    info.description = given["conn_description"] or info.description
    on_existing: OnExisting = "overwrite" if overwrite else "fail"
    connections.save(session.database(), session.actor(), [info], on_existing)
    out.say(f"Successfully added `conn_id`={conn_id}")


@click.command()
@click.argument("conn_id")
@out.yes_option
def delete(conn_id: str, yes: bool) -> None:
    out.confirm(f"Delete the connection {conn_id}?", yes, only_a_person=True)
    connections.delete(session.database(), session.actor(), conn_id)
    out.say(f"Deleted the connection {conn_id}.")


def _from_file(conn_id: str, given: Any) -> ConnectionInfo:
    if isinstance(given, Remarked):  # a comment only fills in what its line leaves empty
        fields = _fields(_from_file(conn_id, given.text))
        given = fields | {
            name: value for name, value in given.fields.items() if not fields.get(name)
        }
    if isinstance(given, list) and len(given) == 1:  # 1.10 allowed several under one id
        [given] = given
    if isinstance(given, str) and ":" in given:
        return forms.parse(conn_id, given)
    if not isinstance(given, dict):
        raise Invalid(f"The connection {conn_id!r} must be one URI, or one object of fields.")
    fields = {name.strip().lower(): value for name, value in given.items()}
    fields.pop("team_name", None)
    if fields.get("conn_id", conn_id) != conn_id:
        raise Invalid(f"The connection {conn_id!r} holds another conn_id, {fields['conn_id']!r}.")
    if "extra_dejson" in fields:
        if fields.get("extra"):
            raise Invalid(f"The connection {conn_id!r} may have extra or extra_dejson, not both.")
        fields["extra"] = fields.pop("extra_dejson")
    return forms.from_fields(conn_id, fields)


@click.command()
@files.argument
@click.option("--overwrite", is_flag=True, help="Replace connections that exist.")
@_format_option
def import_connections(file: str, overwrite: bool, file_format: str | None) -> None:
    """Add every connection in a JSON, YAML or .env file, or none if any is faulty."""
    given = [_from_file(name, fields) for name, fields in files.read(file, file_format).items()]
    on_existing: OnExisting = "overwrite" if overwrite else "skip"
    saved = connections.save(session.database(), session.actor(), given, on_existing)
    files.report(saved, "connection", " To replace, add --overwrite.")


@click.command()
@files.argument
@_format_option
@click.option(
    "--serialization-format",
    type=click.Choice(["uri", "json"]),
    help="Each value's form in an env file.",
)
def export(file: str, file_format: str | None, serialization_format: str | None) -> None:
    """Write the connections, with their passwords, to a file, or with - to stdout."""
    file_format = file_format or files.format_of(file)
    if serialization_format and file_format != "env":
        raise click.UsageError("--serialization-format applies only to an env file.")
    found = {
        info.conn_id: _for_env(info, serialization_format)
        if file_format == "env"
        else _fields(info)
        for info in _every()
    }
    record_export(session.database(), session.actor(), "connections")
    files.write(file, found, "connection", file_format)


def _for_env(info: ConnectionInfo, form: str | None) -> str | Remarked:
    """By default a URI, or JSON where no URI gives the same connection back."""
    if form != "json" and (uri := _as_uri(info)):
        return uri
    if form == "uri":
        raise Invalid(
            f"Nothing was exported: no URI gives the connection {info.conn_id!r} back as it is. "
            "Use --serialization-format json."
        )
    return json.dumps(_fields(info))


def _as_uri(info: ConnectionInfo) -> str | Remarked | None:
    for uri in forms.to_uri(info), forms.to_uri(info, extra_as_text=True):
        with suppress(Invalid):
            read = _fields(_from_file(info.conn_id, uri))
            lost = {name: value for name, value in _fields(info).items() if read[name] != value}
            if not any(read[name] or lost[name] for name in lost.keys() - {"description"}):
                return Remarked(uri, lost) if lost else uri
    return None
