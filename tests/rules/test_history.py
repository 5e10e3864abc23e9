"""Grouping failures by cause, and the dates that a schedule asks for."""

import random
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from flowctl.rules import timetables
from flowctl.rules.history import causes, gaps
from flowctl.spec.dag import TimetableSpec


def count_of_groups(*reasons, dags=("sales", "stock"), tasks=("load", "parse")):
    failures = [
        SimpleNamespace(reason=reason, dag_id=dag, run_id=f"by-{task}", task_id=task)
        for reason, dag, task in zip(reasons, dags, tasks, strict=True)
    ]
    return len(causes.grouped(failures))


@pytest.mark.parametrize(
    "pair",
    [
        ("ValueError: no rows (sales.py:14)", "ValueError: no rows (stock.py:7)"),
        ("TimeoutError (a.py:1)", "TimeoutError (b.py:2)"),
        ("E: 1 row in 0.5s", "E: 12,000 rows in 31s"),
        ("E: 10.0.0.1:5432 refused", "E: 10.2.33.4:6432 refused"),
        ("E: no s3://b/2024-01-01T00:00:00+00:00", "E: no s3://b/2025-11-30T06:10:00+00:00"),
        (
            "E: job 0f8fad5b-abcd-469f-a165-70867728950e",
            "E: job 7c9e6679-7425-40de-bead-e07fc1f90ae7",
        ),
        ("E: object at 0x7f3a2c", "E: object at 0x55de10"),
        ("E: bad ids [1, 2, 3]", "E: bad ids [-7]"),
        ("E: no /tmp/tmpab_cdxyz/f", "E: no /tmp/tmp9q8w7e6r/f"),
        ("E: no table sales_raw", "E: no table stock_raw"),
        ("E: task load of by-load died", "E: task parse of by-parse died"),
        ("E: sales is down", "E: sales is down"),
    ],
)
def test_the_same_error_is_one_group(pair):
    assert count_of_groups(*pair) == 1


@pytest.mark.parametrize(
    "pair",
    [
        ("ValueError: no rows", "KeyError: no rows"),
        ("S3Error: denied", "EC2Error: denied"),
        ("KeyError: 'price'", "KeyError: 'region'"),
        ("E: cannot load", "E: cannot parse"),
        ("E: sales", "E: stock"),
        ("E: no table orders_2024", "E: no table users_2024"),
    ],
)
def test_different_errors_stay_apart(pair):
    assert count_of_groups(*pair) == 2


@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris", "America/Santiago", "Australia/Lord_Howe"])
def test_the_dates_are_those_of_a_backfill(zone):
    chance = random.Random(zone)
    changes = [(3, 31), (4, 7), (9, 8), (10, 6), (10, 27)]
    for text in "*/20 * * * *", "30 2 * * *", "@daily", "15 0,23 * * 0,6", "0 */5 * * * 10,40":
        for month, day in changes:
            spec = TimetableSpec("cron", crons=[text], timezone=zone, data_intervals=day % 2 == 0)
            start = datetime(2024, month, day, tzinfo=UTC) - timedelta(hours=chance.randint(12, 40))
            end = start + timedelta(days=3)
            expected = [tick.start for tick in timetables.ticks_between(spec, start, end)]
            assert sorted(gaps.dates(spec, start, end)) == expected, (text, start)


def test_fixed_steps_count_from_each_run():
    def at(hour):
        return datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=hour)

    made = [at(2), at(9), at(11)]
    asked = sorted(gaps.delta_dates(timedelta(hours=2), at(0), made, at(0), at(16)))
    assert gaps.missing(asked, made) == [[at(0)], [at(4), at(6)], [at(13), at(15)]]
