"""Puts secrets back into a value that was shown with them hidden, and then edited."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from flowctl.rules.masking import MASK
from flowctl.spec.errors import Invalid

_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[^\s,:\[\]{}"]+')


def restored_text(sent: str, shown: str, real: str) -> str:
    """`restored` for text that may be JSON, whose layout stays as it was sent."""
    if sent != shown != real:
        try:
            values = [json.loads(text) for text in (sent, shown, real)]
            return in_layout_of(sent, json.dumps(restored(*values)))
        except (ValueError, RecursionError):
            if MASK in sent and shown != MASK:
                raise Invalid(
                    f"The value is not valid JSON, so what {MASK} stands for cannot be kept.",
                    "value",
                ) from None
    return str(restored(sent, shown, real))


def in_layout_of(model: str, text: str) -> str:
    """JSON `text`, spaced and spelt like `model`, from which only some keys and scalars differ."""
    parts = list(_parts(json.loads(text)))
    if len(parts) != len(_JSON_TOKEN.findall(model)):  # it gives a key twice, or is very deep
        return text
    wanted = iter(parts)

    def spelling(token: re.Match[str]) -> str:
        part = next(wanted)
        return token[0] if _same(json.loads(token[0]), part) else json.dumps(part)

    return _JSON_TOKEN.sub(spelling, model)


def _parts(value: Any) -> Iterator[Any]:
    """Keys and scalars, in the order in which they are written."""
    if isinstance(value, dict | list):
        for part in (
            [each for item in value.items() for each in item] if isinstance(value, dict) else value
        ):
            yield from _parts(part)
    else:
        yield value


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
        return _restored_items(sent, shown, real)
    return _fresh(sent)


def _restored_items(sent: list[Any], shown: list[Any], real: list[Any]) -> list[Any]:
    """If one item was edited in place, each is known by its position, and otherwise by its look."""
    looks, sent_looks = [*map(_text, shown)], [*map(_text, sent)]
    if len(sent) == len(shown):
        edited = [new for old, new in zip(looks, sent_looks, strict=True) if new != old]
        if len(edited) == 1 and edited[0] not in looks:
            return [_restored(*each) for each in zip(sent, shown, real, strict=True)]
    known: dict[str, list[Any]] = {}
    for look, part in zip(looks, real, strict=True):
        known.setdefault(look, []).append(part)
    for look, count in Counter(sent_looks).items():
        if len({*map(_text, known.get(look, ()))}) > 1 and count != len(known[look]):
            del known[look]  # of items that look alike, there is no telling which ones stayed
    return [own.pop(0) if (own := known.get(_text(part))) else _fresh(part) for part in sent]


def _fresh(sent: Any) -> Any:
    if MASK in _text(sent):
        raise Invalid(
            f"The value has {MASK} in a part that was changed or renamed. Give the secret again.",
            "value",
        )
    return sent


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _same(one: Any, other: Any) -> bool:
    """Unlike `==`, this tells true from 1."""
    return _text(one) == _text(other)
