"""Hides secrets in what callbacks and notifiers send out, which no log's masking sees."""

from __future__ import annotations

import re
from collections.abc import Callable, MutableMapping
from contextlib import suppress
from typing import Any

from flowctl.authoring.exceptions import AirflowException
from flowctl.authoring.secrets.hiding import secrets_held_by, with_texts
from flowctl.rules import masking

# A template's expression that reads a connection or a Variable.
_LOOKUP = re.compile(r"\{\{(?:(?!\}\}).)*?(?<![\w.])(?:conn|var)[.\[].*?\}\}", re.DOTALL)


def _chain(first: BaseException) -> list[BaseException]:
    """An exception, and all that a traceback would print with it."""
    found = [first]
    for error in found:
        members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        given = (each for each in error.args if isinstance(each, BaseException))
        for other in error.__cause__, error.__context__, *members, *given:
            if other is not None and not any(other is each for each in found):
                found.append(other)
    return found


def _fields(error: BaseException) -> dict[str, Any]:
    built_in = ("args", "strerror", "filename", "filename2", "msg")  # these are not in `vars`
    values = {name: getattr(error, name, None) for name in built_in}
    return {name: value for name, value in values.items() if value} | vars(error)


def _printed(error: BaseException) -> list[str]:
    with suppress(Exception):
        return [str(error), repr(error)]
    return []


def hide_in_exception(context: MutableMapping[str, Any]) -> None:
    """Take the secrets out of the context's `exception`, which keeps its class if it can."""
    if not isinstance(first := context.get("exception"), BaseException):
        return
    errors = _chain(first)
    if not (found := secrets_held_by([[_fields(each), _printed(each)] for each in errors])):
        return
    hide = masking.Masker.of(found).text
    for error in errors:
        for name, value in _fields(error).items():
            with suppress(AttributeError):  # read-only
                setattr(error, name, with_texts(value, hide))
    # Its text may come from an object that it holds.
    if any(secret in text for each in errors for text in _printed(each) for secret in found):
        words = hide(": ".join([type(first).__name__, *_printed(first)[:1]]))
        context["exception"] = AirflowException(words).with_traceback(first.__traceback__)


def hide_in_field(name: str, source: Any, rendered: Any, render: Callable[[str], Any]) -> Any:
    """A notifier's rendered field, without the secrets that came into it by accident.

    The notifier may need some to log in: those under a sensitive name, those written in the
    field's `source`, and those that it reads from `conn` or `var`.
    """
    if masking.is_sensitive(name) or not (found := secrets_held_by(rendered)):
        return rendered
    meant = [source, masking.secrets_in(rendered) if _names_a_secret(source) else ()]

    def read(text: str) -> str:
        for lookup in _LOOKUP.findall(text):
            with suppress(Exception):  # it may need the rest of its template
                meant.append(render(lookup))
        return text

    with_texts(source, read)
    return with_texts(rendered, masking.Masker.of(found - secrets_held_by(meant)).text)


def _names_a_secret(source: object) -> bool:
    """As `headers={"Authorization": "{{ params.key }}"}` does."""
    return isinstance(source, dict) and any(map(masking.is_sensitive, source))
