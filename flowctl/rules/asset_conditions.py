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
