"""A chart stays on the run whose task is open in the panel, however many runs follow it."""

import pytest

from benchmarks.history import BUSY
from flowctl.models.schema.tables import dag, dag_run
from flowctl.models.transitions import runs
from flowctl.www.pages.charts import RUNS_SHOWN


@pytest.mark.parametrize("chart", ["tree", "graph", "gantt"])
def test_it_stays_after_more_runs_than_a_page_shows(admin, store, chart):
    newest_first = runs.RUNS.where(dag.c.dag_id == BUSY).order_by(dag_run.c.sort_date.desc())
    with store.read() as conn:
        held = conn.execute(newest_first.offset(RUNS_SHOWN + 5)).first()
    page = admin.page(f"/dags/{BUSY}/{chart}", headers={"X-Held": str(held.id)})
    assert any(link.endswith(f"/{held.run_id}/tasks/step_0") for link in page.values("href"))
