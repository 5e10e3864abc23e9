import pytest
import sqlalchemy as sa

from flowctl.models.queries import listings
from flowctl.models.queries.paging import Like, NoneOf, StartsWith
from flowctl.models.transitions import audit
from flowctl.spec.errors import Invalid


def test_filters_mean_the_same_on_every_database(anywhere):
    for dag_id, tags in {"a_b": ["x", "y"], "aXb": ["x"], "A%b": []}.items():
        anywhere.dag(dag_id, tags=tags)

    def found(**where):
        return {row.dag_id for row in anywhere.rows(listings.DAGS, **where)}

    assert found(dag_id=Like("A_")) == {"a_b"}
    assert found(dag_id=Like("%")) == {"A%b"}
    assert found(dag_id=Like("a_b|zz", wildcards=True)) == {"a_b", "aXb", "A%b"}
    assert found(dag_id=Like("b", prefix=True)) == found(dag_id=[]) == set()
    assert found(dag_id=Like("\\", wildcards=True)) == set()
    assert found(dag_id=StartsWith(["a_", "A"])) == found(dag_id=NoneOf(["aXb"])) == {"a_b", "A%b"}
    assert found(tags=["x", "y"]) == {"a_b", "aXb"}
    assert found(all_tags=["x", "y"], description=[None], owners=None) == {"a_b"}
    with pytest.raises(Invalid, match="Did you mean 'dag_id'"):
        anywhere.rows(listings.DAGS, ["dagid"])


@pytest.mark.parametrize(
    ("listing", "where", "order"),
    [
        (listings.RUNS, {"dag_id": "d"}, ["-sort_date"]),
        (listings.RUNS, {"state": "failed"}, []),
        (listings.TASKS, {"dag_id": "d"}, []),
        (listings.TASKS, {"state": "failed"}, []),
        (listings.TASKS, {"run_pk": 1, "task_id": "a"}, ["map_index"]),
        (listings.ATTEMPTS, {"ti_pk": 1}, []),
        (audit.ENTRIES, {"dag_id": "d"}, []),
    ],
)
def test_a_page_neither_scans_nor_sorts_history(db, listing, where, order):
    with db.read() as conn:
        sent = []
        sa.event.listen(conn, "before_cursor_execute", lambda *call: sent.append(call[2:4]))
        listing.rows(conn, where, order, limit=50)
        statement, values = sent[0]
        plan = [
            row.detail for row in conn.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", values)
        ]
    assert [step for step in plan if step.startswith("SCAN") or "FOR ORDER BY" in step] == []
