import dataclasses
import enum
import json
import sys
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pendulum
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowctl.authoring.exceptions import DeserializationError, SerializationError
from flowctl.authoring.runtime import serde


@dataclasses.dataclass(frozen=True)
class Point:
    x: int
    path: tuple
    label: str = dataclasses.field(default="", init=False)


class Colour(enum.Enum):
    RED = 1


class Money:
    __version__ = 2

    def __init__(self, cents):
        self.cents = cents

    def serialize(self):
        return {"cents": self.cents}

    @staticmethod
    def deserialize(data, version):
        return Money((data["cents"], version))


def again(value, **options):
    return serde.loads(serde.dumps(value, **options))


KEYS = st.sampled_from(["__type__", "__data__", "a"]) | st.text(max_size=3)
LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.sampled_from(["tuple", "dict", "object"]),
    st.text(max_size=5),
    st.binary(max_size=5),
    st.dates(),
    st.datetimes(),
    st.timedeltas(),
    st.decimals(allow_nan=False),
    st.frozensets(st.tuples(st.integers()), max_size=2),
)
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner)
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(VALUES)
def test_values_come_back_equal_and_of_the_same_type(value):
    found = again(value)
    assert found == value
    assert type(found) is type(value)


@pytest.mark.parametrize(
    "value",
    [
        {1, 2},
        time(1, 2),
        UUID(int=5),
        Path("/a/b"),
        Decimal("1.50"),
        Colour.RED,
        Point(1, (2, date(2024, 1, 1))),
        datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=2))),
        pendulum.duration(weeks=2, microseconds=3),
        {"__type__": "tuple", "__data__": [1]},
    ],
    ids=repr,
)
def test_other_kinds_come_back(value):
    assert again([value]) == [value]


def test_plain_values_are_plain_json():
    assert json.loads(serde.dumps({"a": [1, None, "é"]})) == {"a": [1, None, "é"]}


def test_a_date_keeps_its_zone_and_its_side_of_a_clock_change():
    first = datetime(2024, 10, 27, 0, 30, tzinfo=UTC)
    for moment in (first, first + timedelta(hours=1)):
        found = again(pendulum.instance(moment).in_timezone("Europe/Paris"))
        assert (found.timezone_name, found.timestamp()) == ("Europe/Paris", moment.timestamp())


def test_a_class_rebuilds_itself_and_is_told_its_version():
    assert again(Money(5)).cents == (5, 2)


def test_airflow_2_loses_a_tuple_inside_a_list():
    assert again([(1, (2,))], exact=False) == [[1, [2]]]
    assert again((1, [(2,)]), exact=False) == (1, [(2,)])


def test_keys_become_text_and_may_not_collide():
    assert again({1: "a", None: "b"}) == {"1": "a", "None": "b"}
    with pytest.raises(SerializationError, match="two keys"):
        serde.dumps({1: "a", "1": "b"})


def test_an_unknown_type_is_named():
    with pytest.raises(SerializationError, match=r"builtins\.object cannot be stored"):
        serde.dumps({"a": [object()]})


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(SerializationError, match="100 levels"):
        serde.dumps(loop)


@pytest.mark.parametrize("path", ["this:Zen", "builtins:dict", "os:getcwd", "pathlib:Path"])
def test_stored_text_neither_imports_nor_calls(path):
    with pytest.raises(DeserializationError):
        serde.loads(json.dumps({"__type__": "object", "__data__": [path, 0, {}]}))
    assert "this" not in sys.modules
