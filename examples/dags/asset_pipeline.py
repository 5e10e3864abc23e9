"""One DAG updates two assets, and another runs once both are fresh."""

from datetime import datetime

from airflow.sdk import DAG, Asset, Metadata, task

ORDERS = Asset("example_orders")
REFUNDS = Asset("example_refunds")
SHARED = {"doc_md": __doc__, "is_paused_upon_creation": False, "tags": ["example"]}

with DAG(
    "example_asset_producer",
    description="Updates two assets",
    schedule="@daily",
    start_date=datetime(2024, 1, 1),
    catchup=False,
    **SHARED,
):

    @task(outlets=[ORDERS])
    def load_orders():
        yield Metadata(ORDERS, {"rows": 120})

    @task(outlets=[REFUNDS])
    def load_refunds():
        yield Metadata(REFUNDS, {"rows": 7})

    load_orders()
    load_refunds()

with DAG(
    "example_asset_consumer",
    description="Runs when both assets are updated",
    schedule=ORDERS & REFUNDS,
    **SHARED,
):

    @task
    def summarize(triggering_asset_events):
        for asset, events in triggering_asset_events.items():
            print(f"{asset.name}: {events[-1].extra['rows']} rows")

    summarize()
