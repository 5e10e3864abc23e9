"""Which rows a bulk form means: those that were ticked, or all that a list's filters match."""

from __future__ import annotations

from collections.abc import Mapping

from flask import request

from flowctl.actions.bulk import plans
from flowctl.models.queries import dags, runs
from flowctl.models.queries.filters import Test
from flowctl.models.queries.listing import Listing
from flowctl.models.queries.reader import R, Reader
from flowctl.spec.errors import Invalid
from flowctl.www.pages import forms, lists

_PLACE = "dag_id", "run_id"
_FILTERS = "q", "dag", "state", "type", "since", "until", "backfill", "pool", "group", "show", "tag"
_LARGEST_KEY = 2**63 - 1


def filters(given: Mapping[str, str]) -> list[tuple[str, str]]:
    """Those of a list's arguments that decide which rows it has."""
    return [(name, given[name]) for name in _FILTERS if given.get(name)]


def carried() -> list[tuple[str, str]]:
    """The fields that a preview passes on to its confirmation."""
    names = "do", "all", "row", *_PLACE, *_FILTERS
    return [(name, value) for name in names for value in request.form.getlist(name)]


def run_filters(reader: Reader) -> Mapping[str, object]:
    dag_id = forms.text("dag_id")
    return lists.run_filters() | {"dag_pk": dags.get(reader, dag_id).id if dag_id else None}


def task_filters(reader: Reader) -> Mapping[str, object]:
    if run_id := forms.text("run_id"):
        return lists.filters_in_run(reader, runs.get(reader, forms.required("dag_id"), run_id))
    return lists.task_filters()


def rows(reader: Reader, listing: Listing[R], where: Mapping[str, object]) -> list[R]:
    """A preview pins its rows, so that those which come to match later are left alone."""
    tests: list[Test] = []
    if "all" in request.form:
        tests += where.items()
        pks = _keys("pinned") if "pinned" in request.form else None
    elif not (pks := _keys("row")):
        raise Invalid("Nothing is selected. Tick some rows of the list first.")
    return plans.select(reader, listing, tests, pks)


def _keys(name: str) -> list[int]:
    """A field may hold many, since a form may have only so many fields."""
    words = " ".join(request.form.getlist(name)).split()
    return [forms.whole(word, name, 0, most=_LARGEST_KEY) for word in words]
