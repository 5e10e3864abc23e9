"""A DAG that was deleted, and whose file is still there."""

from flowctl.actions import Actor
from flowctl.actions import dags as dag_actions
from flowctl.models.schema.tables import audit


def test_a_deleted_dag_comes_back_paused_though_the_audit_log_was_pruned(bench, home):
    for _ in range(2):
        bench.define("a")
        dag_actions.delete(bench.db, Actor("root", "cli"), "d")
        bench.do(lambda conn: conn.execute(audit.delete()))
        bench.define("a", dag_id="other")
        bench.define("a")
        assert (bench.dag().is_paused, bench.dag("other").is_paused) == (True, False)
