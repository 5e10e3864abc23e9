"""What the scheduler makes of a DAG whose Airflow version is switched."""

from datetime import UTC, datetime

from flowctl.spec.dag import Schedule, TimetableSpec


def define(bench, version, intervals):
    timetable = TimetableSpec("cron", crons=["0 0 * * *"], data_intervals=intervals)
    start = datetime(2024, 5, 31, tzinfo=UTC)
    schedule = Schedule(timetable, start_date=start, catchup=version == 2)
    bench.define("a", schedule=schedule, airflow_version=version)


def pass_days(bench, number):
    for _ in range(number):
        bench.drain()
        bench.advance(days=1)
    bench.drain()


def days(bench):
    return [(run.logical_date.day, run.data_interval_end.day) for run in bench.runs()]


def test_going_to_3_and_back_runs_each_day_once(bench):
    define(bench, 2, intervals=True)
    define(bench, 3, intervals=False)
    bench.restart()
    pass_days(bench, 2)
    assert days(bench) == [(31, 1), (1, 2), (2, 2), (3, 3)]
    define(bench, 2, intervals=True)
    pass_days(bench, 2)
    assert days(bench)[4:] == [(4, 5)]


def test_a_run_is_not_lost_because_the_other_version_used_its_id(bench):
    define(bench, 3, intervals=True)
    define(bench, 2, intervals=True)
    pass_days(bench, 2)
    assert days(bench) == [(31, 1), (1, 2), (2, 3)]


def test_a_run_under_way_keeps_its_version(bench):
    define(bench, 2, intervals=True)
    define(bench, 3, intervals=False)
    assert bench.runs()[0].version_pk != bench.dag().version_pk
