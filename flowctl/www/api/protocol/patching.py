"""What a PATCH changes: the fields that its mask names, and never a secret for its stand-in."""

from __future__ import annotations

import json
from typing import Any

from marshmallow import Schema

from flowctl.rules.masking import MASK
from flowctl.spec.errors import Invalid, suggestion
from flowctl.www.api.protocol import fields
from flowctl.www.api.protocol.lists import listed
from flowctl.www.api.protocol.routing import Args

UPDATE_MASK = {"update_mask": fields.many(fields.name())}
QUERY = fields.schema("Query", **UPDATE_MASK)


def masked(body: Args, query: Args, schema: Schema) -> Args:
    """The fields of the body that `update_mask` names, or all of them if there is none."""
    names = listed(query.get("update_mask"))
    for name in names:
        if name not in schema.fields:
            hint = suggestion(name, schema.fields)
            raise Invalid(f"update_mask names {name!r}, which is no field.{hint}", "update_mask")
    return {name: value for name, value in body.items() if name in names or not names}


def same_name(body: Args, field: str, in_path: str) -> None:
    if body.get(field) not in (None, in_path):
        raise Invalid(f"The body's {field} is not the one in the path, {in_path!r}.", field)


def restored(sent: Any, shown: Any, real: Any) -> Any:
    """`sent` is an edited copy of `shown`, which is `real` with its secrets hidden."""
    return sent if _same(shown, real) else _restored(sent, shown, real)


def _restored(sent: Any, shown: Any, real: Any) -> Any:
    if _same(sent, shown):
        return real
    if all(isinstance(each, dict) for each in (sent, shown, real)):
        both = shown.keys() & real.keys()
        return {
            key: _restored(part, shown[key], real[key]) if key in both else _fresh(part)
            for key, part in sent.items()
        }
    if all(isinstance(each, list) for each in (sent, shown, real)):
        # Items may have moved, so only one that is unchanged is known again.
        known: dict[str, list[Any]] = {}
        for look, part in zip(shown, real, strict=True):
            known.setdefault(_text(look), []).append(part)
        return [own.pop(0) if (own := known.get(_text(part))) else _fresh(part) for part in sent]
    return _fresh(sent)


def _fresh(sent: Any) -> Any:
    if MASK in _text(sent):
        raise Invalid(f"The value has {MASK} in a part that was changed. Send the secret.", "value")
    return sent


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _same(one: Any, other: Any) -> bool:
    """Unlike `==`, this tells true from 1."""
    return _text(one) == _text(other)
