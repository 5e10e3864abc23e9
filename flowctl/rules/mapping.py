"""How many instances an expansion makes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator

from flowctl.spec.dag import Length

_COMBINE: dict[str, Callable[[Iterable[int]], int]] = {
    "product": math.prod,
    "shortest": lambda counts: min(counts, default=0),
    "longest": lambda counts: max(counts, default=0),
    "sum": sum,
}


def sources(length: Length) -> Iterator[str]:
    if length.op == "xcom":
        yield length.task_id
    for part in length.parts:
        yield from sources(part)


def count(length: Length, measure: Callable[[str, str], int]) -> int:
    """`measure` gives the length of one task's XCom under one key."""
    if length.op == "literal":
        return length.count
    if length.op == "xcom":
        return measure(length.task_id, length.key)
    return _COMBINE[length.op](count(part, measure) for part in length.parts)
