from datetime import UTC, datetime

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset
from airflow.timetables.assets import AssetAndTimeSchedule, AssetOrTimeSchedule
from airflow.timetables.events import EventsTimetable

START = datetime(2024, 1, 1, tzinfo=UTC)
FEED = Asset("feed")
TWO_DATES = EventsTimetable([datetime(2024, 3, 1, tzinfo=UTC), datetime(2024, 2, 1, tzinfo=UTC)])

for dag_id, schedule in {
    "on_dates": TWO_DATES,
    "on_each_event": FEED,
    "on_dates_or_feed": AssetOrTimeSchedule(timetable=TWO_DATES, assets=FEED),
    "on_dates_and_feed": AssetAndTimeSchedule(timetable=TWO_DATES, assets=FEED),
}.items():
    with DAG(dag_id, schedule=schedule, start_date=START, catchup=True):
        EmptyOperator(task_id="step")

with DAG("feeds", schedule=None):
    EmptyOperator(task_id="send", outlets=[FEED])

with DAG("without_pause", schedule="@continuous", max_active_runs=1, is_paused_upon_creation=True):
    EmptyOperator(task_id="step")
