"""What a provider says of the form for one type of connection."""

from __future__ import annotations

from typing import Literal

from flowctl.spec.dag import Data

FieldKind = Literal["string", "password", "integer", "number", "boolean", "json"]


class ExtraField(Data):
    """A field whose value is one key of the connection's extra."""

    key: str
    label: str
    kind: FieldKind = "string"
    description: str | None = None
    default: str | None = None
    choices: dict[str, str] = {}  # each value, and its label


class ConnectionType(Data):
    name: str
    title: str = ""
    # These three are about the fields that every connection has.
    hidden: list[str] = []
    labels: dict[str, str] = {}
    placeholders: dict[str, str] = {}
    fields: list[ExtraField] = []
