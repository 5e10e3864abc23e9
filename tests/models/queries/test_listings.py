import pytest
import sqlalchemy as sa

from flowctl.models.queries.attempts import ATTEMPTS
from flowctl.models.queries.audit import ENTRIES
from flowctl.models.queries.dags import DAGS
from flowctl.models.queries.filters import Like, NoneOf, StartsWith
from flowctl.models.queries.runs import RUNS
from flowctl.models.queries.tasks import TASKS
from flowctl.spec.errors import Invalid
from tests.support.reading import unlimited


def test_filters_mean_the_same_on_every_database(anywhere):
    for dag_id, tags in {"a_b": ["x", "y"], "aXb": ["x"], "A%b": []}.items():
        anywhere.dag(dag_id, tags=tags)

    def found(**where):
        return {row.dag_id for row in anywhere.rows(DAGS, **where)}

    assert found(dag_id=Like("A_")) == {"a_b"}
    assert found(dag_id=Like("%")) == {"A%b"}
    assert found(dag_id=Like("a_b|zz", wildcards=True)) == {"a_b", "aXb", "A%b"}
    assert found(dag_id=Like("b", prefix=True)) == found(dag_id=[]) == set()
    assert found(dag_id=Like("\\", wildcards=True)) == set()
    assert found(dag_id=StartsWith(["a_", "A"])) == found(dag_id=NoneOf(["aXb"])) == {"a_b", "A%b"}
    assert found(tags=["x", "y"]) == {"a_b", "aXb"}
    both = [("tags", "x"), ("tags", "y"), ("description", [None]), ("owners", None)]
    assert [row.dag_id for row in DAGS.rows(unlimited(anywhere.db), both)] == ["a_b"]
    with pytest.raises(Invalid, match="Did you mean 'dag_id'"):
        anywhere.rows(DAGS, ["dagid"])


@pytest.mark.parametrize(
    ("listing", "where", "order"),
    [
        (RUNS, {"dag_id": "d"}, ["-sort_date"]),
        (RUNS, {"state": "failed"}, []),
        (TASKS, {"dag_id": "d"}, []),
        (TASKS, {"state": "failed"}, []),
        (TASKS, {"run_pk": 1, "task_id": "a"}, ["map_index"]),
        (ATTEMPTS, {"ti_pk": 1}, []),
        (ENTRIES, {"dag_id": "d"}, []),
    ],
)
def test_a_page_neither_scans_nor_sorts_history(db, listing, where, order):
    with db.read() as conn:
        sent = []
        sa.event.listen(conn, "before_cursor_execute", lambda *call: sent.append(call[2:4]))
        listing.rows(unlimited(conn), where, order, limit=50)
        statement, values = sent[0]
        plan = [
            row.detail for row in conn.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", values)
        ]
    assert [step for step in plan if step.startswith("SCAN") or "FOR ORDER BY" in step] == []
