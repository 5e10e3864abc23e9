"""`include_prior_dates`, when two runs share a logical date."""

from datetime import UTC, datetime, timedelta

from flowctl.models.schema.tables import dag_run
from flowctl.models.transitions import xcoms
from flowctl.spec.records import XCom
from flowctl.spec.requests import PullXComs


def test_the_run_that_was_made_first_is_the_earlier(bench):
    bench.define("a")
    date = datetime(2024, 1, 1, tzinfo=UTC)
    for day, name in enumerate(["first", "second"]):
        bench.trigger(run_id=name, logical_date=date + timedelta(days=day))
        bench.end("a", xcoms=[XCom("k", f'"{name}"')])
    with bench.db.write() as conn:
        conn.execute(dag_run.update().values(sort_date=date))

        def pulled(run_id, **more):
            wanted = PullXComs("d", run_id, ["a"], "k", include_prior_dates=True, **more)
            return [row.run_id for row in xcoms.pull(conn, wanted)]

        assert (pulled("first"), pulled("second")) == (["first"], ["second"])
        assert pulled("second", every_run=True) == ["second", "first"]
