"""A switch of Airflow version neither skips nor repeats a logical date."""

import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from msgspec.structs import replace

from flowctl.rules.dialects import handover
from flowctl.spec.dag import Schedule, TimetableSpec

START = datetime(2024, 1, 1, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
CRON = TimetableSpec(kind="cron", crons=["0 0 * * *"])
DELTA = TimetableSpec(kind="delta", delta={"seconds": DAY.total_seconds()})


def schedule(timetable, version, catchup=None):
    return Schedule(
        replace(timetable, data_intervals=version == 2),
        start_date=START,
        catchup=version == 2 if catchup is None else catchup,
    )


class Planner:
    """Keeps a tick until it falls due, as the scheduler does."""

    def __init__(self, schedule):
        self.schedule, self.now, self.ticks = schedule, START, []
        self.plan()

    def plan(self):
        last = self.ticks[-1] if self.ticks else None
        self.upcoming = handover.next_tick(self.schedule, last, self.now)

    def run(self, hours):
        for _ in range(hours):
            while self.upcoming.run_after <= self.now:
                self.ticks.append(self.upcoming)
                self.plan()
            self.now += HOUR

    def switch(self, new):
        self.schedule = replace(new, handover=handover.at_switch(self.schedule, new, self.now))
        self.plan()


@pytest.mark.parametrize("timetable", [CRON, DELTA])
@pytest.mark.parametrize("catchup", [None, True, False])
def test_any_series_of_switches_runs_each_day_once(timetable, catchup):
    for seed in range(20):
        chance = random.Random(seed)
        version = chance.choice([2, 3])
        planner = Planner(schedule(timetable, version, catchup))
        planner.run(50)
        for _ in range(6):
            version = 5 - version
            planner.switch(schedule(timetable, version, catchup))
            planner.run(chance.randint(1, 70))
        dates = [tick.start for tick in planner.ticks]
        assert {later - earlier for earlier, later in pairwise(dates)} == {DAY}, seed
        assert planner.now - dates[-1] <= 2 * DAY


def test_the_interval_under_way_and_those_owed_still_run_as_intervals():
    planner = Planner(schedule(CRON, 2))
    planner.run(30)
    planner.now += 3 * DAY  # it was paused
    planner.switch(schedule(CRON, 3))
    planner.run(48)
    days = [(tick.start.day, tick.end.day) for tick in planner.ticks]
    assert days == [(1, 2), (2, 3), (3, 4), (4, 5), (5, 6), (6, 6), (7, 7)]


def test_a_dag_that_loses_its_default_schedule_owes_nothing():
    planner = Planner(schedule(DELTA, 2))
    planner.run(30)
    planner.now += 60 * DAY
    planner.switch(Schedule(start_date=START))
    assert planner.upcoming is None
