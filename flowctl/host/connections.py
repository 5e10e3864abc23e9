"""Describes the installed providers' connection types, and tests a connection with its hook."""

from __future__ import annotations

import json
import os
import pkgutil
import sys
import uuid
from contextlib import suppress
from typing import Any
from unittest.mock import Mock

import msgspec

from flowctl.authoring import providers
from flowctl.authoring.secrets.connection import Connection
from flowctl.rules.masking import is_sensitive
from flowctl.spec.connection_types import ConnectionType, ExtraField, FieldKind
from flowctl.spec.jobs import ConnectionTestJob, ConnectionTypesJob, Done
from flowctl.spec.records import ConnectionInfo

_DECLARATIONS = {"hook-name", "ui-field-behaviour", "conn-fields"}
_KINDS: dict[str, FieldKind] = {
    "integer": "integer",
    "number": "number",
    "boolean": "boolean",
    "object": "json",
    "array": "json",
}
_WIDGET_TYPES = {"IntegerField": "integer", "FloatField": "number", "BooleanField": "boolean"}


def run(job: ConnectionTypesJob | ConnectionTestJob) -> Done:
    if isinstance(job, ConnectionTestJob):
        return _test(job.connection)
    found = {name: ConnectionType(name) for name in providers.BUILT_IN_HOOKS}
    for _, item in providers.declared("connection-types"):
        name = item["connection-type"]
        found[name] = ConnectionType(name)
        with suppress(Exception):  # a type whose provider is faulty gets the plain form
            found[name] = _described(name, item if item.keys() & _DECLARATIONS else _ask_hook(item))
    return Done(connection_types=[found[name] for name in sorted(found)])


def _test(info: ConnectionInfo) -> Done:
    # A hook looks its connection up by id. No secrets backend has this one.
    conn_id = f"test_{uuid.uuid4().hex}"
    os.environ[f"FLOWCTL_CONN_{conn_id.upper()}"] = json.dumps(msgspec.structs.asdict(info))
    works, words = Connection.get(conn_id).test_connection()
    return Done(error=None if works else str(words).replace(conn_id, info.conn_id) or "it failed")


def _described(name: str, item: dict[str, Any]) -> ConnectionType:
    behaviour = item.get("ui-field-behaviour") or {}
    return ConnectionType(
        name,
        title=str(item.get("hook-name") or ""),
        hidden=[str(each) for each in behaviour.get("hidden-fields") or ()],
        labels=_texts(behaviour.get("relabeling")),
        placeholders=_texts(behaviour.get("placeholders")),
        fields=[_field(key, each) for key, each in (item.get("conn-fields") or {}).items()],
    )


def _texts(given: dict[str, Any] | None) -> dict[str, str]:
    return {key: str(text) for key, text in (given or {}).items()}


def _field(key: str, given: dict[str, Any]) -> ExtraField:
    schema = given.get("schema") or {}
    types = schema.get("type") or []
    kind: FieldKind = next((kind for name, kind in _KINDS.items() if name in types), "string")
    if kind == "string" and (schema.get("format") == "password" or is_sensitive(key)):
        kind = "password"
    default = schema.get("default")
    return ExtraField(
        key,
        label=str(given.get("label") or key),
        kind=kind,
        description=str(given.get("description") or "") or None,
        default=None if default in (None, "") else json.dumps(default).strip('"'),
        choices={str(each): str(each) for each in schema.get("enum") or () if each is not None},
    )


def _ask_hook(item: dict[str, Any]) -> dict[str, Any]:
    """An older provider declares nothing, and has its hook build widgets for Airflow 2's pages."""
    widgets = Mock(BS3PasswordFieldWidget=lambda: "password")
    sys.modules["flask_appbuilder"] = sys.modules["flask_appbuilder.fieldwidgets"] = widgets
    sys.modules["flask_babel"] = Mock(lazy_gettext=str, gettext=str)
    hook = pkgutil.resolve_name(item["hook-class-name"])
    behaviour = hook.get_ui_field_behaviour()
    prefix = f"extra__{item['connection-type']}__"
    return {
        "hook-name": getattr(hook, "hook_name", None),
        "ui-field-behaviour": {key.replace("_", "-"): value for key, value in behaviour.items()},
        "conn-fields": {
            key.removeprefix(prefix): _as_declared(widget)
            for key, widget in hook.get_connection_form_widgets().items()
        },
    }


def _as_declared(widget: Any) -> dict[str, Any]:
    """`widget` is one of WTForms' unbound fields."""
    kind, options = widget.field_class.__name__, widget.kwargs
    is_password = kind == "PasswordField" or options.get("widget") == "password"
    return {
        "label": widget.args[0] if widget.args else options.get("label"),
        "description": options.get("description"),
        "schema": {
            "type": _WIDGET_TYPES.get(kind),
            "format": "password" if is_password else None,
            "default": options.get("default"),
        },
    }
