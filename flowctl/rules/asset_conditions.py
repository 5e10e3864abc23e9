"""Whether the events that a DAG has received satisfy its asset schedule."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from flowctl.spec.dag import AssetCondition, AssetRef
from flowctl.spec.records import AssetEventInfo


def leaves(condition: AssetCondition | None) -> Iterator[AssetRef]:
    if condition:
        if condition.asset:
            yield condition.asset
        for part in condition.parts:
            yield from leaves(part)


def updated(ref: AssetRef, events: Sequence[AssetEventInfo]) -> bool:
    if ref.alias:
        return any(ref.name in event.aliases for event in events)
    return any(
        ref.name in ("", event.asset.name) and ref.uri in ("", event.asset.uri) for event in events
    )


def met(condition: AssetCondition, events: Sequence[AssetEventInfo]) -> bool:
    if condition.asset:
        return updated(condition.asset, events)
    combine = all if condition.op == "all" else any
    return bool(events) and combine(met(part, events) for part in condition.parts)


def in_words(condition: AssetCondition, events: Sequence[AssetEventInfo] = ()) -> str:
    """For example "(orders [updated] and refunds) or fx"."""
    if ref := condition.asset:
        name = ref.name or ref.uri
        return f"{name} [updated]" if updated(ref, events) else name
    parts = _operands(condition)
    words = [
        in_words(part, events) if part.asset or len(parts) == 1 else f"({in_words(part, events)})"
        for part in parts
    ]
    return (" and " if condition.op == "all" else " or ").join(words)


def _operands(condition: AssetCondition) -> list[AssetCondition]:
    """Without the nesting that changes nothing, as in (a & b) & c."""
    found = []
    for part in condition.parts:
        is_plain = part.op == condition.op or len(part.parts) == 1
        found += _operands(part) if is_plain else [part]
    return found
