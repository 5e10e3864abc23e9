"""The items of an expansion, against Python's own ways to combine lists."""

import itertools

from hypothesis import given
from hypothesis import strategies as st

from flowctl.rules import mapping
from flowctl.spec.dag import Length

COMBINE = {
    "product": itertools.product,
    "shortest": zip,
    "longest": lambda *parts: itertools.zip_longest(*parts, fillvalue=()),
    "sum": lambda *parts: zip(itertools.chain(*parts)),
}
LENGTHS = st.recursive(
    st.just(Length("xcom")),
    lambda parts: st.builds(
        Length, st.sampled_from(list(COMBINE)), parts=st.lists(parts, min_size=1, max_size=3)
    ),
    max_leaves=4,
)


def elements(data, length):
    return [sorted(data.draw(st.sets(st.integers(0, 3)))) for _ in mapping.lists(length)]


def named(item):
    return tuple((n, element) for n, element in enumerate(item) if element is not None)


def combined(length, lists):
    if length.op == "xcom":
        n, found = next(lists)
        return [((n, element),) for element in found]
    parts = [combined(part, lists) for part in length.parts]
    return [tuple(itertools.chain(*shares)) for shares in COMBINE[length.op](*parts)]


@given(LENGTHS, st.data())
def test_a_first_expansion_numbers_its_items_as_python_would(length, data):
    lists = elements(data, length)
    items = mapping.assign(length, lists, {})
    expected = dict(enumerate(combined(length, enumerate(lists))))
    assert {index: named(item) for index, item in items.items()} == expected
    assert mapping.assign(length, lists, items) == items


@given(LENGTHS, st.data())
def test_an_index_never_gets_another_item_nor_an_item_another_index(length, data):
    made = {}
    for _ in range(3):
        lists = elements(data, length)
        items = mapping.assign(length, lists, made)
        assert all(made.get(index, item) == item for index, item in items.items())
        assert all(element in lists[n] for item in items.values() for n, element in named(item))
        made |= items
        assert len(set(made.values())) == len(made)
        assert mapping.assign(length, lists, made) == items
