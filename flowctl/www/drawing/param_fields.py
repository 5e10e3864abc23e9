"""The form field for each of a DAG's params, and the value that its text stands for."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from typing import Any

from flowctl.rules.masking import is_sensitive, secrets_in
from flowctl.spec.dag import ParamSpec
from flowctl.spec.errors import Invalid

_TYPES = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_FORMATS = {"date": "date", "date-time": "datetime-local", "time": "time", "multiline": "textarea"}
# A browser empties one of these inputs if its value has another form.
_SHOWABLE = {"date": r"\d{4}-\d\d-\d\d", "time": r"\d\d:\d\d(:\d\d(\.\d{1,3})?)?"}
_HOLD_TEXT = ("text", "textarea", "password")


@dataclass(frozen=True)
class Field:
    name: str
    param: ParamSpec
    schema: Mapping[str, Any]
    types: list[str]
    # An input's type, or "select", "choices", "textarea", "lines" or "json".
    widget: str
    zone: tzinfo

    @property
    def key(self) -> str:
        """Apart from the form's own fields, whatever the param is called."""
        return f"param.{self.name}"

    @property
    def default(self) -> Any:
        return json.loads(self.param.default or "null")

    @property
    def is_required(self) -> bool:
        return self.default is None and "null" not in self.types

    @property
    def is_secret(self) -> bool:
        """Its default is never put in the page."""
        holds_one = self.widget in ("json", "lines") and secrets_in(self.default, self.name)
        return self.widget == "password" or bool(holds_one)

    @property
    def options(self) -> list[tuple[str, str]]:
        """Each choice as JSON, with the text to show for it."""
        names = _mapping(self.schema.get("values_display"))
        return [(json.dumps(value), str(names.get(str(value), value))) for value in self._choices]

    @property
    def _choices(self) -> list[Any]:
        return [value for value in _choices(self.schema, self.types) if value is not None]

    @property
    def initial(self) -> list[str]:
        """What the browser sends back if nobody touches the field."""
        value = self.default
        if self.widget == "choices":
            return [json.dumps(each) for each in self._choices if each in (value or ())]
        if self.widget == "checkbox":
            return ["on"] if value else []
        if value is None or self.is_secret:
            return [""]
        if self.widget == "lines":
            return ["\n".join(map(str, value))]
        if self.widget in ("select", "json", "number"):
            indent = 2 if self.widget == "json" else None
            return [json.dumps(value, indent=indent, ensure_ascii=self.widget != "json")]
        if self.widget == "datetime-local":
            return [_moment(value, UTC).astimezone(self.zone).isoformat()[:19]]
        return [str(value)]

    def read(self, sent: list[str]) -> Any:
        """An untouched field gives its default exactly as the DAG has it."""
        sent = [_one_line_break(text) for text in sent]
        if self.widget == "checkbox":
            return bool(sent)
        try:
            if self.param.default is not None and self._is_untouched(sent):
                return self.default
            if self.widget == "choices":
                return [json.loads(text) for text in sent]
            return self._value(sent[0] if sent else "")
        except (ValueError, OverflowError, RecursionError) as error:
            wanted = {"number": "a number", "datetime-local": "a date and a time"}
            fault = f"This must be {wanted.get(self.widget, 'one of the choices')}."
            is_json = self.widget == "json"
            raise Invalid(f"This is not JSON: {error}" if is_json else fault, self.key) from None

    def _is_untouched(self, sent: list[str]) -> bool:
        initial = [_one_line_break(text) for text in self.initial]
        if self.widget in ("datetime-local", "time") and sent:  # browsers drop seconds that are 0
            return initial[0] in (sent[0], f"{sent[0]}:00")
        return sent == initial

    def _value(self, text: str) -> Any:
        if not text.strip():
            if "null" in self.types:
                return None
            if self.is_required or self.widget not in (*_HOLD_TEXT, "lines"):
                raise Invalid("This needs a value.", self.key)
            return [] if self.widget == "lines" else text
        match self.widget:
            case "select" | "json":
                return json.loads(text)
            case "lines":
                return [bare for line in text.splitlines() if (bare := line.strip())]
            case "number":
                return _number(text, whole="integer" in self.types)
            case "datetime-local":
                return _moment(text, self.zone).isoformat()
            case "time":
                return text if text.count(":") > 1 else f"{text}:00"
        return text


def _one_line_break(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)


def _moment(text: str, zone: tzinfo) -> datetime:
    found = datetime.fromisoformat(text)
    return found.replace(tzinfo=found.tzinfo or zone)


def _number(text: str, *, whole: bool) -> int | float:
    """With `whole`, 5.0 and 1e3 are integers."""
    with suppress(ValueError):
        return int(text)
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return int(Decimal(text)) if whole and number.is_integer() else number


def _can_show(widget: str, default: Any) -> bool:
    """Whether an input of that type can hold the default. If not, the param is plain text."""
    if default is None:
        return True
    if widget == "datetime-local":
        with suppress(TypeError, ValueError):
            return datetime.min.year < _moment(default, UTC).year < datetime.max.year
        return False
    return widget not in _SHOWABLE or bool(re.fullmatch(_SHOWABLE[widget], str(default)))


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _choices(schema: Mapping[str, Any], types: list[str]) -> list[Any]:
    if "array" in types:
        found = _mapping(schema.get("items")).get("enum") or schema.get("examples")
    else:
        found = [schema["const"]] if "const" in schema else schema.get("enum")
        found = found or ([True, False] if sorted(types) == ["boolean", "null"] else [])
    return found if isinstance(found, list) else []


def _widget(schema: Mapping[str, Any], types: list[str], default: Any, secret: bool) -> str:
    if _choices(schema, types):
        return "choices" if "array" in types else "select"
    match [name for name in types if name != "null"]:
        case ["boolean"]:
            return "checkbox"
        case ["integer"] | ["number"] | ["integer", "number"] | ["number", "integer"]:
            return "number"
        case ["array"]:
            of_text = _mapping(schema.get("items")).get("type", "string") == "string"
            return "lines" if of_text and all(type(x) is str for x in default or ()) else "json"
        case ["string"] | []:
            plain = "textarea" if "\n" in str(default) else "text"
            special = _FORMATS.get(str(schema.get("format")), plain)
            return "password" if secret else special if _can_show(special, default) else plain
    return "json"


def fields(params: Mapping[str, ParamSpec], zone: tzinfo) -> list[Field]:
    """A param that names no type is taken to be like its default."""
    found = []
    for name, param in params.items():
        schema, default = json.loads(param.schema), json.loads(param.default or "null")
        open_ended = ["null"] if param.default == "null" else [_TYPES.get(type(default), "string")]
        declared = schema.get("type") or open_ended
        types = declared if isinstance(declared, list) else [declared]
        widget = _widget(schema, types, default, is_sensitive(name))
        found.append(Field(name, param, schema, types, widget, zone))
    return found
