import json
from types import SimpleNamespace

import pytest

from flowctl.authoring.definition.assets import (
    Asset,
    AssetAlias,
    AssetAll,
    AssetAny,
    Dataset,
    Metadata,
)
from flowctl.authoring.runtime import serde
from flowctl.authoring.runtime.asset_events import InletEvents, OutletEvents

A, B, C = Asset("a"), Asset("b", "s3://bucket/b"), Asset("c")


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("orders", "orders"),
        ("/data/in/", "/data/in/"),
        ("S3://bucket/Key/", "s3://bucket/Key"),
        ("s3://bucket", "s3://bucket/"),
        ("https://host/x?b=2&a=1#part", "https://host/x?a=1&b=2"),
        ("postgresql://me:secret@db/shop/public/t", "postgres://db:5432/shop/public/t"),
        ("abfss://container@account/x", "abfss://container@account/x"),
        ("x-own://Left/As/Is/", "x-own://Left/As/Is/"),
    ],
)
def test_spellings_of_a_uri_are_one_asset(given, stored):
    assert Asset(given).uri == stored
    assert Asset(given) == Asset(stored)
    assert Asset(given).to_ref() == Asset(stored).to_ref()
    assert "secret" not in repr(Asset(given))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "needs a name or a uri"),
        ({"name": " "}, "not blank"),
        ({"name": 3}, "must be text"),
        ({"name": "x" * 1501}, "has 1501"),
        ({"uri": "airflow://x"}, "reserved"),
        ({"name": "x", "extra": {"when": object()}}, "only JSON values"),
    ],
)
def test_a_bad_asset_is_refused(arguments, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Asset(**arguments).to_ref()


def test_airflow_2_passes_extra_second():
    assert Dataset("s3://bucket/x", {"team": "sales"}).extra == {"team": "sales"}


def test_conditions_stay_flat():
    assert AssetAny(A, B, C) == A | B | C
    assert AssetAny(AssetAll(A, B), C) == A & B | C
    assert (A & B | C).requires_batching
    assert not (A | B).requires_batching


def test_assets_travel_in_xcoms():
    sent = [Asset("b", "s3://bucket/b", extra={"k": 1}), AssetAlias("later")]
    received = serde.loads(serde.dumps(sent))
    assert received == sent
    assert received[0].extra == {"k": 1}


def test_each_outlet_gets_one_event_however_it_was_named():
    events = OutletEvents(SimpleNamespace(outlets=[A, B, A, "a note on lineage"]))
    events["s3://bucket/b/"].extra["x"] = 1
    events[Asset.ref(name="b")].extra["y"] = 2
    events.add_metadata(Metadata(B, {"z": 3}))
    events[C].extra = {"not": "an outlet"}
    assert [(update.asset.name, json.loads(update.extra)) for update in events.updates()] == [
        ("a", {}),
        ("b", {"x": 1, "y": 2, "z": 3}),
    ]


def test_aliases_share_an_event_unless_the_extras_differ():
    one, two, three, unused = (AssetAlias(name) for name in ("one", "two", "three", "unused"))
    events = OutletEvents(SimpleNamespace(outlets=[one, two, three, unused]))
    events[one].add(A, {"k": 1})
    events.add_metadata(Metadata(A, {"k": 1}, alias=two))
    events[three].add(A, {"k": 2})
    assert [update.aliases for update in events.updates()] == [["one", "two"], ["three"]]


def test_only_inlets_have_a_history():
    with pytest.raises(KeyError, match="not in this task's inlets"):
        InletEvents(SimpleNamespace(inlets=[A]))[B]
