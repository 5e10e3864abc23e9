"""Which failures are the same error, though their places, ids and numbers differ."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Protocol, TypeVar

_PLACE = re.compile(r" \([^()]+:\d+\)(?=$|; retry policy)")
_EXCEPTION = re.compile(r"[\w.]+(: |$)")
_ID_OR_NUMBER = re.compile(
    r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"  # a UUID, of which a part may have no digit
    r"|\b[0-9a-f]{8,}\b"
    r"|(?<=/)tmp\w{8}\b"
    r"|(?<![^\W_])[^\W\d_]*\d[^\W_]*",  # a word with a digit in it
    re.IGNORECASE,
)
_SERIES = re.compile(r"-?#(?:[-+.,:/_ ]{1,2}#)*")  # such as a date, an address or a list
_PLURAL = re.compile(r"(# \w+)s\b")
FAIL_FAST = "failed, and the DAG has fail_fast"  # ends the reason of each task that it halts


class Failed(Protocol):
    @property
    def reason(self) -> str: ...
    @property
    def dag_id(self) -> str: ...
    @property
    def run_id(self) -> str: ...
    @property
    def task_id(self) -> str | None: ...


F = TypeVar("F", bound=Failed)


def grouped(failures: Iterable[F]) -> dict[str, list[F]]:
    """By the pattern that their reasons share."""
    alike = defaultdict(list)
    for failure in failures:
        alike[pattern(failure.reason)].append(failure)
    groups: dict[str, list[F]] = defaultdict(list)
    for shared, members in alike.items():
        # A word is a name only if it is one for all of them: a DAG may be called `connection`.
        nameless = {pattern(_without_names(member)) for member in members}
        groups[nameless.pop() if len(nameless) == 1 else shared] += members
    return groups


@functools.lru_cache(maxsize=16_384)
def pattern(reason: str) -> str:
    """The reason without its file and line, and with # for each id and number."""
    exception, message = _split(_PLACE.sub("", reason))
    return exception + _PLURAL.sub(r"\1", _SERIES.sub("#", _ID_OR_NUMBER.sub("#", message)))


def _split(reason: str) -> tuple[str, str]:
    end = found.end() if (found := _EXCEPTION.match(reason)) else 0
    return reason[:end], reason[end:]


def _without_names(failure: Failed) -> str:
    """A task's id is often a plain word, so it counts only where it is set off as a name."""
    exception, message = _split(_PLACE.sub("", failure.reason))
    names = ("", failure.run_id), ("", failure.dag_id), (r"[`'\".=]|[Tt]ask ", failure.task_id)
    for before, name in names:
        if name and name in message and name != message:
            message = re.sub(rf"({before})(?<![^\W_]){re.escape(name)}(?![^\W_])", r"\1#", message)
    return exception + message
