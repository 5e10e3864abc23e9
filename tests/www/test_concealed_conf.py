"""A secret that only a run's own spans tell of is neither shown nor found by a search."""

import json

from flowctl.models.queries import runs
from flowctl.models.schema.tables import dag_run
from flowctl.rules.masking import Masker
from tests.support.reading import unlimited


def test_a_conf_is_shown_and_searched_with_its_spans_hidden(admin, store):
    run, conf = runs.latest(unlimited(store), "wide"), json.dumps({"place": "at hunter2222"})
    values = {"conf": conf, "secret_spans": Masker.of(["hunter2222"]).spans(conf)}
    with store.write() as conn:
        conn.execute(dag_run.update().where(dag_run.c.id == run.id).values(values))

    def found(text):
        reply = admin.get("/api/v2/dags/wide/dagRuns", query_string={"conf_contains": text})
        return [each["conf"] for each in reply.json["dag_runs"]]

    assert (found("place"), found("hunter")) == ([{"place": "at ***"}], [])
    assert "at ***" in admin.page(f"/dags/wide/runs/{run.run_id}").text
