"""Says in plain words why a value does not fit its param. The value itself may be a secret."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flowctl.rules import wording

if TYPE_CHECKING:
    from jsonschema import ValidationError

_KINDS = {
    "integer": "a whole number",
    "number": "a number",
    "string": "text",
    "boolean": "true or false",
    "array": "a list",
    "object": "a JSON object",
    "null": "empty",
}
_FORMATS = {
    "date": "a date such as 2025-12-31",
    "time": "a time such as 18:30:00",
    "date-time": "a date and a time such as 2025-12-31T18:30:00+00:00",
    "email": "an email address",
    "idn-email": "an email address",
}
_RULES = {
    "minimum": "be at least {}",
    "maximum": "be at most {}",
    "exclusiveMinimum": "be more than {}",
    "exclusiveMaximum": "be less than {}",
    "multipleOf": "be a multiple of {}",
    "const": "be {}",
    "pattern": "match the pattern `{}`",
    "uniqueItems": "hold nothing twice",
    "additionalProperties": "hold only the keys that the DAG names",
}
_COUNTED = {"Length": "character", "Items": "item", "Properties": "key"}


def in_words(error: ValidationError) -> str:
    parts = [f"item {at + 1}" if isinstance(at, int) else f"`{at}`" for at in error.absolute_path]
    subject = " of ".join(reversed(parts)) or "this"
    return f"{subject[0].upper()}{subject[1:]} must {_demand(error)}."


def _demand(error: ValidationError) -> str:
    keyword, wanted = str(error.validator), error.validator_value
    each = [str(one) for one in wanted] if isinstance(wanted, list) else [str(wanted)]
    if keyword in _RULES:
        return _RULES[keyword].format(wanted)
    if keyword[3:] in _COUNTED:
        bound = "at least" if keyword.startswith("min") else "at most"
        return f"have {bound} {wording.count(int(float(each[0])), _COUNTED[keyword[3:]])}"
    match keyword:
        case "type":
            return f"be {' or '.join(_KINDS[name] for name in each)}"
        case "format":
            return f"be {_FORMATS.get(each[0], f'a valid {each[0]}')}"
        case "enum":
            return f"be one of {', '.join(each)}"
        case "required":
            return f"have {' and '.join(f'`{name}`' for name in each)}"
    return f"fit the param's `{keyword}` rule"
