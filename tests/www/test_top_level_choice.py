"""A DAG's details say whether attempts share its top level, and why."""

import msgspec
import pytest

from flowctl.models.transitions import dag_files
from flowctl.spec.dag import DagSpec
from flowctl.spec.footprint import Footprint
from flowctl.spec.jobs import Parsed


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ('{"proven": true}', "Can be shared between attempts"),
        ('{"volatile": "f at <b>.py:3"}', "Because of f at &lt;b&gt;.py:3."),
        # Earlier releases stored this for a file in which they had noticed nothing.
        ('{"seconds": 0.01}', "Not decided yet"),
    ],
)
def test_the_choice_is_shown(store, admin, stored, shown):
    parsed, footprint = (
        Parsed(dags=[DagSpec(dag_id="d")]),
        msgspec.json.decode(stored, type=Footprint),
    )
    store.transact(lambda conn: dag_files.store(conn, "d.py", parsed, footprint, 0))
    assert shown in admin.get("/dags/d/details").text
